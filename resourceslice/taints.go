package resourceslice

import (
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/slicekeeper/slicekeeper/internal/pool/body"
	"github.com/slicekeeper/slicekeeper/internal/pool/input"
	"github.com/slicekeeper/slicekeeper/internal/pool/validate"
)

// SetDeviceTaint taints one submitted device, replacing its taints of the same
// key, ahead of other pending work. It returns an [InvalidError] if the taint is
// bad or the device unknown. A bad taint that is meant to block, such as one
// whose key is too long, holds its device back until it is cleared.
//
// The taint outlasts later submissions of the pool, so that discovery cannot
// undo a health check. It goes with [Controller.ClearDeviceTaint], with the
// device, or with the process.
func (c *Controller) SetDeviceTaint(pool, device string, taint resourceapi.DeviceTaint) error {
	key, invalid := taint.Key, &InvalidError{Pool: pool}
	taint = input.Clip(taint)
	for _, err := range validate.Taint(taint, field.NewPath("taint")) {
		invalid.Problems = append(invalid.Problems, Problem{Slice: -1, Device: device, Err: err})
	}
	if len(invalid.Problems) == 0 {
		return c.editTaint(pool, device, key, &taint)
	}
	if body.Blocks(taint) {
		_ = c.editTaint(pool, device, key, &taint) // The bad taint is the error to return.
	}
	return invalid
}

// ClearDeviceTaint removes the taints with this key from one submitted device.
// One that came with the submission returns if the next submission has it too.
func (c *Controller) ClearDeviceTaint(pool, device, key string) error {
	return c.editTaint(pool, device, key, nil)
}

func (c *Controller) editTaint(pool, device, key string, taint *resourceapi.DeviceTaint) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.stopped(); err != nil {
		return err
	}
	changes, unknown := c.desired.EditTaint(pool, device, key, taint)
	if unknown != nil {
		return invalidPool(pool, unknown)
	}
	c.commitLocked(changes, false)
	return nil
}
