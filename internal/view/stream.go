package view

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	resourceapi "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
	"k8s.io/utils/ptr"

	"github.com/slicekeeper/slicekeeper/internal/apiclient"
)

// stream is one list-and-watch. It is both the source and the store of
// client-go's reflector; an informer on top would keep every slice decoded.
type stream struct {
	*Watcher
	name string

	listed bool
	// broken is set while a watch has ended before its time.
	broken atomic.Bool
	// progressed is set when the watch delivers something.
	progressed bool
}

func (s *stream) run(ctx context.Context) error {
	logger := klog.FromContext(ctx)
	reflector := cache.NewReflectorWithOptions(plainList{&cache.ListWatch{ListWithContextFunc: s.list, WatchFuncWithContext: s.watch}},
		&resourceapi.ResourceSlice{}, s, cache.ReflectorOptions{Name: "slicekeeper", Logger: &logger, Backoff: ptr.To(reconnectBackoff())})

	for backoff := reconnectBackoff(); ; {
		err := reflector.ListAndWatchWithContext(ctx)
		switch {
		case s.name != allPools && apierrors.IsBadRequest(err):
			return errNoPoolSelector
		case !s.hasSynced() && (apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err) || apierrors.IsNotFound(err)):
			return err
		case s.progressed:
			s.progressed, backoff = false, reconnectBackoff()
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(max(backoff.Step(), apiclient.RetryAfter(err))):
		}
	}
}

// plainList opts out of streaming lists. For those the server walks all slices
// in the cluster, where a plain list uses its node index.
type plainList struct{ *cache.ListWatch }

func (plainList) IsWatchListSemanticsUnSupported() bool { return true }

func (s *stream) list(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
	list, err := s.client.List(ctx, s.view.scope.Selector(s.name))
	if err != nil {
		return nil, s.failed(ctx, "list", err)
	}
	return list, nil
}

func (s *stream) watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	options.FieldSelector = s.view.scope.Selector(s.name)
	due := time.Now().Add(time.Duration(ptr.Deref(options.TimeoutSeconds, 0)) * time.Second)
	w, err := s.client.Watch(ctx, options)
	if err != nil {
		s.disconnected(ctx)
		return nil, s.failed(ctx, "watch", err)
	}
	if s.broken.Swap(false) {
		s.handlers.Connected(true)
	}
	s.setHealth(s.name, nil)
	return stopHook{w, sync.OnceFunc(func() {
		if time.Now().Before(due) {
			s.disconnected(ctx)
		}
	})}, nil
}

func (s *stream) disconnected(ctx context.Context) {
	if ctx.Err() == nil && !s.broken.Swap(true) {
		s.handlers.Connected(false)
	}
}

func (s *stream) failed(ctx context.Context, verb string, err error) error {
	err = explain(verb, err)
	if ctx.Err() == nil && (s.name == allPools || !apierrors.IsBadRequest(err)) {
		s.setHealth(s.name, err)
	}
	return err
}

// stopHook tells when the reflector is done with a watch.
type stopHook struct {
	watch.Interface
	stopped func()
}

func (h stopHook) Stop() {
	h.Interface.Stop()
	h.stopped()
}

// The remaining methods are the reflector's store. It has checked the types.

func (s *stream) Add(object any) error    { return s.event(watch.Added, object) }
func (s *stream) Update(object any) error { return s.event(watch.Modified, object) }
func (s *stream) Delete(object any) error { return s.event(watch.Deleted, object) }
func (s *stream) Resync() error           { return nil }

func (s *stream) Bookmark(resourceVersion string) error {
	s.progressed = true
	s.view.bookmark(s.name, resourceVersion)
	return nil
}

func (s *stream) Replace(objects []any, resourceVersion string) error {
	items := make([]resourceapi.ResourceSlice, 0, len(objects))
	for _, object := range objects {
		if slice, ok := object.(*resourceapi.ResourceSlice); ok {
			items = append(items, *slice)
		}
	}
	s.notify(s.view.replace(s.name, items, resourceVersion))
	if !s.listed {
		s.listed = true
		s.streamListed()
	}
	return nil
}

func (s *stream) event(eventType watch.EventType, object any) error {
	s.progressed = true
	s.handlers.Event(string(eventType))
	if slice, ok := object.(*resourceapi.ResourceSlice); ok {
		s.notify(s.view.event(s.name, slice, eventType == watch.Deleted))
	}
	return nil
}

func (s *stream) notify(changes []Change) {
	for _, change := range changes {
		s.handlers.Changed(change)
	}
}
