package listwatch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
)

// maxGap is how long it may take to open a watch. It is too short for etcd to be
// restored and then to reach the resource version that it had before.
const maxGap = 5 * time.Second

// errRoundOver makes the reflector return. It wraps nothing, because after some
// errors the reflector would try the same watch again.
var errRoundOver = errors.New("another list is needed")

var errNotOpened = errors.New("the connection broke or timed out before the watch was open")

// round is one list, and the watches that continue it.
//
// A restored etcd uses its resource versions a second time. The server accepts a
// watch from one that it has yet to reach and stays silent until it has, and from
// then on nothing tells the two histories apart. So a watch continues a round only
// if it opens at the first attempt and within maxGap, on a server that is not
// behind it.
type round struct {
	source Source
	hooks  Hooks
	// patient accepts a first watch that is slow to open. It follows a slowStart,
	// or a server that is always slow would never be watched.
	patient, slowStart bool
	// wary does not announce a watch before it has lived for minLife.
	wary bool
	// cancelAnnouncement is for one that is still to come.
	cancelAnnouncement func()

	// listedAt is the resource version of the list.
	listedAt string
	// resuming is set once a watch has been open, and openedAt is since when.
	resuming bool
	openedAt time.Time
	// err is why the list failed, or a watch could not be opened.
	err error
}

// run returns when the round is over, and reports whether a watch delivered anything.
func (r *round) run(ctx context.Context, store cache.ReflectorStore) (progressed bool, err error) {
	r.cancelAnnouncement = func() {}
	// The reflector logs to this one only that a plain list is unusual, which we chose.
	logger := klog.FromContext(ctx).V(4)
	source := plainList{&cache.ListWatch{ListWithContextFunc: r.list, WatchFuncWithContext: r.watch}}
	reflector := cache.NewReflectorWithOptions(source, r.source.Type, store,
		cache.ReflectorOptions{Name: "slicekeeper", Logger: &logger, Backoff: new(backoff())})
	if err = reflector.ListAndWatchWithContext(ctx); errors.Is(err, errRoundOver) {
		err = r.err
	}
	r.cancelAnnouncement()
	return r.resuming && reflector.LastSyncResourceVersion() != r.listedAt, err
}

func (r *round) list(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
	if r.hooks.Listing != nil {
		r.hooks.Listing()
	}
	list, err := r.source.List(ctx, r.source.FieldSelector)
	if err != nil {
		r.err = err
		return nil, errRoundOver
	}
	return list, nil
}

func (r *round) watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	start := time.Now()
	if !r.resuming {
		r.listedAt = options.ResourceVersion
	} else if err := r.checkReached(ctx, options.ResourceVersion); err != nil {
		return nil, r.end(ctx, err)
	}

	options.FieldSelector = r.source.FieldSelector
	w, err := r.source.Watch(ctx, options)
	if err = WatchError(w, err); err != nil {
		r.err = err
		return nil, errRoundOver
	}
	if gap := time.Since(start); gap > maxGap && (r.resuming || !r.patient) {
		w.Stop()
		r.slowStart = !r.resuming
		return nil, r.end(ctx, fmt.Errorf("the watch took %s to open", gap))
	}

	if !r.resuming {
		r.resuming, r.openedAt = true, time.Now()
	}
	r.announce()
	return w, nil
}

// WatchError returns why a watch is not open. For an EOF or a timeout, client-go
// returns an empty watch in place of an error.
func WatchError(w watch.Interface, err error) error {
	if err == nil && reflect.TypeOf(w) == reflect.TypeOf(watch.NewEmptyWatch()) {
		return errNotOpened
	}
	return err
}

// announce tells the hooks that a watch is open.
func (r *round) announce() {
	r.cancelAnnouncement()
	switch {
	case r.hooks.Watching == nil:
	case r.wary && time.Since(r.openedAt) < minLife:
		r.cancelAnnouncement = After(minLife, r.hooks.Watching)
	default:
		r.hooks.Watching()
	}
}

// After is [time.AfterFunc], but stop also waits for a call that has begun.
func After(delay time.Duration, f func()) (stop func()) {
	done := make(chan struct{})
	timer := time.AfterFunc(delay, func() {
		defer close(done)
		f()
	})
	return sync.OnceFunc(func() {
		if !timer.Stop() {
			<-done
		}
	})
}

// end logs a reason that is no failure: the next list shows whether there is one.
func (r *round) end(ctx context.Context, reason error) error {
	if ctx.Err() == nil {
		klog.FromContext(ctx).V(2).Info("Listing again instead of resuming the watch",
			"type", fmt.Sprintf("%T", r.source.Type), "fieldSelector", r.source.FieldSelector, "reason", reason)
	}
	return errRoundOver
}

// checkReached returns nil if the server has reached a resource version.
func (r *round) checkReached(ctx context.Context, resourceVersion string) error {
	// With a deadline instead, a busy rate limiter would make List fail.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer time.AfterFunc(maxGap, cancel).Stop()

	selector, err := selectNothing(r.source.FieldSelector)
	if err != nil {
		return err
	}
	empty, err := r.source.List(ctx, selector)
	if err != nil {
		return err
	}
	list, err := meta.ListAccessor(empty)
	if err != nil {
		return err
	}
	order, err := resourceversion.CompareResourceVersion(list.GetResourceVersion(), resourceVersion)
	if err == nil && order < 0 {
		return fmt.Errorf("the server went back from resource version %s to %s", resourceVersion, list.GetResourceVersion())
	}
	return err
}

// selectNothing narrows a selector to one name, which the server looks up without
// a scan, and then excludes that name. The other terms stay, as the right to list
// may depend on them.
func selectNothing(fieldSelector string) (string, error) {
	selector, err := fields.ParseSelector(fieldSelector)
	if err != nil {
		return "", err
	}
	name, named := selector.RequiresExactMatch(metav1.ObjectNameField)
	name = cmp.Or(name, "none")
	terms := []fields.Selector{fields.OneTermNotEqualSelector(metav1.ObjectNameField, name)}
	if !named {
		terms = append(terms, fields.OneTermEqualSelector(metav1.ObjectNameField, name))
	}
	if !selector.Empty() {
		terms = append(terms, selector)
	}
	return fields.AndSelectors(terms...).String(), nil
}

// plainList starts with a plain list, never a streaming one. For that the server
// would walk all slices instead of using its node index, and client-go would sit
// out its backoff after the context has ended.
type plainList struct{ *cache.ListWatch }

func (plainList) IsWatchListSemanticsUnSupported() bool { return true }
