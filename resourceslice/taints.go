package resourceslice

import (
	resourceapi "k8s.io/api/resource/v1"
)

// SetDeviceTaint taints one submitted device, replacing its taints of the same
// key, ahead of other pending work. It returns an [InvalidError] if the taint is
// bad or the device unknown. A bad taint that is meant to block, such as one
// whose key is too long, withholds its device until it is cleared.
//
// The taint outlasts later submissions of the pool, so that discovery cannot
// undo a health check. It goes with [Controller.ClearDeviceTaint], with the
// device, or with the process.
func (c *Controller) SetDeviceTaint(pool, device string, taint resourceapi.DeviceTaint) error {
	return c.core().SetTaint(pool, device, taint)
}

// ClearDeviceTaint removes the taints with this key from one submitted device.
// One that came with the submission returns if the next submission has it too.
func (c *Controller) ClearDeviceTaint(pool, device, key string) error {
	return c.core().ClearTaint(pool, device, key)
}
