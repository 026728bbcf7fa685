package cache

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	resourceapi "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/utils/ptr"

	"github.com/slicekeeper/slicekeeper/internal/kube/listwatch"
)

const answerTimeout = 10 * time.Second

var errNoAnswer = errors.New("watch ResourceSlices: the API server does not answer")

// stream is one list-and-watch. It is both the source and the store of
// client-go's reflector; an informer on top would keep every slice decoded.
type stream struct {
	*Watcher
	name string

	// started tells the watcher, once, that this stream is up.
	started func()
	// broken is set while a watch has ended other than by its timeout.
	broken atomic.Bool
	// filled is set once a list has reached the view.
	filled bool
}

func (s *stream) run(ctx context.Context) error {
	s.started = sync.OnceFunc(s.streamStarted)
	s.broken.Store(s.hasSynced()) // It replaces streams that a downgraded server refused.
	source := listwatch.Source{Type: &resourceapi.ResourceSlice{}, FieldSelector: s.view.scope.Selector(s.name), List: s.list, Watch: s.watch}
	return source.Reflect(ctx, s, listwatch.Hooks{
		Listing:     func() { s.view.listing(s.name) },
		Watching:    s.watching,
		Interrupted: func(err error) error { return s.interrupted(ctx, err) },
	})
}

func (s *stream) watching() {
	if s.broken.Swap(false) {
		s.handlers.Connected(true)
	}
	s.setHealth(s.name, nil)
	s.started()
}

// interrupted returns an error if there is no point in another list.
func (s *stream) interrupted(ctx context.Context, err error) error {
	if s.name != allPools && apierrors.IsBadRequest(err) {
		return errNoPoolSelector
	}
	if err != nil {
		s.setHealth(s.name, err)
	}
	if listwatch.IsFirmDenial(err) && !s.hasSynced() && !s.Persistent {
		return err
	}
	if s.filled {
		s.disconnected(ctx)
		s.started() // The list is enough to publish.
	}
	return nil
}

func (s *stream) list(ctx context.Context, fieldSelector string) (runtime.Object, error) {
	answered := s.expectAnswer()
	list, err := s.client.List(ctx, fieldSelector)
	answered()
	if err != nil {
		return nil, explain("list", err)
	}
	return list, nil
}

func (s *stream) watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	due := time.Now().Add(time.Duration(ptr.Deref(options.TimeoutSeconds, 0)) * time.Second)
	answered := s.expectAnswer()
	w, err := s.client.Watch(ctx, options)
	answered()
	if err = listwatch.WatchError(w, err); err != nil {
		return nil, explain("watch", err)
	}
	return stopHook{w, sync.OnceFunc(func() {
		if late := time.Since(due); late < 0 || late > answerTimeout {
			s.disconnected(ctx)
		}
	})}, nil
}

// expectAnswer counts the view as out of date unless the returned function is
// called soon. A request that hangs can take minutes to fail.
func (s *stream) expectAnswer() (answered func()) {
	return listwatch.After(answerTimeout, func() {
		if s.hasSynced() {
			s.setHealth(s.name, errNoAnswer)
		}
	})
}

func (s *stream) disconnected(ctx context.Context) {
	if ctx.Err() == nil && !s.broken.Swap(true) {
		s.handlers.Connected(false)
	}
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
	s.filled = true
	s.notify(s.view.replace(s.name, items, resourceVersion))
	return nil
}

func (s *stream) event(eventType watch.EventType, object any) error {
	s.handlers.Event(string(eventType))
	if slice, ok := object.(*resourceapi.ResourceSlice); ok {
		s.notify(s.view.event(s.name, slice, eventType == watch.Deleted))
	}
	return nil
}
