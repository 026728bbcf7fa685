package resourceslice

import (
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/slicekeeper/slicekeeper/internal/workqueue"
)

// leftovers decides about pools that have slices of ours although the driver
// has not submitted them. "Not known yet" is not "unwanted".
type leftovers struct {
	// stated is set once the driver has stated its whole set.
	stated bool
	// spared holds pools that are in that set without having been submitted.
	spared sets.Set[string]
	// grace is set while StartController's grace period lasts.
	grace bool
}

func (c *Controller) endGrace() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.leftovers.grace {
		c.leftovers.grace = false
		c.claimLeftoversLocked()
	}
}

// stateWholeSetLocked removes every pool for which wanted is false.
func (c *Controller) stateWholeSetLocked(wanted func(pool string) bool, spared sets.Set[string]) {
	c.submitted, c.leftovers.stated, c.leftovers.spared = true, true, spared
	for name, pool := range c.pools {
		if pool.input != nil && !wanted(name) {
			c.removeLocked(name)
		}
	}
	c.claimLeftoversLocked()
}

func (c *Controller) claimLeftoversLocked() {
	if c.synced {
		for _, name := range c.view.Pools() {
			c.claimLeftoverLocked(name)
		}
	}
}

func (c *Controller) claimLeftoverLocked(name string) {
	if pool := c.pools[name]; (pool == nil || !pool.managed()) && c.isLeftoverLocked(name) {
		c.removeLocked(name)
	}
}

func (c *Controller) isLeftoverLocked(name string) bool {
	return c.leftovers.stated && !c.leftovers.grace && !c.leftovers.spared.Has(name) && len(c.ownSlicesLocked(name)) > 0
}

func (c *Controller) removeLocked(name string) {
	c.leftovers.spared.Delete(name)
	if pool := c.poolLocked(name); !pool.removed {
		pool.input, pool.taints, pool.removed = nil, nil, true
		c.reviseLocked(pool, workqueue.Repair)
	}
}
