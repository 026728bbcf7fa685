package scheduler

import (
	"context"
	"fmt"
	"maps"
	"slices"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
)

// A selector cannot see a device's name, so wanted devices are given an attribute.
const markDomain, markName = "slicekeeper.invalid", "position"

// AllocateDevices returns a claim with one request for each of the devices, and
// what it would get. That is nil if they cannot be allocated together.
func (s Scheduler) AllocateDevices(ctx context.Context, devices ...Device) (*resourceapi.ResourceClaim, *resourceapi.AllocationResult, error) {
	s.Classes = nil
	s.Slices = editDevices(s.Slices, func(slice *resourceapi.ResourceSlice) []resourceapi.Device { return marked(slice, devices) })
	var requests []resourceapi.ExactDeviceRequest
	for _, device := range devices {
		// Positions recur where names do not, so few expressions have to be compiled.
		expression := fmt.Sprintf("%[2]q in device.attributes[%[1]q] && device.attributes[%[1]q].%[2]s == %[3]d", markDomain, markName, slices.Index(devices, device))
		requests = append(requests, resourceapi.ExactDeviceRequest{AllocationMode: resourceapi.DeviceAllocationModeExactCount, Count: 1, Selectors: selector(expression)})
	}
	claim := claimFor(requests...)
	result, err := s.Allocate(ctx, claim)
	return claim, result, err
}

func marked(slice *resourceapi.ResourceSlice, wanted []Device) []resourceapi.Device {
	devices := slices.Clone(slice.Spec.Devices)
	for i, device := range devices {
		if position := slices.Index(wanted, deviceIn(slice, device.Name)); position >= 0 {
			devices[i].Attributes = map[resourceapi.QualifiedName]resourceapi.DeviceAttribute{markDomain + "/" + markName: {IntValue: new(int64(position))}}
			maps.Copy(devices[i].Attributes, device.Attributes)
		}
	}
	return devices
}

// Offered returns the devices that a claim for just one of them would get.
func (s Scheduler) Offered(ctx context.Context) ([]Device, error) {
	var offered []Device
	for _, pool := range s.Pools() {
		devices, err := pool.offeredInPool(ctx)
		if err != nil && !IsUnusablePool(err) {
			return nil, err
		}
		offered = append(offered, devices...)
	}
	return offered, nil
}

// offeredInPool asks about each device. The allocator reads all that it is given
// each time, so it gets only what bears on the answer: that device, and those in use.
func (s Scheduler) offeredInPool(ctx context.Context) ([]Device, error) {
	// An invalid pool may look valid without some of its devices, so try it whole first.
	s.Classes = nil
	if result, err := s.Allocate(ctx, claimFor(resourceapi.ExactDeviceRequest{AllocationMode: resourceapi.DeviceAllocationModeExactCount, Count: 1})); result == nil {
		return nil, err
	}
	inUse := sets.New[Device]()
	for _, result := range s.InUse {
		inUse.Insert(deviceOf(result))
	}
	var offered []Device
	for _, candidate := range s.Devices() {
		reduced := s
		reduced.Slices = editDevices(s.Slices, func(slice *resourceapi.ResourceSlice) (kept []resourceapi.Device) {
			// With per-device node selection, the devices decide whether a node sees their slice.
			perDevice := ptr.Deref(slice.Spec.PerDeviceNodeSelection, false)
			for i := range slice.Spec.Devices {
				if id := deviceIn(slice, slice.Spec.Devices[i].Name); perDevice || id == candidate || inUse.Has(id) {
					kept = append(kept, slice.Spec.Devices[i])
				}
			}
			return kept
		})
		_, result, err := reduced.AllocateDevices(ctx, candidate)
		if err != nil {
			return nil, err
		}
		if result != nil {
			offered = append(offered, candidate)
		}
	}
	return offered, nil
}

// editDevices returns shallow copies of slices, with other devices.
func editDevices(all []*resourceapi.ResourceSlice, devices func(*resourceapi.ResourceSlice) []resourceapi.Device) []*resourceapi.ResourceSlice {
	edited := make([]*resourceapi.ResourceSlice, len(all))
	for i, slice := range all {
		edited[i] = new(*slice)
		edited[i].Spec.Devices = devices(slice)
	}
	return edited
}
