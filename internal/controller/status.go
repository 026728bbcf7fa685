package controller

import (
	"context"

	"github.com/slicekeeper/slicekeeper/internal/controller/status"
	"github.com/slicekeeper/slicekeeper/internal/pool/body"
	"github.com/slicekeeper/slicekeeper/internal/pool/plan"
	"github.com/slicekeeper/slicekeeper/internal/pool/target"
)

// Status is a snapshot of a controller.
type Status struct {
	status.Conditions
	// StandBy is set while another instance makes the writes.
	StandBy bool
	Pools   map[string]PoolStatus
}

// PoolStatus is what the passes over a pool have found, and what the scheduler sees of it.
type PoolStatus struct {
	status.Pool
	Generation int64
	// Published counts the devices of a complete pool that are not withheld, and
	// Offered those of them without a blocking taint.
	Published, Offered int
}

// Status returns the current status, without a request.
func (c *Controller) Status() Status {
	c.mu.Lock()
	conditions, pools := c.board.Snapshot()
	standBy := c.desired.Role().StandBy
	c.mu.Unlock()

	result := Status{Conditions: conditions, StandBy: standBy, Pools: make(map[string]PoolStatus, len(pools))}
	for name, pool := range pools {
		result.Pools[name] = poolStatus(pool, plan.Newest(c.ownSlices(name, !pool.Removed)))
	}
	return result
}

func poolStatus(pool status.Pool, newest []*plan.Slice) PoolStatus {
	s := PoolStatus{Pool: pool}
	if len(newest) > 0 {
		s.Generation = newest[0].Generation
	}
	if !plan.Complete(newest) {
		return s
	}
	for device := range body.AllDevices(plan.Bodies(newest)) {
		if !target.IsWithheld(device) {
			s.Published++
		}
		if !device.Blocked() {
			s.Offered++
		}
	}
	return s
}

// Ready returns nil if the controller watches the server, has been given something to publish, and has published it.
func (c *Controller) Ready() error { return c.board.Ready() }

// Serving is Ready, but degraded pools pass while some device is on offer.
func (c *Controller) Serving() error {
	err := c.Ready()
	if err == nil {
		return nil
	}
	if s := c.Status(); s.Err() == nil && s.Stored() && s.Offered() > 0 {
		return nil
	}
	return err
}

// Stored reports whether each pool has its input, as far as that is possible.
func (s Status) Stored() bool { return !s.Has(status.Pending) && !s.Has(status.Failed) }

// Has reports whether some pool is in a state.
func (s Status) Has(state status.State) bool {
	for _, pool := range s.Pools {
		if pool.State == state {
			return true
		}
	}
	return false
}

// Offered counts the devices on offer in all pools.
func (s Status) Offered() (count int) {
	for _, pool := range s.Pools {
		count += pool.Offered
	}
	return count
}

// Wait blocks until all that was submitted so far is stored or refused.
func (c *Controller) Wait(ctx context.Context) error { return c.board.Wait(ctx) }
