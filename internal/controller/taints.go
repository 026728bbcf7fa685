package controller

import (
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/slicekeeper/slicekeeper/internal/pool/body"
	"github.com/slicekeeper/slicekeeper/internal/pool/check"
	"github.com/slicekeeper/slicekeeper/internal/pool/input"
	"github.com/slicekeeper/slicekeeper/internal/pool/validate"
)

// SetTaint replaces a submitted device's taints of one key. A bad taint that is
// meant to block withholds its device.
func (c *Controller) SetTaint(pool, device string, taint resourceapi.DeviceTaint) error {
	key := taint.Key
	taint = input.Clip(taint)
	var problems []validate.Problem
	for _, err := range check.Taint(taint, field.NewPath("taint")) {
		problems = append(problems, validate.Problem{Slice: -1, Device: &device, Err: err})
	}
	if len(problems) == 0 {
		return c.editTaint(pool, device, key, &taint)
	}
	if body.Blocks(taint) {
		_ = c.editTaint(pool, device, key, &taint) // The bad taint is the error to return.
	}
	return c.invalid(pool, problems...).Err
}

// ClearTaint removes a submitted device's taints of one key.
func (c *Controller) ClearTaint(pool, device, key string) error {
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
		return c.invalid(pool, validate.Problem{Slice: -1, Err: unknown}).Err
	}
	c.commitLocked(changes, false)
	return nil
}
