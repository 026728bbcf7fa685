package resourceslice

import (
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
	// Pools often use the same names for different devices. So a pool that has
	// failed holds up only the names that one update took out of it.
	blocked, holder := c.handovers.Blocked(j.pool.name, arriving.UnsortedList(), func(device, holder string) bool {
		return j.pool.moved.Has(device) || !c.pools[holder].gaveUp()
	})
	g.waitingInVain = holder != "" && c.pools[holder].gaveUp()
	// Newer input may have sent a device on to a pool that cannot see it coming.
	if latest := j.pool.input; latest != j.input && (latest == nil || !latest.unread) {
		blocked = blocked.Union(arriving.Difference(deviceNames(latest.content())))
	}
	c.mu.Unlock()
	if len(blocked) == 0 {
		return false
	}

	g.heldBack = len(blocked)
	g.waiting = &MoveError{Pool: j.pool.name, From: holder, Devices: sets.List(blocked)}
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

// noteMovesLocked finds the names that a whole set, which is about to be
// installed, takes out of one pool and puts into another.
func (c *Controller) noteMovesLocked(inputs map[string]*input) {
	left := sets.New[string]()
	for name, pool := range c.pools {
		if in := inputs[name]; in != pool.input && (in == nil || !in.unread) {
			left.Insert(deviceNames(pool.input.content()).Difference(deviceNames(in.content())).UnsortedList()...)
		}
	}
	// The first set may finish a move that an earlier instance began.
	first := !c.leftovers.stated
	if len(left) == 0 && !first {
		return
	}
	for name, in := range inputs {
		if pool := c.poolLocked(name); in != pool.input {
			gained := deviceNames(in.bodies).Difference(deviceNames(pool.input.content()))
			if !first {
				gained = gained.Intersection(left)
			}
			pool.moved = gained.Union(pool.moved)
		}
	}
}
