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
