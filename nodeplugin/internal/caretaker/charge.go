package caretaker

import (
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/slicekeeper/slicekeeper/resourceslice"
)

// charge is the pools that the driver has neither submitted nor removed: all but
// the named ones at first, and only the named ones once it has stated its whole set.
type charge struct {
	names sets.Set[string]
	only  bool
}

func (c *charge) has(pool string) bool { return c.names.Has(pool) == c.only }

func (c *charge) empty() bool { return c.only && len(c.names) == 0 }

func (c *charge) release(pool string) (changed bool) {
	changed = c.has(pool)
	if c.only {
		c.names.Delete(pool)
	} else {
		c.names.Insert(pool)
	}
	return changed
}

func (c *charge) releaseAllBut(pools []string) (changed bool) {
	next := charge{names: sets.New[string](), only: true}
	for _, pool := range pools {
		if c.has(pool) {
			next.names.Insert(pool)
		}
	}
	changed = !c.only || len(next.names) < len(c.names)
	*c = next
	return changed
}

// remove has a controller delete the slices of these pools.
func (c *charge) remove(controller *resourceslice.Controller) {
	if !c.only {
		controller.RemovePoolsExcept(c.names.UnsortedList()...)
		return
	}
	for pool := range c.names {
		controller.RemovePool(pool)
	}
}
