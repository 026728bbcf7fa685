package resourceslice

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/slicekeeper/slicekeeper/internal/body"
	"github.com/slicekeeper/slicekeeper/internal/plan"
	"github.com/slicekeeper/slicekeeper/internal/workqueue"
)

// poolState is what the controller knows about one pool. The controller's lock
// guards all but memory.
type poolState struct {
	name string

	// input is nil if the driver does not want the pool, or has not said yet.
	input  *input
	taints taintEdits
	// removed is set if the pool's slices are to be deleted.
	removed bool
	// stray is set if we learned of the pool from a watch event.
	stray bool
	// revision is that of the pool's last submission.
	revision uint64
	// atomic is set from a raise of Pool.Generation until a sync picks it up.
	atomic bool
	// moved holds the devices that are coming from another pool.
	moved sets.Set[string]
	// waitingSince is the time of the oldest submission that no sync has taken.
	waitingSince time.Time

	syncing bool
	// seen and changed are versions of the view: the one that the last sync
	// looked at, and that of the last change by someone else.
	seen, changed uint64
	// relist is set if the view could not apply an event.
	relist bool
	// inFlight is content that may reach the server without being in the view.
	inFlight []body.Body
	// serverBound is set if a reconfigured server may change the outcome.
	serverBound bool

	state   State
	err     error
	omitted []Omission
	since   time.Time
	// reported is the last error that the driver has heard of.
	reported error
	// answered is the newest revision that is stored or refused, with answer as
	// the reason. It is reset when the pool is damaged.
	answered uint64
	answer   error

	// memory belongs to the sync. The queue runs one at a time for a pool.
	memory memory
}

func (p *poolState) managed() bool { return p.input != nil || p.removed }

// gaveUp reports whether the pool stays as it is until something changes.
func (p *poolState) gaveUp() bool { return p.state == StateFailed && p.answered >= p.revision }

// poolLocked returns the state of a pool, and creates it if needed.
func (c *Controller) poolLocked(name string) *poolState {
	if c.pools[name] == nil {
		c.pools[name] = &poolState{name: name, state: StatePublished}
	}
	return c.pools[name]
}

// reviseLocked records that what a pool should look like has changed.
func (c *Controller) reviseLocked(pool *poolState, priority workqueue.Priority) {
	c.revision++
	pool.revision = c.revision
	if pool.waitingSince.IsZero() {
		pool.waitingSince = time.Now()
	}
	if err := pool.input.refusal(); err != nil {
		pool.err = err
		c.setStateLocked(pool, StateFailed)
	} else {
		c.setStateLocked(pool, StatePending)
	}
	c.handovers.Changed(pool.name)
	c.scheduleLocked(pool.name, priority)
}

// unsettleLocked records that what is stored may no longer be what is wanted.
func (c *Controller) unsettleLocked(pool *poolState) {
	if pool.managed() && pool.state.stored() {
		pool.answered = 0
		c.setStateLocked(pool, StatePending)
	}
}

func (c *Controller) setStateLocked(pool *poolState, state State) {
	if (state == StatePublished) != (pool.state == StatePublished) {
		pool.since = time.Now()
	}
	if pool.state = state; state == StatePublished {
		c.unsettled.Delete(pool)
	} else {
		c.unsettled.Insert(pool)
	}
}

// scheduleLocked does nothing until the view is filled: all pools are queued then.
func (c *Controller) scheduleLocked(name string, priority workqueue.Priority) {
	if c.synced {
		c.queue.Schedule(name, priority, 0)
	}
}

func (c *Controller) ownSlicesLocked(name string) []*plan.Slice {
	pool := c.pools[name]
	all, _ := c.view.Pool(name)
	return slices.DeleteFunc(all, func(s *plan.Slice) bool { return !c.scope.Owns(&s.Meta, pool != nil && pool.input != nil) })
}

func (c *Controller) notifyLocked() {
	close(c.progress)
	c.progress = make(chan struct{})
}
