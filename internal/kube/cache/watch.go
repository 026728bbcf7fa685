package cache

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	resourceapi "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/slicekeeper/slicekeeper/internal/kube/apiclient"
)

// MaxPoolWatches is the largest set of pools that gets one watch for each.
// The server offers every event to each watch, so many cost more than they save.
const MaxPoolWatches = 16

// Handlers receive what a [Watcher] learns. None is called under a lock of the view.
type Handlers struct {
	// Synced is called once, when the view is filled and the watch is open.
	Synced func()
	// Changed is not called for echoes of writes that the view already has.
	Changed func(Change)
	// Event is called for each watch event, with its type.
	Event func(eventType string)
	// Health receives why the view cannot be kept current, and nil once it can.
	Health func(error)
	// Connected receives false when a watch breaks and true when it is back. In
	// between, the server may have been upgraded or reconfigured.
	Connected func(bool)
}

// Watcher keeps a [View] current.
type Watcher struct {
	// Persistent, if it is set before Run, has every failure retried.
	Persistent bool

	view     *View
	client   *apiclient.Client
	handlers Handlers
	// noPoolSelector is set once the server has rejected spec.pool.name.
	noPoolSelector atomic.Bool
	// listingAll is held during a refresh of all pools.
	listingAll chan struct{}

	mu       sync.Mutex
	starting int
	synced   bool
	problems map[string]error // by stream
}

// NewWatcher returns a watcher that does nothing until it is run.
func NewWatcher(view *View, client *apiclient.Client, handlers Handlers) *Watcher {
	return &Watcher{view: view, client: client, handlers: handlers, listingAll: make(chan struct{}, 1)}
}

var errNoPoolSelector = errors.New("the server cannot select slices by pool")

// Run blocks until ctx ends. It fails early if the first list or watch is firmly
// denied. Every later failure is retried.
func (w *Watcher) Run(ctx context.Context) error {
	if pools := w.view.scope.Pools(); len(pools) > 0 && len(pools) <= MaxPoolWatches {
		if err := w.runStreams(ctx, pools); !errors.Is(err, errNoPoolSelector) {
			return err
		}
		w.noPoolSelector.Store(true)
	}
	return w.runStreams(ctx, []string{allPools})
}

// Refresh lists a pool if the view of it is stale. Before Kubernetes 1.37 that
// takes a list of all pools, so one runs at a time and serves all that wait.
func (w *Watcher) Refresh(ctx context.Context, pool string) error {
	if !w.view.Stale(pool) {
		return nil
	}
	if !w.noPoolSelector.Load() {
		if err := w.list(ctx, pool); !apierrors.IsBadRequest(err) {
			return err
		}
		w.noPoolSelector.Store(true)
	}
	select {
	case w.listingAll <- struct{}{}:
		defer func() { <-w.listingAll }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if !w.view.Stale(pool) {
		return nil
	}
	return w.list(ctx, allPools)
}

func (w *Watcher) list(ctx context.Context, selected string) error {
	_, askedAt := w.view.Pool(selected)
	list, err := w.client.List(ctx, w.view.scope.Selector(selected))
	if err != nil {
		return fmt.Errorf("list ResourceSlices: %w", err)
	}
	w.notify(w.view.refreshed(selected, list, askedAt))
	return nil
}

func (w *Watcher) notify(changes []Change) {
	for _, change := range changes {
		w.handlers.Changed(change)
	}
}

// runStreams runs until ctx ends or one of the streams gives up.
func (w *Watcher) runStreams(ctx context.Context, names []string) error {
	w.mu.Lock()
	w.starting, w.problems = len(names), map[string]error{}
	w.mu.Unlock()

	group, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	var wg sync.WaitGroup
	for _, name := range names {
		wg.Go(func() { cancel((&stream{Watcher: w, name: name}).run(group)) })
	}
	wg.Wait()
	if ctx.Err() != nil {
		return nil
	}
	return context.Cause(group)
}

func (w *Watcher) streamStarted() {
	w.mu.Lock()
	w.starting--
	first := w.starting == 0 && !w.synced
	w.synced = w.synced || first
	w.mu.Unlock()
	if first {
		w.handlers.Synced()
	}
}

func (w *Watcher) hasSynced() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.synced
}

// setHealth holds the lock during the call so that reports arrive in order.
func (w *Watcher) setHealth(stream string, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.problems[stream] = err; err == nil {
		delete(w.problems, stream)
	}
	if len(w.problems) > 0 {
		err = w.problems[slices.Min(slices.Collect(maps.Keys(w.problems)))]
	}
	w.handlers.Health(err)
}

// explain says what a failed list or watch means for whoever deploys the driver.
func explain(verb string, err error) error {
	if apierrors.IsNotFound(err) {
		return fmt.Errorf("the server has no ResourceSlices in %s v1, v1beta2 or v1beta1; is Dynamic Resource Allocation enabled? %w",
			resourceapi.GroupName, err)
	}
	return fmt.Errorf("%s ResourceSlices: %w", verb, err)
}
