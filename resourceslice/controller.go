package resourceslice

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	clientworkqueue "k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"

	"github.com/slicekeeper/slicekeeper/internal/apiclient"
	"github.com/slicekeeper/slicekeeper/internal/handover"
	"github.com/slicekeeper/slicekeeper/internal/ownership"
	"github.com/slicekeeper/slicekeeper/internal/validate"
	"github.com/slicekeeper/slicekeeper/internal/view"
	"github.com/slicekeeper/slicekeeper/internal/workqueue"
)

// Controller publishes the ResourceSlices of one driver and one owner. Its
// methods are safe for concurrent use.
type Controller struct {
	options  Options
	scope    ownership.Scope
	rules    validate.Rules
	ownerUID *ownership.UID
	client   *apiclient.Client
	prober   *apiclient.Prober
	view     *view.View
	watcher  *view.Watcher
	reports  clientworkqueue.TypedInterface[*report]

	creates, updates, deletes atomic.Int64

	// listed is closed when the view is filled, done when Start has returned.
	listed, done chan struct{}

	// mu guards the rest. It is taken before the view's lock, and is never held
	// during a request or a callback.
	mu sync.Mutex

	// cancel and queue are set by Start.
	cancel context.CancelFunc
	queue  *workqueue.Queue
	// stopErr is set once the controller has stopped, and says why.
	stopErr error
	synced  bool
	// watchErr is why the view may be out of date.
	watchErr error
	// epoch counts reconnections, after which the server may behave differently.
	epoch uint64
	// progress is closed and replaced whenever Wait has something new to check.
	progress chan struct{}

	pools map[string]*poolState
	// unsettled holds the pools that are not in StatePublished.
	unsettled sets.Set[*poolState]
	// revision numbers the submissions that changed something.
	revision  uint64
	submitted bool
	leftovers leftovers
	// setErr is what was wrong with the last whole set, apart from its pools.
	setErr error
	// unremovable holds the pools outside the scope that RemovePool has reported.
	unremovable []string
	handovers   *handover.Tracker
	filter      FilterFunc
	filterErr   error
}

// New returns a controller that does nothing until it is started, but already
// takes submissions. It deletes no pool that it has not been told about until
// the driver states its whole set, through Options.Resources,
// [Controller.PublishResources], [Controller.Update] or [Controller.RemovePoolsExcept].
func New(options Options) (*Controller, error) {
	if err := options.validate(true); err != nil {
		return nil, err
	}
	c := &Controller{
		options:   options.withDefaults(),
		scope:     options.scope(),
		rules:     options.rules(),
		reports:   clientworkqueue.NewTyped[*report](),
		listed:    make(chan struct{}),
		done:      make(chan struct{}),
		progress:  make(chan struct{}),
		pools:     map[string]*poolState{},
		unsettled: sets.New[*poolState](),
	}
	c.client = apiclient.New(options.KubeClient, c.options.MaxConcurrentWrites)
	c.prober = apiclient.NewProber(c.client)
	c.ownerUID = ownership.NewUID(options.Owner, options.KubeClient.CoreV1().Nodes(), !c.client.Fake())
	c.view = view.New(c.scope, !c.client.Fake())
	c.watcher = view.NewWatcher(c.view, c.client, view.Handlers{
		Synced: c.onSynced, Changed: c.onChange, Health: c.onHealth, Connected: c.onConnected, Event: c.options.Hooks.WatchEvent,
	})
	c.handovers = handover.New(c.leavingLocked, func(pool string) { c.scheduleLocked(pool, workqueue.Repair) })
	if options.Resources != nil {
		c.Update(options.Resources)
	}
	return c, nil
}

// StartController starts a controller in the background, and returns once it
// has listed the existing slices. It runs until ctx ends or Stop is called.
//
// Options.Resources is the whole set of pools, and invalid ones go to the
// ErrorHandler. Pools that exist at the start and that the driver never names
// are deleted after SyncDelay, which gives discovery time to catch up.
func StartController(ctx context.Context, options Options) (*Controller, error) {
	if options.Resources == nil {
		options.Resources = &DriverResources{}
	}
	c, err := New(options)
	if err != nil {
		return nil, err
	}
	c.leftovers.grace = true

	failed := make(chan error, 1)
	go func() { failed <- c.Start(ctx) }()
	select {
	case <-c.listed:
		return c, nil
	case err := <-failed:
		c.mu.Lock()
		defer c.mu.Unlock()
		if err == nil {
			err = errors.Join(context.Cause(ctx), c.watchErr)
		}
		return nil, fmt.Errorf("start ResourceSlice controller: %w", err)
	}
}

// Start runs the controller until ctx ends or Stop is called, and then returns
// nil. It fails at once if it may not list ResourceSlices or the server has
// none, and waits for a server that is unreachable. A controller runs only once.
func (c *Controller) Start(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	ctx = klog.NewContext(ctx, klog.LoggerWithValues(klog.FromContext(ctx), "driver", c.scope.Driver()))
	if proceed, err := c.begin(cancel); !proceed {
		return err
	}
	defer close(c.done)
	c.options.Hooks.Started(c)
	defer c.options.Hooks.Stopped(c)

	var wg sync.WaitGroup
	filterLoaded := make(chan struct{})
	wg.Go(func() { c.deliverReports(ctx) })
	wg.Go(func() { c.runFilter(ctx, sync.OnceFunc(func() { close(filterLoaded) })) })
	wg.Go(func() {
		if await(ctx, c.listed) && await(ctx, time.After(*c.options.SyncDelay)) {
			c.endGrace()
		}
	})
	wg.Go(func() {
		if await(ctx, c.listed) && await(ctx, filterLoaded) {
			c.dispatch(ctx)
		}
	})
	err := c.watcher.Run(ctx)

	cancel()
	c.markStopped(err)
	c.queue.ShutDown()
	c.reports.ShutDown()
	wg.Wait()
	return err
}

// Stop ends all work, requests in flight included, and waits for that. It
// leaves the slices in place; see [Controller.Withdraw].
func (c *Controller) Stop() {
	if c == nil {
		return
	}
	if cancel := c.markStopped(nil); cancel != nil {
		cancel()
		<-c.done
	}
}

func (c *Controller) begin(cancel context.CancelFunc) (proceed bool, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.cancel != nil:
		return false, errors.New("the ResourceSlice controller was already started")
	case c.stopErr != nil: // Stop was faster than the goroutine that calls Start.
		return false, nil
	}
	c.cancel, c.queue = cancel, workqueue.New(c.options.Queue)
	return true, nil
}

// markStopped returns the function that cancels Start, if that was called.
func (c *Controller) markStopped(cause error) context.CancelFunc {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.stopErr == nil {
		c.stopErr = ErrStopped
		if cause != nil {
			c.stopErr = fmt.Errorf("%w: %w", ErrStopped, cause)
		}
		c.notifyLocked()
	}
	return c.cancel
}

// dispatch syncs queued pools. It takes one only when a worker is free, so that
// an urgent pool can overtake until the last moment.
func (c *Controller) dispatch(ctx context.Context) {
	var wg sync.WaitGroup
	defer wg.Wait()
	workers := make(chan struct{}, c.client.ParallelPools())
	for {
		workers <- struct{}{}
		pool, shutdown := c.queue.Get()
		if shutdown || ctx.Err() != nil {
			return
		}
		wg.Go(func() {
			defer func() { <-workers }()
			defer c.queue.Done(pool)
			c.sync(ctx, pool)
		})
	}
}

// report is a problem on its way to the ErrorHandler.
type report struct {
	err error
	msg string
}

func (c *Controller) deliverReports(ctx context.Context) {
	for {
		r, shutdown := c.reports.Get()
		if shutdown || ctx.Err() != nil {
			return
		}
		c.options.ErrorHandler(ctx, r.err, r.msg)
		c.reports.Done(r)
	}
}

// reportNew reports err unless it says the same as the previous one.
func (c *Controller) reportNew(previous, err error, msg string) {
	if err != nil && (previous == nil || previous.Error() != err.Error()) {
		c.reports.Add(&report{err, msg})
	}
}

func await[T any](ctx context.Context, ch <-chan T) bool {
	select {
	case <-ch:
		return true
	case <-ctx.Done():
		return false
	}
}
