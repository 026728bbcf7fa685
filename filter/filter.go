// Package filter lets administrators decide what a driver publishes, through
// rules in ConfigMaps that take effect without a restart.
//
// The key rules.yaml of a ConfigMap holds:
//
//	version: v1
//	rules:
//	- name: old-firmware
//	  match: device.attributes["gpu.example.com"].firmware.isLessThan(semver("2.0.0"))
//	  action: Withhold
//
// See [Rule] for all fields. A ConfigMap with a mistake is reported, and its last
// good rules stay in force. If it has had none, nothing new is published.
package filter

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"github.com/slicekeeper/slicekeeper/internal/follow"
	"github.com/slicekeeper/slicekeeper/internal/validate"
	"github.com/slicekeeper/slicekeeper/resourceslice"
)

// maxNamespaces bounds the watches of one filter.
const maxNamespaces = 16

// Options configures a filter.
type Options struct {
	// DriverName is required. It is the domain of unqualified attribute names.
	DriverName string

	// NodeName is what [Rule].Nodes is compared with, for devices that do not
	// name a node themselves. A central controller leaves it empty.
	NodeName string

	// Defaults are the driver's own rules. They have the lowest precedence.
	Defaults []Rule

	// Namespaces are searched for a ConfigMap called ConfigMapName. A later
	// namespace takes precedence over an earlier one. There may be up to 16. The
	// default is none, which leaves only the defaults.
	Namespaces    []string
	ConfigMapName string

	// KubeClient needs to list and watch that one ConfigMap in each namespace.
	KubeClient kubernetes.Interface
}

// New returns a filter for resourceslice.Options.Filter. It does no I/O: the
// controller runs it.
func New(options Options) (resourceslice.Filter, error) {
	if errs := options.validate(); len(errs) > 0 {
		return nil, fmt.Errorf("invalid options: %w", errs.ToAggregate())
	}
	defaults, err := compileAll(options.Defaults, "the driver's defaults", func(i int) string { return fmt.Sprintf("Options.Defaults[%d]", i) })
	if err != nil {
		return nil, fmt.Errorf("invalid options: %w", err)
	}
	options.Defaults, options.Namespaces = nil, slices.Clone(options.Namespaces)
	return &filter{options: options, defaults: defaults}, nil
}

func (o Options) validate() field.ErrorList {
	path := field.NewPath("Options")
	errs := validate.DriverName(o.DriverName, path.Child("DriverName"))
	if len(o.Namespaces) == 0 && o.ConfigMapName == "" {
		return errs
	}
	if o.KubeClient == nil {
		errs = append(errs, field.Required(path.Child("KubeClient"), ""))
	}
	for _, message := range content.IsDNS1123Subdomain(o.ConfigMapName) {
		errs = append(errs, field.Invalid(path.Child("ConfigMapName"), o.ConfigMapName, message))
	}
	path = path.Child("Namespaces")
	if len(o.Namespaces) == 0 {
		errs = append(errs, field.Required(path, "says where to find the ConfigMap"))
	} else if len(o.Namespaces) > maxNamespaces {
		errs = append(errs, field.TooMany(path, len(o.Namespaces), maxNamespaces))
	}
	for i, namespace := range o.Namespaces {
		for _, message := range content.IsDNS1123Label(namespace) {
			errs = append(errs, field.Invalid(path.Index(i), namespace, message))
		}
		if slices.Contains(o.Namespaces[:i], namespace) {
			errs = append(errs, field.Duplicate(path.Index(i), namespace))
		}
	}
	return errs
}

type filter struct {
	options  Options
	defaults []compiledRule
}

// source is the state of one ConfigMap.
type source struct {
	// rules are the last good ones, if loaded. An absent ConfigMap has none.
	rules  []compiledRule
	loaded bool
	// err is why the newest rules are not in force.
	err error
}

// reading is news about the source with this index.
type reading struct {
	index int
	rules []compiledRule
	err   error
}

// Run implements resourceslice.Filter.
func (f *filter) Run(ctx context.Context, update func(resourceslice.FilterFunc, error)) {
	var wg sync.WaitGroup
	defer wg.Wait()
	readings := make(chan reading)
	for i, namespace := range f.options.Namespaces {
		wg.Go(func() {
			f.watch(ctx, namespace, func(rules []compiledRule, err error) {
				select {
				case readings <- reading{i, rules, err}:
				case <-ctx.Done():
				}
			})
		})
	}

	sources := make([]source, len(f.options.Namespaces))
	for {
		if !slices.ContainsFunc(sources, func(s source) bool { return !s.loaded && s.err == nil }) {
			update(f.combine(sources))
		}
		select {
		case <-ctx.Done():
			return
		case r := <-readings:
			if sources[r.index].err = r.err; r.err == nil {
				sources[r.index].rules, sources[r.index].loaded = r.rules, true
			}
		}
	}
}

// combine yields no rules while a source is missing: with only the others, a
// device that it withholds would be on offer.
func (f *filter) combine(sources []source) (resourceslice.FilterFunc, error) {
	lists, complete := [][]compiledRule{f.defaults}, true
	var errs []error
	for _, s := range sources {
		lists, errs, complete = append(lists, s.rules), append(errs, s.err), complete && s.loaded
	}
	if !complete {
		return nil, errors.Join(errs...)
	}
	return ruleSet{driver: f.options.DriverName, node: f.options.NodeName, rules: merge(lists...)}.apply, errors.Join(errs...)
}

// watch reports one ConfigMap's rules, and again whenever they change.
func (f *filter) watch(ctx context.Context, namespace string, report func([]compiledRule, error)) {
	name, configMaps := f.options.ConfigMapName, f.options.KubeClient.CoreV1().ConfigMaps(namespace)
	selector := fields.OneTermEqualSelector(metav1.ObjectNameField, name).String()
	informer := cache.NewSharedInformer(cache.ToListWatcherWithWatchListSemantics(&cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
			// Without a resource version, the answer cannot be outdated.
			return configMaps.List(ctx, metav1.ListOptions{FieldSelector: selector})
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			options.FieldSelector = selector
			return configMaps.Watch(ctx, options)
		},
	}, f.options.KubeClient), &corev1.ConfigMap{}, 0)

	var last *corev1.ConfigMap
	first := true
	follow.Run(ctx, informer, follow.Handlers{
		ListFailed: func(err error) { report(nil, fmt.Errorf("ConfigMap %s/%s: %w", namespace, name, err)) },
		Changed: func(store cache.Store) {
			object, _, _ := store.GetByKey(namespace + "/" + name)
			current, _ := object.(*corev1.ConfigMap)
			switch {
			case current == last && !first:
			case current == nil:
				report(nil, nil)
			default:
				report(parse(current))
			}
			last, first = current, false
		},
	})
}
