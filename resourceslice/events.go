package resourceslice

import (
	"maps"
	"slices"

	"github.com/slicekeeper/slicekeeper/internal/plan"
	"github.com/slicekeeper/slicekeeper/internal/view"
	"github.com/slicekeeper/slicekeeper/internal/workqueue"
)

// onSynced starts work on all that was submitted before the view was filled.
func (c *Controller) onSynced() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.synced = true
	for _, name := range slices.Sorted(maps.Keys(c.pools)) {
		priority := workqueue.Routine
		pool := c.pools[name]
		if newest := plan.Newest(c.ownSlicesLocked(name)); len(newest) > 0 && (!plan.Complete(newest) || pool.input.tainted()) {
			priority = workqueue.Urgent
		}
		c.scheduleLocked(name, priority)
	}
	c.claimLeftoversLocked()
	c.notifyLocked()
	close(c.listed)
}

// onChange reacts to what others did to a pool.
func (c *Controller) onChange(change view.Change) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.synced {
		return
	}
	pool := c.pools[change.Pool]
	if pool == nil {
		if !change.Unordered && !c.isLeftoverLocked(change.Pool) {
			return
		}
		pool = c.poolLocked(change.Pool)
		pool.stray = true
		c.claimLeftoverLocked(change.Pool)
	}

	switch {
	case change.Unordered:
		pool.relist = true
	case change.Version <= pool.seen:
		return
	default:
		pool.changed = change.Version
		c.handovers.Changed(change.Pool)
	}
	// During a sync this is usually an echo that outran the reply. The sync
	// knows when it ends.
	if !pool.syncing {
		if !change.Unordered {
			c.unsettleLocked(pool)
		}
		c.scheduleLocked(change.Pool, workqueue.Repair)
	}
}

func (c *Controller) onHealth(err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.reportNew(c.watchErr, err, "Watching ResourceSlices failed")
	c.watchErr = err
	c.notifyLocked()
}

// onConnected gives pools that depend on the server's configuration another
// try. Changing it takes a restart, which breaks the watch.
func (c *Controller) onConnected(connected bool) {
	c.prober.Suspend(!connected)
	if !connected {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.epoch++
	for name, pool := range c.pools {
		if pool.serverBound || pool.syncing {
			c.scheduleLocked(name, workqueue.Routine)
		}
	}
}
