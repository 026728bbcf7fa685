package scheduler

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/dynamic-resource-allocation/structured"
	"k8s.io/utils/ptr"
)

// sliceSeparator cannot be part of a pool's name.
const sliceSeparator = "@"

// allocateBySlice answers as Kubernetes 1.34 does, with the allocator of a later
// release. There, each slice of the newest generation stands for itself: it has
// its own counters, and is used whether or not the others exist. So each one is
// presented as a complete pool.
func (s Scheduler) allocateBySlice(ctx context.Context, claim *resourceapi.ResourceClaim) (*resourceapi.AllocationResult, error) {
	view := s
	view.Slices, view.InUse = nil, slices.Clone(s.InUse)
	for _, pool := range s.Pools() {
		seen, err := pool.newestOnNode()
		if err == nil {
			err = checkPool(seen, wantsAll(claim))
		}
		if err != nil {
			return nil, err
		}
		for _, slice := range seen {
			name := slice.Spec.Pool.Name + sliceSeparator + slice.Name
			view.Slices = append(view.Slices, asPool(slice, name)...)
			for i, result := range s.InUse {
				if slices.ContainsFunc(slice.Spec.Devices, func(d resourceapi.Device) bool { return deviceIn(slice, d.Name) == deviceOf(result) }) {
					view.InUse[i].Pool = name
				}
			}
		}
	}
	allocation, err := view.allocate(ctx, claim)
	if allocation != nil {
		for i, result := range allocation.Devices.Results {
			allocation.Devices.Results[i].Pool, _, _ = strings.Cut(result.Pool, sliceSeparator)
		}
	}
	return allocation, err
}

// newestOnNode returns the newest generation among the slices of one pool that the node sees.
func (s Scheduler) newestOnNode() ([]*resourceapi.ResourceSlice, error) {
	var seen []*resourceapi.ResourceSlice
	var newest int64
	for _, slice := range s.Slices {
		visible, err := s.sees(&slice.Spec)
		if err != nil {
			return nil, fmt.Errorf("slice %s: %w", slice.Name, err)
		}
		if visible {
			seen, newest = append(seen, slice), max(newest, slice.Spec.Pool.Generation)
		}
	}
	return slices.DeleteFunc(seen, func(slice *resourceapi.ResourceSlice) bool { return slice.Spec.Pool.Generation < newest }), nil
}

func (s Scheduler) sees(spec *resourceapi.ResourceSliceSpec) (bool, error) {
	if !ptr.Deref(spec.PerDeviceNodeSelection, false) {
		return s.reaches(spec, nil)
	}
	for i := range spec.Devices {
		if visible, err := s.reaches(spec, &spec.Devices[i]); visible || err != nil {
			return visible, err
		}
	}
	return false, nil
}

// checkPool makes the two checks that look across slices. A repeated name fails a
// claim once the search reaches its pool, and pools come in random order, so this
// assumes the worst.
func checkPool(pool []*resourceapi.ResourceSlice, mustBeComplete bool) error {
	names := sets.New[string]()
	for _, slice := range pool {
		if mustBeComplete && slice.Spec.Pool.ResourceSliceCount != int64(len(pool)) {
			return fmt.Errorf("pool %s is incomplete%w", slice.Spec.Pool.Name, structured.ErrFailedAllocationOnNode)
		}
		for _, device := range slice.Spec.Devices {
			if names.Has(device.Name) {
				return fmt.Errorf("pool %s is invalid: it has device %s twice%w", slice.Spec.Pool.Name, device.Name, structured.ErrFailedAllocationOnNode)
			}
			names.Insert(device.Name)
		}
	}
	return nil
}

func wantsAll(claim *resourceapi.ResourceClaim) bool {
	return slices.ContainsFunc(claim.Spec.Devices.Requests, func(r resourceapi.DeviceRequest) bool {
		return cmp.Or(r.Exactly, &resourceapi.ExactDeviceRequest{}).AllocationMode == resourceapi.DeviceAllocationModeAll ||
			slices.ContainsFunc(r.FirstAvailable, func(r resourceapi.DeviceSubRequest) bool {
				return r.AllocationMode == resourceapi.DeviceAllocationModeAll
			})
	})
}

func asPool(slice *resourceapi.ResourceSlice, name string) []*resourceapi.ResourceSlice {
	alone := *slice
	alone.Spec.Pool = resourceapi.ResourcePool{Name: name, ResourceSliceCount: 1}
	return SplitCounters(&alone)
}

// SplitCounters cuts a slice in two, as later allocators want: one with its
// devices and one with its counter sets. The pool's slice count doubles.
func SplitCounters(slice *resourceapi.ResourceSlice) []*resourceapi.ResourceSlice {
	devices := *slice
	devices.Spec.Pool.ResourceSliceCount *= 2
	counters := devices
	devices.Spec.SharedCounters, counters.Spec.Devices, counters.Name = nil, nil, slice.Name+"-counters"
	return []*resourceapi.ResourceSlice{&devices, &counters}
}
