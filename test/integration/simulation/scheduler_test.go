package simulation

import (
	"context"
	"maps"
	"math/rand/v2"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/dynamic-resource-allocation/cel"
	"k8s.io/dynamic-resource-allocation/structured"

	poolcheck "github.com/slicekeeper/slicekeeper/test/integration/judge"
)

// visible returns a pool as the most trusting scheduler sees it, in the layout
// that the allocator of this release reads: two slices, which are complete.
//
// Kubernetes 1.34 allocates from an incomplete pool, but knows only the counter
// sets that are in a device's own slice.
func visible(pool poolcheck.Pool) []*resourceapi.ResourceSlice {
	newest, complete := pool.Newest(), pool.Complete()
	if len(newest) == 0 {
		return nil
	}
	spec := resourceapi.ResourceSliceSpec{Driver: driverName, AllNodes: new(true), Pool: resourceapi.ResourcePool{Name: newest[0].Spec.Pool.Name, ResourceSliceCount: 2}}
	devices, counters := &resourceapi.ResourceSlice{Spec: spec}, &resourceapi.ResourceSlice{Spec: spec}
	devices.Name, counters.Name = "devices", "counters"
	for _, slice := range newest {
		counters.Spec.SharedCounters = append(counters.Spec.SharedCounters, slice.Spec.SharedCounters...)
		for _, device := range slice.Spec.Devices {
			if complete || len(device.ConsumesCounters) == 0 || len(slice.Spec.SharedCounters) > 0 {
				devices.Spec.Devices = append(devices.Spec.Devices, device)
			}
		}
	}
	return []*resourceapi.ResourceSlice{devices, counters}
}

// onOffer returns the names of the devices that a pod could get if none were in use.
func onOffer(pool poolcheck.Pool) (names []string) {
	for _, slice := range visible(pool) {
		for _, device := range slice.Spec.Devices {
			if !slices.ContainsFunc(device.Taints, func(t resourceapi.DeviceTaint) bool { return t.Effect != resourceapi.DeviceTaintEffectNone }) {
				names = append(names, device.Name)
			}
		}
	}
	return names
}

var (
	celCache  = cel.NewCache(1, cel.Features{})
	features  = structured.Features{DeviceTaints: true, PartitionableDevices: true, ListTypeAttributes: true, CompatibilityGroups: true}
	anyDevice = []*resourceapi.ResourceClaim{{Spec: resourceapi.ResourceClaimSpec{Devices: resourceapi.DeviceClaim{Requests: []resourceapi.DeviceRequest{{
		Name: "r", Exactly: &resourceapi.ExactDeviceRequest{DeviceClassName: "any", AllocationMode: resourceapi.DeviceAllocationModeExactCount, Count: 1},
	}}}}}}
)

// allocate asks Kubernetes' allocator for any one device of a pool, while others are in use.
func allocate(r *rand.Rand, pool poolcheck.Pool, inUse []string) (string, error) {
	seen := visible(pool)
	if seen == nil {
		return "", nil
	}
	// The allocator takes the first device that fits, and claims differ in what fits.
	devices := seen[0].Spec.Devices
	r.Shuffle(len(devices), func(i, j int) { devices[i], devices[j] = devices[j], devices[i] })

	state := structured.AllocatedState{AllocatedDevices: sets.New[structured.DeviceID]()}
	for _, name := range inUse {
		state.AllocatedDevices.Insert(structured.MakeDeviceID(driverName, seen[0].Spec.Pool.Name, name))
	}
	allocator, err := structured.NewAllocator(context.Background(), features, state, poolcheck.AnyClass{}, seen, celCache)
	if err != nil {
		return "", err
	}
	results, err := allocator.Allocate(context.Background(), &corev1.Node{}, anyDevice)
	if len(results) == 0 {
		return "", err
	}
	return results[0].Devices.Results[0].Device, nil
}

// poolIn returns the stored slices of one pool, in name order.
func poolIn(stored map[string]*resourceapi.ResourceSlice, name string) (pool poolcheck.Pool) {
	for _, sliceName := range slices.Sorted(maps.Keys(stored)) {
		if slice := stored[sliceName]; slice.Spec.Pool.Name == name {
			pool = append(pool, slice)
		}
	}
	return pool
}
