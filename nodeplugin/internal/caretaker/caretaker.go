// Package caretaker brings bad news to the slices that an earlier instance has
// left on offer, for as long as the driver has said nothing about their pools.
//
// It uses a controller of its own, for one round of writes at a time. The
// plugin's would count such a pool as failed, and would restore it after a wipe.
package caretaker

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/slicekeeper/slicekeeper/internal/async/chans"
	"github.com/slicekeeper/slicekeeper/internal/async/workqueue"
	"github.com/slicekeeper/slicekeeper/internal/duty"
	"github.com/slicekeeper/slicekeeper/internal/kube/listwatch"
	"github.com/slicekeeper/slicekeeper/internal/node/health"
	"github.com/slicekeeper/slicekeeper/resourceslice"
)

// recheckInterval is how long a write that was refused or undone stays so.
const recheckInterval = 30 * time.Second

// unreadable is input whose devices a controller does not look at. It keeps
// those that are stored instead, and only adds blocking taints to them.
var unreadable = resourceslice.Inventory{Reserve: -1}

// Caretaker is safe for concurrent use. It writes nothing before it has a duty.
type Caretaker struct {
	options resourceslice.Options
	plugin  *resourceslice.Controller
	// ledger is read by the round, which must not need mu to end.
	ledger atomic.Pointer[health.Ledger]
	// due has an element if something has changed since the last round began.
	due chan struct{}
	// reported has one if the round's filter has yet to see the newest reports.
	reported chan struct{}

	mu      sync.Mutex
	duty    duty.Duty
	pools   charge
	round   *resourceslice.Controller
	stopped bool
	// idle is closed unless news is waiting for a round, or for its end.
	idle chan struct{}
}

// New returns a caretaker for the pools of a plugin's controller, which has these options.
func New(plugin *resourceslice.Controller, options resourceslice.Options) *Caretaker {
	c := &Caretaker{
		plugin: plugin, due: make(chan struct{}, 1), reported: make(chan struct{}, 1), idle: make(chan struct{}),
		duty: duty.Duty{StandBy: true}, pools: charge{names: sets.New[string]()},
	}
	close(c.idle)
	c.options = options
	c.options.Owner, c.options.PoolNames = options.Owner.DeepCopy(), slices.Clone(options.PoolNames)
	c.options.Resources, c.options.Queue, c.options.Hooks = nil, nil, resourceslice.Hooks{}
	// Problems are only logged, since the driver hears of them from the plugin's controller.
	c.options.Filter, c.options.ErrorHandler = tainter{c}, nil
	c.ledger.Store(&health.Ledger{})
	return c
}

// SetHealth replaces the reports. It does not end a round, or a stream of them would let none finish.
func (c *Caretaker) SetHealth(ledger health.Ledger) {
	c.ledger.Store(&ledger)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.round != nil && c.duty.Withdrawn == nil && !c.duty.StandBy && c.catchUpLocked() {
		c.submitSickLocked()
		signal(c.reported)
	}
	c.wakeLocked()
}

// SetDuty has ended the writes for the old duty when it returns.
func (c *Caretaker) SetDuty(next duty.Duty) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if next.StandBy != c.duty.StandBy || (next.Withdrawn == nil) != (c.duty.Withdrawn == nil) {
		c.duty = next
		c.restartLocked()
	}
}

// Release hands a pool over to the plugin's controller, and ends the writes to it.
func (c *Caretaker) Release(pool string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.pools.release(pool) {
		c.restartLocked()
	}
}

// ReleaseAllBut is [Caretaker.Release] for all other pools.
func (c *Caretaker) ReleaseAllBut(pools ...string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.pools.releaseAllBut(pools) {
		c.restartLocked()
	}
}

func (c *Caretaker) restartLocked() {
	c.round.Stop()
	c.wakeLocked()
}

func (c *Caretaker) wakeLocked() {
	if c.stopped || !c.hasNewsLocked() {
		return
	}
	if chans.Closed(c.idle) {
		c.idle = make(chan struct{})
	}
	signal(c.due)
}

func signal(ch chan<- struct{}) {
	select {
	case ch <- struct{}{}:
	default:
	}
}

func (c *Caretaker) hasNewsLocked() bool {
	return !c.duty.StandBy && (c.duty.Withdrawn != nil && !c.pools.empty() || len(c.sickLocked()) > 0)
}

func (c *Caretaker) sickLocked() sets.Set[string] {
	sick := sets.New[string]()
	for _, entry := range c.ledger.Load().Entries {
		if c.pools.has(entry.Pool) {
			sick.Insert(entry.Pool)
		}
	}
	return sick
}

// Wait blocks until the bad news so far is stored or refused, or Run has ended.
func (c *Caretaker) Wait(ctx context.Context) error {
	c.mu.Lock()
	idle := c.idle
	c.mu.Unlock()
	select {
	case <-idle:
	case <-ctx.Done():
	}
	if !chans.Closed(idle) {
		return fmt.Errorf("an earlier instance's slices have yet to get bad news: %w", context.Cause(ctx))
	}
	return nil
}

// Run makes the rounds until ctx ends.
func (c *Caretaker) Run(ctx context.Context) {
	defer c.end(true)
	var recheck <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-c.due:
		case <-recheck:
		}
		recheck = nil
		if round := c.begin(); round != nil {
			recheck = finish(ctx, round)
		}
		c.end(false)
	}
}

// begin returns a controller that has been given the bad news, or nil if there is none.
func (c *Caretaker) begin() *resourceslice.Controller {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.hasNewsLocked() {
		return nil
	}
	if !c.catchUpLocked() || !c.hasNewsLocked() {
		return nil
	}

	round, err := resourceslice.New(c.options)
	if err != nil {
		return nil // The plugin's controller has taken the same options.
	}
	if c.round = round; c.duty.Withdrawn != nil {
		c.pools.remove(round)
		return round
	}
	c.submitSickLocked()
	return round
}

// catchUpLocked releases the pools that a driver has given to the plugin's
// controller itself, and reports whether that still runs.
func (c *Caretaker) catchUpLocked() bool {
	status := c.plugin.Status()
	for pool := range status.Pools {
		c.pools.release(pool)
	}
	return !errors.Is(status.Err, resourceslice.ErrStopped)
}

func (c *Caretaker) submitSickLocked() {
	for pool := range c.sickLocked() {
		_ = c.round.UpdateInventory(pool, unreadable) // It is meant to fail.
	}
}

// finish runs a round, and returns when to run another. That is never if its pools have no slices.
func finish(ctx context.Context, round *resourceslice.Controller) (recheck <-chan time.Time) {
	go func() { _ = round.Start(ctx) }() // Wait returns the same error.
	defer round.Stop()
	err := round.Wait(ctx)
	if listwatch.IsFirmDenial(err) { // The server may just have started.
		return time.After(workqueue.UrgentRetry)
	}
	remain := errors.Is(err, resourceslice.ErrStopped)
	for _, pool := range round.Status().Pools {
		remain = remain || pool.Generation > 0 || pool.DevicesPublished > 0
	}
	if !remain {
		return nil
	}
	return time.After(recheckInterval)
}

func (c *Caretaker) end(forGood bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.round, c.stopped = nil, forGood
	if !chans.Closed(c.idle) && (forGood || len(c.due) == 0) {
		close(c.idle)
	}
}

// tainter is a round's filter. The driver's own is left out: it has seen these devices before.
type tainter struct{ *Caretaker }

func (t tainter) Run(ctx context.Context, update func(resourceslice.FilterFunc, error)) {
	// A round can last long, and a report may come or be taken back meanwhile.
	for next := true; next; next = chans.Await(ctx, t.reported) {
		update(func(_ context.Context, pool string, device *resourceapi.Device) (string, error) {
			t.ledger.Load().Taint(t.options.DriverName, pool, device)
			return "", nil
		}, nil)
	}
}
