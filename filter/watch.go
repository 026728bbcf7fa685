package filter

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"

	"github.com/slicekeeper/slicekeeper/internal/apiclient"
	"github.com/slicekeeper/slicekeeper/internal/follow"
	"github.com/slicekeeper/slicekeeper/resourceslice"
)

type filter struct {
	options  Options
	defaults []compiledRule
}

// source is the state of one ConfigMap.
type source struct {
	// rules are the last good ones, if loaded. An absent ConfigMap has none.
	rules  []compiledRule
	loaded bool
	// parseErr is why the newest rules are not in force, and watchErr why there
	// may be newer ones.
	parseErr, watchErr error
}

func (s source) err() error { return errors.Join(s.parseErr, s.watchErr) }

// news updates a source, and reports whether that changed it.
type news func(*source) (changed bool)

func parsed(rules []compiledRule, err error) news {
	return func(s *source) bool {
		if s.parseErr = err; err == nil {
			s.rules, s.loaded = rules, true
		}
		return true
	}
}

func watched(err error) news {
	return func(s *source) bool {
		previous := s.watchErr
		s.watchErr = err
		// The same outage comes in ever new words, and each change runs all rules again.
		return fmt.Sprint(previous) != fmt.Sprint(err) && !(apiclient.IsOutage(previous) && apiclient.IsOutage(err))
	}
}

// Run implements resourceslice.Filter.
func (f *filter) Run(ctx context.Context, update func(resourceslice.FilterFunc, error)) {
	var wg sync.WaitGroup
	defer wg.Wait()
	sources, edits := make([]source, len(f.options.Namespaces)), make(chan func() bool)
	for i, namespace := range f.options.Namespaces {
		wg.Go(func() {
			f.watch(ctx, namespace, func(n news) {
				select {
				case edits <- func() bool { return n(&sources[i]) }:
				case <-ctx.Done():
				}
			})
		})
	}

	for changed := true; ; {
		if changed && !slices.ContainsFunc(sources, func(s source) bool { return !s.loaded && s.err() == nil }) {
			update(f.combine(sources))
		}
		select {
		case <-ctx.Done():
			return
		case edit := <-edits:
			changed = edit()
		}
	}
}

// combine yields no rules while a source is missing: with only the others, a
// device that it withholds would be on offer.
func (f *filter) combine(sources []source) (resourceslice.FilterFunc, error) {
	lists, complete := [][]compiledRule{f.defaults}, true
	var errs []error
	for _, s := range sources {
		lists, errs, complete = append(lists, s.rules), append(errs, s.err()), complete && s.loaded
	}
	if !complete {
		return nil, errors.Join(errs...)
	}
	return ruleSet{driver: f.options.DriverName, node: f.options.NodeName, rules: merge(lists...)}.apply, errors.Join(errs...)
}

// watch reports one ConfigMap's rules, and again whenever they change.
func (f *filter) watch(ctx context.Context, namespace string, report func(news)) {
	name, configMaps := f.options.ConfigMapName, f.options.KubeClient.CoreV1().ConfigMaps(namespace)
	configMap := follow.Source{
		Type:          &corev1.ConfigMap{},
		FieldSelector: fields.OneTermEqualSelector(metav1.ObjectNameField, name).String(),
		List: func(ctx context.Context, fieldSelector string) (runtime.Object, error) {
			return configMaps.List(ctx, metav1.ListOptions{FieldSelector: fieldSelector})
		},
		Watch: configMaps.Watch,
	}

	var last *corev1.ConfigMap
	first := true
	follow.Run(ctx, configMap, follow.Handlers{
		Watching: func() { report(watched(nil)) },
		Failed:   func(err error, _ bool) { report(watched(fmt.Errorf("ConfigMap %s/%s: %w", namespace, name, err))) },
		Changed: func(store cache.Store) {
			object, _, _ := store.GetByKey(namespace + "/" + name)
			current, _ := object.(*corev1.ConfigMap)
			switch {
			case current == last && !first:
			case current == nil:
				report(parsed(nil, nil))
			default:
				report(parsed(parse(current)))
			}
			last, first = current, false
		},
	})
}
