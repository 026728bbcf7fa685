package controller

import (
	"context"

	resourceapi "k8s.io/api/resource/v1"

	"github.com/slicekeeper/slicekeeper/internal/controller/status"
	"github.com/slicekeeper/slicekeeper/internal/pool/body"
	"github.com/slicekeeper/slicekeeper/internal/pool/kept"
	"github.com/slicekeeper/slicekeeper/internal/pool/plan"
	"github.com/slicekeeper/slicekeeper/internal/pool/target"
)

// Status is a snapshot of a controller.
type Status struct {
	status.Conditions
	// StandBy is set while another instance makes the writes.
	StandBy bool
	Pools   map[string]PoolStatus
	// Left is resourceslice.Status.Left, the latest first.
	Left []DeviceID
}

// PoolStatus is what the passes over a pool have found, and what the scheduler sees of it.
type PoolStatus struct {
	status.Pool
	Generation int64
	// Published counts the devices of a complete pool that are not withheld. Each of
	// them is either on offer, tainted or kept.
	Published, Offered int
	Tainted            []TaintedDevice
	Kept               []string
}

// TaintedDevice is resourceslice.TaintedDevice.
type TaintedDevice struct {
	Device string
	Taint  resourceapi.DeviceTaint
	Source string
}

// Status returns the current status, without a request.
func (c *Controller) Status() Status {
	c.mu.Lock()
	conditions, pools := c.board.Snapshot()
	result := Status{Conditions: conditions, StandBy: c.desired.Role().StandBy, Left: c.left, Pools: make(map[string]PoolStatus, len(pools))}
	c.mu.Unlock()

	for name, pool := range pools {
		result.Pools[name] = c.poolStatus(name, pool)
	}
	return result
}

func (c *Controller) poolStatus(name string, pool status.Pool) PoolStatus {
	s, newest := PoolStatus{Pool: pool}, plan.Newest(c.ownSlices(name, !pool.Removed))
	if len(newest) > 0 {
		s.Generation = newest[0].Generation
	}
	if !plan.Complete(newest) {
		return s
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	in, keptTaint := c.desired.Input(name), kept.Taint(c.Driver())
	for device := range body.AllDevices(plan.Bodies(newest)) {
		if target.IsWithheld(device) {
			continue
		}
		s.Published++
		taint := strictest(device.Taints(), keptTaint)
		switch {
		case body.Blocks(taint):
			s.Tainted = append(s.Tainted, TaintedDevice{device.Name, *taint.DeepCopy(), c.desired.SourceOf(name, device, taint)})
		case device.Blocked() || in != nil && in.Kept.Has(device.Name):
			s.Kept = append(s.Kept, device.Name)
		default:
			s.Offered++
		}
	}
	return s
}

// strictest returns the first of the strictest taints but one, if any of them blocks.
func strictest(taints []resourceapi.DeviceTaint, but resourceapi.DeviceTaint) (found resourceapi.DeviceTaint) {
	for _, taint := range taints {
		if body.Stricter(taint, found) && !body.SameTaint(taint, but) {
			found = taint
		}
	}
	return found
}

// Ready returns nil if the controller watches the server, has been given something to publish, and has published it.
func (c *Controller) Ready() error { return c.board.Ready() }

// Serving is Ready, but degraded pools pass while some device is usable.
func (c *Controller) Serving() error {
	err := c.Ready()
	if err == nil {
		return nil
	}
	if s := c.Status(); s.Err() == nil && s.Scan == nil && s.Stored() && s.HasUsable() {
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

// HasStillOffered reports whether some device could not be taken off offer.
func (s Status) HasStillOffered() bool {
	for _, pool := range s.Pools {
		if pool.StillOffered {
			return true
		}
	}
	return false
}

// HasUsable reports whether some device is on offer, or is kept for the pod that uses it.
func (s Status) HasUsable() bool {
	for _, pool := range s.Pools {
		if pool.Offered+len(pool.Kept) > 0 {
			return true
		}
	}
	return false
}

// Wait blocks until all that was submitted so far is stored or refused.
func (c *Controller) Wait(ctx context.Context) error { return c.board.Wait(ctx) }
