package target

import (
	"k8s.io/utils/ptr"

	resourceapi "k8s.io/api/resource/v1"

	"github.com/slicekeeper/slicekeeper/internal/pool/body"
	"github.com/slicekeeper/slicekeeper/internal/pool/feature"
)

// withKeptTainted returns the request's devices with a taint on each kept one.
//
// Where taints are dropped, a taint would withhold the device and all that is
// linked to it. Its claim keeps others away there, unless it can be shared.
func (r Request) withKeptTainted() [][]body.Device {
	if r.Input == nil || !r.Input.Kept.Any() {
		return r.Devices
	}
	return mapDevices(r.Devices, func(device body.Device) body.Device {
		if !r.Input.Kept.Has(device.Name) {
			return device
		}
		if r.Dropped.Has(feature.Taints) && !ptr.Deref(device.Decode().AllowMultipleAllocations, false) {
			return device
		}
		return device.WithTaints(append(atMost(resourceapi.DeviceTaintsMaxLength-1, device.Taints()), r.Input.Kept.Taint))
	})
}

// unplaced returns the kept devices for which the driver's slices have had no room.
func (r Request) unplaced(sliced [][]body.Device, bodies []body.Body) (withheld []Withholding) {
	if !r.Input.Kept.Any() {
		return nil
	}
	placed := body.Names(bodies)
	for _, device := range sliced[len(sliced)-1] {
		if !placed.Has(device.Name) {
			withheld = append(withheld, Withholding{device.Name, "a claim has it, but the slice of its counters is full, so they are not charged"})
		}
	}
	return withheld
}
