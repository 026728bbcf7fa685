package input

import (
	"slices"

	resourceapi "k8s.io/api/resource/v1"

	"github.com/slicekeeper/slicekeeper/internal/pool/body"
)

// Change is how the devices of a pool differ from those before.
type Change struct {
	// Left and Arrived hold device names.
	Left, Arrived []string
	// Sickened is set if a device that stays has gained a blocking taint.
	Sickened bool
}

// Compare returns the change from one content to the next.
func Compare(before, after []body.Body) (change Change) {
	if SameShape(before, after) {
		for i, b := range after {
			for j, device := range b.Devices() {
				change.Sickened = change.Sickened || Sickened(before[i].Devices()[j], device)
			}
		}
		return change
	}

	differs := func(bodies, others []body.Body, i int) bool {
		return i >= len(others) || !bodies[i].Identical(others[i])
	}
	earlier := map[string]body.Device{}
	for i, b := range before {
		if differs(before, after, i) {
			for _, device := range b.Devices() {
				earlier[device.Name] = device
			}
		}
	}
	for i, b := range after {
		if !differs(after, before, i) {
			continue
		}
		for _, device := range b.Devices() {
			if was, stays := earlier[device.Name]; stays {
				change.Sickened = change.Sickened || Sickened(was, device)
			} else {
				change.Arrived = append(change.Arrived, device.Name)
			}
			delete(earlier, device.Name)
		}
	}
	for name := range earlier {
		change.Left = append(change.Left, name)
	}
	return change
}

// SameShape reports whether two contents differ at most within devices.
func SameShape(a, b []body.Body) bool {
	return slices.EqualFunc(a, b, func(a, b body.Body) bool {
		return a.SameHeader(b) && (a.Shares(b) || slices.EqualFunc(a.Devices(), b.Devices(), body.SameDevice))
	})
}

// Sickened reports whether a device has gained a blocking taint.
func Sickened(before, after body.Device) bool {
	return slices.ContainsFunc(after.Taints(), func(taint resourceapi.DeviceTaint) bool {
		return body.Blocks(taint) && !body.HasTaint(before.Taints(), taint)
	})
}
