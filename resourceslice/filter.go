package resourceslice

import (
	"cmp"
	"context"

	resourceapi "k8s.io/api/resource/v1"

	"github.com/slicekeeper/slicekeeper/internal/screen"
	"github.com/slicekeeper/slicekeeper/internal/status"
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
// pool with a [FilterError]. The changes count even then, since a device that is
// held back may stay published; see [Omission].
//
// It is called concurrently. Its answer is kept until the device changes or
// update is called again, so it must depend on nothing else.
type FilterFunc func(ctx context.Context, pool string, device *resourceapi.Device) (reason string, err error)

func (c *Controller) runFilter(ctx context.Context, loaded func()) {
	if c.options.Filter == nil {
		loaded()
		return
	}
	c.options.Filter.Run(ctx, func(rules FilterFunc, err error) {
		defer loaded()
		var current *screen.Rules
		noRules := cmp.Or(err, errNoRules)
		if rules != nil {
			current, noRules = &screen.Rules{Decide: rules}, nil
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		c.commitLocked(c.desired.SetRules(current, noRules), false)
		c.board.Update(func(conditions *status.Conditions) { conditions.Filter, conditions.NoRules = err, noRules })
		c.board.Report("Loading filter rules failed", filterProblem(err))
	})
}
