package target

import (
	"fmt"
	"slices"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/slicekeeper/slicekeeper/internal/pool/body"
	"github.com/slicekeeper/slicekeeper/internal/pool/check"
)

// withLegalTaints returns a device without the taints that no server stores. If
// that loses a blocking one, the device is withheld instead.
func withLegalTaints(device body.Device, why causes) body.Device {
	const limit = resourceapi.DeviceTaintsMaxLength
	if len(device.Taints()) <= limit && !slices.ContainsFunc(device.Taints(), isMalformed) {
		return device
	}
	var legal []resourceapi.DeviceTaint
	for _, taint := range device.Taints() {
		if errs := check.Taint(taint, field.NewPath("taint")); len(errs) == 0 {
			legal = append(legal, taint)
		} else if body.Blocks(taint) {
			why.add(device.Name, cause{reason: "it has a taint that cannot be stored: " + errs[0].Error()})
		}
	}
	if len(legal) > limit {
		why.add(device.Name, cause{reason: fmt.Sprintf("it would have more than %d taints", limit)})
		legal = atMost(limit, legal)
	}
	return device.WithTaints(legal)
}

func isMalformed(taint resourceapi.DeviceTaint) bool { return len(check.Taint(taint, nil)) > 0 }

// withBlockingTaints returns a published device with the blocking ones of some
// taints added, and whether any was new. No taint is lifted.
func withBlockingTaints(device body.Device, taints []resourceapi.DeviceTaint) (body.Device, bool) {
	merged, added := slices.Clone(device.Taints()), false
	for _, taint := range taints {
		if body.Blocks(taint) && !body.HasTaint(merged, taint) {
			merged, added = addTaint(merged, taint, taints), true
		}
	}
	if !added {
		return device, false
	}
	return device.WithTaints(merged), true
}

// addTaint replaces a taint of the same key and effect, unless that is wanted too.
func addTaint(taints []resourceapi.DeviceTaint, taint resourceapi.DeviceTaint, wanted []resourceapi.DeviceTaint) []resourceapi.DeviceTaint {
	for i, old := range taints {
		if old.Key == taint.Key && old.Effect == taint.Effect && !body.HasTaint(wanted, old) {
			taints[i] = taint
			return taints
		}
	}
	return append(taints, taint)
}

// atMost returns a copy of the first taints, but prefers the library's and those that evict.
func atMost(limit int, taints []resourceapi.DeviceTaint) []resourceapi.DeviceTaint {
	taints = slices.Clone(taints)
	for i := len(taints) - 1; i >= 0 && len(taints) > limit; i-- {
		if !body.Evicts(taints[i]) && !body.SameTaint(taints[i], Taint) {
			taints = slices.Delete(taints, i, i+1)
		}
	}
	return taints[:min(limit, len(taints))]
}

// mapDevices returns the devices after a change, and copies only the lists that it affects.
func mapDevices(sliced [][]body.Device, change func(body.Device) body.Device) [][]body.Device {
	result := slices.Clone(sliced)
	for i, devices := range sliced {
		copied := false
		for j, device := range devices {
			if changed := change(device); changed != device {
				if !copied {
					result[i], copied = slices.Clone(devices), true
				}
				result[i][j] = changed
			}
		}
	}
	return result
}
