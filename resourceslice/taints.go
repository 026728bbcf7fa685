package resourceslice

import (
	"maps"
	"slices"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/slicekeeper/slicekeeper/internal/body"
	"github.com/slicekeeper/slicekeeper/internal/validate"
	"github.com/slicekeeper/slicekeeper/internal/workqueue"
)

// SetDeviceTaint taints one submitted device, replacing its taints of the same
// key, ahead of other pending work. It returns an [InvalidError] if the taint is
// bad or the device unknown.
//
// The taint outlasts later submissions of the pool, so that discovery cannot
// undo a health check. It goes with [Controller.ClearDeviceTaint], with the
// device, or with the process.
func (c *Controller) SetDeviceTaint(pool, device string, taint resourceapi.DeviceTaint) error {
	invalid := &InvalidError{Pool: pool}
	for _, err := range validate.Taint(taint, field.NewPath("taint")) {
		invalid.Problems = append(invalid.Problems, Problem{Slice: -1, Device: device, Err: err})
	}
	if len(invalid.Problems) > 0 {
		return invalid
	}
	return c.editTaint(pool, taintID{device, taint.Key}, taint.DeepCopy())
}

// ClearDeviceTaint removes the taints with this key from one submitted device.
// One that came with the submission returns if the next submission has it too.
func (c *Controller) ClearDeviceTaint(pool, device, key string) error {
	return c.editTaint(pool, taintID{device, key}, nil)
}

func (c *Controller) editTaint(name string, id taintID, taint *resourceapi.DeviceTaint) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	pool := c.pools[name]
	switch {
	case c.stopErr != nil:
		return c.stopErr
	case pool == nil || pool.input == nil:
		return invalidPool(name, field.NotFound(field.NewPath("name"), name))
	case !pool.input.unread && !slices.ContainsFunc(pool.input.bodies, func(b body.Body) bool { return slices.Contains(b.Devices(), id.device) }):
		return invalidPool(name, field.NotFound(field.NewPath("devices"), id.device))
	}
	// A health check may clear every healthy device on every round.
	old, edited := pool.taints[id.device][id.key]
	if edited && body.Equal(old, taint) || !edited && taint == nil && !pool.input.tainted() {
		return nil
	}
	pool.taints = pool.taints.with(id, taint)
	c.reviseLocked(pool, workqueue.Urgent)
	return nil
}

type taintID struct{ device, key string }

// taintEdits holds taints by device and key, where nil stands for a cleared one.
// It is immutable, so that a sync can use it without the lock.
type taintEdits map[string]map[string]*resourceapi.DeviceTaint

func (e taintEdits) with(id taintID, taint *resourceapi.DeviceTaint) taintEdits {
	result := taintEdits{}
	maps.Copy(result, e)
	result[id.device] = map[string]*resourceapi.DeviceTaint{}
	maps.Copy(result[id.device], e[id.device])
	result[id.device][id.key] = taint
	return result
}

// afterSubmission keeps the taints that were set on devices which still exist.
func (e taintEdits) afterSubmission(in *input) (kept taintEdits, changed bool) {
	if len(e) == 0 || in.unread {
		return e, false
	}
	names := deviceNames(in.bodies)
	kept = taintEdits{}
	for device, byKey := range e {
		set := maps.Clone(byKey)
		maps.DeleteFunc(set, func(_ string, taint *resourceapi.DeviceTaint) bool { return taint == nil || !names.Has(device) })
		changed = changed || len(set) < len(byKey)
		if len(set) > 0 {
			kept[device] = set
		}
	}
	return kept, changed
}

func (e taintEdits) apply(device *resourceapi.Device) {
	for _, key := range slices.Sorted(maps.Keys(e[device.Name])) {
		device.Taints = slices.DeleteFunc(device.Taints, func(t resourceapi.DeviceTaint) bool { return t.Key == key })
		if taint := e[device.Name][key]; taint != nil {
			device.Taints = append(device.Taints, *taint.DeepCopy())
		}
	}
}
