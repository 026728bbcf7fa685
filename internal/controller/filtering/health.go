package filtering

import (
	"maps"
	"slices"

	resourceapi "k8s.io/api/resource/v1"

	"github.com/slicekeeper/slicekeeper/internal/pool/body"
)

// Health holds the taints that a node's health reports give the devices of one
// pool. They are added after the rules, which so cannot remove one. It is immutable.
type Health struct {
	// Devices goes by device name, and CounterSets by a set that a device consumes from.
	Devices, CounterSets map[string][]resourceapi.DeviceTaint
	// Sources names the source of the reports, by taint key.
	Sources map[string]string
}

// Empty reports whether there is no taint.
func (h Health) Empty() bool { return len(h.Devices)+len(h.CounterSets) == 0 }

// Equal reports whether both have the same taints in the same order.
func (h Health) Equal(other Health) bool {
	return maps.EqualFunc(h.Devices, other.Devices, sameTaints) && maps.EqualFunc(h.CounterSets, other.CounterSets, sameTaints)
}

// Worsens reports whether there is a blocking taint that was not there before.
func (h Health) Worsens(before Health) bool {
	return gainsBlocking(before.Devices, h.Devices) || gainsBlocking(before.CounterSets, h.CounterSets)
}

func gainsBlocking(before, after map[string][]resourceapi.DeviceTaint) bool {
	for name, taints := range after {
		for _, taint := range taints {
			if body.Blocks(taint) && !body.HasTaint(before[name], taint) {
				return true
			}
		}
	}
	return false
}

func sameTaints(a, b []resourceapi.DeviceTaint) bool {
	return slices.EqualFunc(a, b, func(a, b resourceapi.DeviceTaint) bool { return body.SameTaint(a, b) && a.TimeAdded.Equal(b.TimeAdded) })
}

// Of returns the taints that concern a device.
func (h Health) Of(device body.Device) []resourceapi.DeviceTaint {
	taints := h.Devices[device.Name]
	for _, set := range device.CounterSets() {
		taints = append(slices.Clip(taints), h.CounterSets[set]...)
	}
	return taints
}

// apply gives a device one taint for each key: the strictest, also if that is its own.
func (h Health) apply(device body.Device) body.Device {
	reported := h.Of(device)
	if len(reported) == 0 {
		return device
	}
	taints := slices.Clone(device.Taints())
	for _, taint := range reported {
		i := slices.IndexFunc(taints, func(other resourceapi.DeviceTaint) bool { return other.Key == taint.Key })
		if i < 0 {
			taints = append(taints, taint)
		} else if body.Stricter(taint, taints[i]) {
			taints[i] = taint
		}
	}
	// Too many taints withhold a device, which a mere warning must not.
	for i := len(taints) - 1; i >= len(device.Taints()) && len(taints) > resourceapi.DeviceTaintsMaxLength; i-- {
		if !body.Blocks(taints[i]) {
			taints = slices.Delete(taints, i, i+1)
		}
	}
	return device.WithTaints(taints)
}
