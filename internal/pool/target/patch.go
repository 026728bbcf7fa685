package target

import (
	"slices"

	"github.com/slicekeeper/slicekeeper/internal/pool/body"
	"github.com/slicekeeper/slicekeeper/internal/pool/feature"
	"github.com/slicekeeper/slicekeeper/internal/pool/layout"
)

// Patch returns what [Whole] would if some devices of its last request were
// replaced, at a cost that depends on their slices only. That target must have
// had no faults. Patch gives up wherever [withhold] or the layout could care.
func Patch(last Target, changed []body.Device, dropped feature.Set) (t Target, ok bool) {
	if len(changed) == 0 {
		return last, true
	}
	why, byName := newCauses(nil), make(map[string]body.Device, len(changed))
	for _, device := range changed {
		if byName[device.Name] = device; withLegalTaints(device, why) != device || device.Features().Has(dropped) {
			return Target{}, false
		}
	}
	for _, entry := range last.Withheld {
		if _, withheld := byName[entry.Device]; withheld {
			return Target{}, false
		}
	}

	t, left := last, len(changed)
	t.Bodies = slices.Clone(last.Bodies)
	for i := 0; i < len(t.Bodies) && left > 0; i++ {
		var devices []body.Device
		for j, old := range t.Bodies[i].Devices() {
			device, replaced := byName[old.Name]
			if !replaced {
				continue
			}
			if !sameNeeds(old, device) {
				return Target{}, false
			}
			if devices == nil {
				devices = slices.Clone(t.Bodies[i].Devices())
			}
			devices[j], left = device, left-1
		}
		if devices == nil {
			continue
		}
		t.Bodies[i] = t.Bodies[i].WithDevices(devices)
		if b := t.Bodies[i]; b.Size() > layout.MaxBytes || b.Features().Has(feature.Taints) && !layout.TakesTaints(b) {
			return Target{}, false
		}
	}
	return t, left == 0
}

// sameNeeds reports whether two devices need the same of the server and of their slice, taints aside.
func sameNeeds(a, b body.Device) bool {
	const taints = feature.Taints | feature.EffectNone
	return a.Features()&^taints == b.Features()&^taints && a.Consumed() == b.Consumed() && slices.Equal(a.CounterSets(), b.CounterSets())
}
