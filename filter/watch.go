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

	"github.com/slicekeeper/slicekeeper/internal/kube/apiclient"
	"github.com/slicekeeper/slicekeeper/internal/kube/listwatch"
	"github.com/slicekeeper/slicekeeper/internal/rules"
	"github.com/slicekeeper/slicekeeper/internal/rules/rulebook"
	"github.com/slicekeeper/slicekeeper/resourceslice"
)

type filter struct {
	options  Options
	defaults rules.Source
}

// source is the state of one ConfigMap.
type source struct {
	// inForce is nil until there are rules to go by. An absent ConfigMap has an empty list.
	inForce *rules.Source
	// newest is what the ConfigMap has now, and object is nil if that is absent.
	newest rules.Source
	object *corev1.ObjectReference
	// watchErr is why there may be newer rules.
	watchErr error
}

func (s source) err() error { return errors.Join(s.newest.Err, s.watchErr) }

// news updates a source, and reports whether that changed it.
type news func(*source) (changed bool)

// found is the news of a version of a ConfigMap, or with nil of its absence.
func found(configMap *corev1.ConfigMap) news {
	var newest rules.Source
	var object *corev1.ObjectReference
	if configMap != nil {
		newest = rules.FromConfigMap(configMap)
		object = &corev1.ObjectReference{
			APIVersion: "v1", Kind: "ConfigMap", Namespace: configMap.Namespace, Name: configMap.Name,
			UID: configMap.UID, ResourceVersion: configMap.ResourceVersion,
		}
	}
	return func(s *source) bool {
		s.newest, s.object = newest, object
		// Rules with a mistake are better than none, but not than the last good ones.
		if newest.Err == nil || newest.Confined && (s.inForce == nil || s.inForce.Err != nil) {
			s.inForce = &newest
		}
		return true
	}
}

func watched(err error) news {
	return func(s *source) bool {
		previous := s.watchErr
		s.watchErr = err
		// The same outage comes in ever new words, and each change runs all rules again.
		sameOutage := apiclient.IsOutage(previous) && apiclient.IsOutage(err)
		return !sameOutage && fmt.Sprint(previous) != fmt.Sprint(err)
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
		if changed && !slices.ContainsFunc(sources, func(s source) bool { return s.inForce == nil && s.err() == nil }) {
			e := f.newEdition(sources)
			rulebook.FromContext(ctx).Propose(e)
			update(e.filterFunc(), e.err())
		}
		select {
		case <-ctx.Done():
			return
		case edit := <-edits:
			changed = edit()
		}
	}
}

// watch reports one ConfigMap's rules, and again whenever they change.
func (f *filter) watch(ctx context.Context, namespace string, report func(news)) {
	name, configMaps := f.options.ConfigMapName, f.options.KubeClient.CoreV1().ConfigMaps(namespace)
	configMap := listwatch.Source{
		Type:          &corev1.ConfigMap{},
		FieldSelector: fields.OneTermEqualSelector(metav1.ObjectNameField, name).String(),
		List: func(ctx context.Context, fieldSelector string) (runtime.Object, error) {
			return configMaps.List(ctx, metav1.ListOptions{FieldSelector: fieldSelector})
		},
		Watch: configMaps.Watch,
	}

	var last *corev1.ConfigMap
	first := true
	listwatch.Run(ctx, configMap, listwatch.Handlers{
		Watching: func() { report(watched(nil)) },
		Failed:   func(err error, _ bool) { report(watched(fmt.Errorf("ConfigMap %s/%s: %w", namespace, name, err))) },
		Changed: func(store cache.Store) {
			object, _, _ := store.GetByKey(namespace + "/" + name)
			current, _ := object.(*corev1.ConfigMap)
			if current != last || first {
				report(found(current))
			}
			last, first = current, false
		},
	})
}
