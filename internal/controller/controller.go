// Package controller is the one controller behind the packages resourceslice and
// nodeplugin. It puts all that is said about the pools into one order, gives each
// pool its turns, and records how they end.
package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/klog/v2"

	"github.com/slicekeeper/slicekeeper/internal/async/chans"
	"github.com/slicekeeper/slicekeeper/internal/async/workqueue"
	"github.com/slicekeeper/slicekeeper/internal/controller/desired"
	"github.com/slicekeeper/slicekeeper/internal/controller/moves"
	"github.com/slicekeeper/slicekeeper/internal/controller/reconcile"
	"github.com/slicekeeper/slicekeeper/internal/controller/status"
	"github.com/slicekeeper/slicekeeper/internal/kube/apiclient"
	"github.com/slicekeeper/slicekeeper/internal/kube/cache"
	"github.com/slicekeeper/slicekeeper/internal/kube/ownership"
	"github.com/slicekeeper/slicekeeper/internal/kube/writer"
	"github.com/slicekeeper/slicekeeper/internal/rules/rulebook"
)

// Controller publishes the ResourceSlices of one driver and one owner. Its
// methods are safe for concurrent use.
type Controller struct {
	config  Config
	view    *cache.View
	watcher *cache.Watcher
	board   *status.Board
	env     *reconcile.Env
	// book is nil without a filter.
	book *rulebook.Book
	// These are set by Supervise.
	supervised       bool
	beforeSubmission func()

	creates, updates, deletes atomic.Int64

	// listed is closed when the view is filled, idle when no request can follow,
	// and done when Start has returned.
	listed, idle, done chan struct{}
	// filterLoaded is closed once the filter has spoken, or if there is none.
	filterLoaded chan struct{}

	// mu puts all changes to what is wanted into one order, and guards the rest.
	// It is never held during a request or a callback.
	mu          sync.Mutex
	desired     *desired.Store
	moves       *moves.Ledger
	left        departures
	reconcilers map[string]*reconcile.Reconciler
	// cancel is set by Start, and queue once the view is filled.
	cancel context.CancelFunc
	queue  *workqueue.Queue
}

var (
	// ErrNotStarted is explained in package resourceslice.
	ErrNotStarted = errors.New("the ResourceSlice controller has not been started")
	// ErrStopped is explained there too.
	ErrStopped = errors.New("the ResourceSlice controller has stopped")

	errNotListed = errors.New("the existing ResourceSlices have not been listed yet")
	errNoRules   = errors.New("the filter has no rules yet")
)

// New returns a controller that does nothing until it is started, but already takes submissions.
func New(config Config) *Controller {
	config.Hooks = config.Hooks.withDefaults()
	conditions := status.Conditions{Starting: ErrNotStarted}
	var book *rulebook.Book
	if config.Filter != nil {
		conditions.NoRules, book = errNoRules, rulebook.New()
	}
	c := &Controller{
		config: config, view: cache.New(config.Scope), board: status.New(conditions), book: book, beforeSubmission: func() {},
		listed: make(chan struct{}), idle: make(chan struct{}), done: make(chan struct{}), filterLoaded: make(chan struct{}),
		desired: desired.New(config.Rules, conditions.NoRules), moves: moves.New(), reconcilers: map[string]*reconcile.Reconciler{},
	}

	client := apiclient.New(config.KubeClient, config.MaxConcurrentWrites)
	c.watcher = cache.NewWatcher(c.view, client, cache.Handlers{
		Synced: c.onListed, Changed: c.onChange, Health: c.onHealth, Connected: c.onConnected, Event: config.Hooks.WatchEvent,
	})
	c.env = &reconcile.Env{
		Env:   writer.Env{Client: client, View: c.view, Wrote: c.onWrite},
		Scope: config.Scope, Server: apiclient.NewServer(), Refresh: c.watcher.Refresh,
		Owner:     ownership.NewUID(config.Owner, config.KubeClient.CoreV1().Nodes(), !apiclient.IsFake(config.KubeClient)),
		SyncDelay: config.SyncDelay, Repaired: config.Hooks.Repaired,
	}
	if observer, ok := config.KubeClient.(Observer); ok {
		observer.ObserveController(config.Scope.Driver(), c)
	}
	return c
}

// StartInBackground returns once the existing slices are listed. Pools that are
// outside the whole set then stay for SyncDelay.
func (c *Controller) StartInBackground(ctx context.Context) error {
	c.desired.SetGrace(true)
	failed := make(chan error, 1)
	go func() { failed <- c.Start(ctx) }()
	select {
	case <-c.listed:
		return nil
	case err := <-failed:
		if err == nil {
			return errors.Join(context.Cause(ctx), c.board.Conditions().Watch)
		}
		return err
	}
}

// Start runs the controller until ctx ends or Stop is called. It runs only once.
func (c *Controller) Start(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	ctx = klog.NewContext(ctx, klog.LoggerWithValues(klog.FromContext(ctx), "driver", c.config.Scope.Driver()))
	if proceed, err := c.begin(cancel); !proceed {
		return err
	}
	defer close(c.done)
	c.config.Hooks.Started(c)
	defer c.config.Hooks.Stopped(c)

	var callbacks, work sync.WaitGroup
	defer callbacks.Wait()
	callbacks.Go(func() { c.board.Deliver(ctx, c.config.ErrorHandler) })
	callbacks.Go(func() { c.runFilter(ctx, sync.OnceFunc(func() { close(c.filterLoaded) })) })
	work.Go(func() {
		if chans.Await(ctx, c.listed) && chans.Await(ctx, time.After(c.config.SyncDelay)) {
			c.endGrace()
		}
	})
	work.Go(func() {
		// A plugin's bad news does not wait for the filter.
		if chans.Await(ctx, c.listed) && (c.supervised || chans.Await(ctx, c.filterLoaded)) {
			c.queue.Run(ctx, func(pool string, turn workqueue.Turn) { c.reconcile(ctx, pool, turn) })
		}
	})
	c.watcher.Persistent = c.supervised
	err := c.watcher.Run(ctx)

	cancel()
	c.markStopped(err)
	c.shutDownQueue()
	work.Wait()
	close(c.idle)
	return err
}

// Stop ends all work, and waits for that.
func (c *Controller) Stop() {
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
	case c.stopped() != nil: // Stop was faster than the goroutine that calls Start.
		return false, nil
	}
	c.cancel = cancel
	c.board.Update(func(conditions *status.Conditions) { conditions.Starting = errNotListed })
	return true, nil
}

// markStopped returns the function that cancels Start, if that was called.
func (c *Controller) markStopped(cause error) context.CancelFunc {
	stopped := ErrStopped
	if cause != nil {
		stopped = fmt.Errorf("%w: %w", ErrStopped, cause)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.board.Update(func(conditions *status.Conditions) { conditions.Stopped = cmp.Or(conditions.Stopped, stopped) })
	return c.cancel
}

// stopped returns why the controller has stopped, or nil.
func (c *Controller) stopped() error { return c.board.Conditions().Stopped }

// shutDownQueue runs after the watcher has ended, which is what sets the queue.
func (c *Controller) shutDownQueue() {
	if c.queue != nil {
		c.queue.ShutDown()
	} else if c.config.Queue != nil {
		c.config.Queue.ShutDown()
	}
}
