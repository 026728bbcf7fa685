package resourceslice

import (
	"context"

	resourceapi "k8s.io/api/resource/v1"

	"github.com/slicekeeper/slicekeeper/internal/workqueue"
)

// Filter supplies rules that decide what is published, and that may change.
type Filter interface {
	// Run calls update whenever the rules change or fail to load, until ctx
	// ends. The controller writes nothing before the first call.
	//
	// An error together with rules is only reported. While the rules are nil,
	// all pools are treated like invalid ones, with the error as the reason.
	Run(ctx context.Context, update func(rules FilterFunc, err error))
}

// FilterFunc decides about one device. It may change the attributes and taints
// of the device, which is a copy. A reason that is not empty withholds the
// device and appears in the status. An error does the same, and degrades the
// pool with a [FilterError]. It is called concurrently.
type FilterFunc func(ctx context.Context, pool string, device *resourceapi.Device) (reason string, err error)

func (c *Controller) runFilter(ctx context.Context, loaded func()) {
	if c.options.Filter == nil {
		loaded()
		return
	}
	c.options.Filter.Run(ctx, func(rules FilterFunc, err error) {
		defer loaded()
		c.mu.Lock()
		defer c.mu.Unlock()
		c.reportNew(c.filterErr, err, "Loading filter rules failed")
		c.filter, c.filterErr = rules, err
		for _, pool := range c.pools {
			if pool.input != nil {
				c.reviseLocked(pool, workqueue.Repair)
			}
		}
	})
}
