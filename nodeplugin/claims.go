package nodeplugin

import (
	"fmt"

	resourceapi "k8s.io/api/resource/v1"

	"github.com/slicekeeper/slicekeeper/resourceslice"
)

// ClaimedDevice is one device of a claim.
type ClaimedDevice struct {
	// Result is its entry in the claim's allocation.
	Result resourceapi.DeviceRequestAllocationResult
	Device resourceapi.Device
}

// ClaimedDevices returns a claim's devices of this driver, in the order of its
// allocation, so that Prepare needs no list of its own. It makes no request.
//
// Each is a copy of the device as it was last submitted, before any filter. One that is
// kept counts, and so does one in the slices of an earlier instance. It fails for a
// device that is in none of these, such as one that a central controller publishes.
func (p *Plugin) ClaimedDevices(claim *resourceapi.ResourceClaim) ([]ClaimedDevice, error) {
	if p == nil {
		return nil, resourceslice.ErrNotStarted
	}
	if claim.Status.Allocation == nil {
		return nil, fmt.Errorf("claim %s/%s is not allocated", claim.Namespace, claim.Name)
	}
	var devices []ClaimedDevice
	for _, result := range claim.Status.Allocation.Devices.Results {
		if result.Driver != p.core().Driver() {
			continue
		}
		device, found := p.core().Lookup(result.Pool, result.Device)
		if !found {
			return nil, fmt.Errorf("claim %s/%s has device %q of pool %q, which this plugin does not publish", claim.Namespace, claim.Name, result.Device, result.Pool)
		}
		devices = append(devices, ClaimedDevice{Result: *result.DeepCopy(), Device: device.Decode()})
	}
	return devices, nil
}
