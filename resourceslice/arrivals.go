package resourceslice

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/slicekeeper/slicekeeper/internal/body"
	"github.com/slicekeeper/slicekeeper/internal/plan"
)

// holdBackArrivals takes out of the goal the devices that have yet to leave
// another pool, and reports whether there were any. The rest goes ahead, or two
// pools that swap devices would wait for each other.
func (j *job) holdBackArrivals(g *goal) bool {
	if g.heldBack > 0 {
		return false
	}
	arriving := deviceNames(g.bodies).Difference(deviceNames(plan.Bodies(j.own)))
	if len(arriving) == 0 {
		return false
	}

	c := j.c
	c.mu.Lock()
	blocked, holder := c.handovers.Blocked(j.pool.name, arriving.UnsortedList())
	if holder != "" {
		other := c.pools[holder]
		g.waitingInVain = other.state == StateFailed && other.answered >= other.revision
	}
	// Newer input may have sent a device on to a pool that cannot see it coming.
	if latest := j.pool.input; latest != j.input && (latest == nil || !latest.unread) {
		blocked = blocked.Union(arriving.Difference(deviceNames(latest.content())))
	}
	c.mu.Unlock()
	if len(blocked) == 0 {
		return false
	}

	g.heldBack = len(blocked)
	g.waiting = fmt.Errorf("pool %q waits for %s to leave pool %q", j.pool.name, list(sets.List(blocked), ", "), holder)
	g.frozen = len(j.own) == 0 && len(j.usable) == 0 // A new pool has nothing else to do.
	g.bodies = slices.Clone(g.bodies)
	for i, b := range g.bodies {
		g.bodies[i] = b.Without(blocked.Has)
	}
	return true
}

// leavingLocked returns the devices that a pool has, or is about to have, but
// no longer wants.
func (c *Controller) leavingLocked(name string) sets.Set[string] {
	pool := c.pools[name]
	if pool == nil || !pool.managed() || pool.input != nil && pool.input.unread {
		return nil
	}
	held := slices.Concat(plan.Bodies(c.ownSlicesLocked(name)), pool.inFlight)
	if body.CountDevices(held) == 0 {
		return nil
	}
	return deviceNames(held).Difference(deviceNames(pool.input.content()))
}
