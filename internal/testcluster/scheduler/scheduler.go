// Package scheduler answers as the scheduler of a given release does, by asking
// Kubernetes' own allocator. It is for tests: the library does not link it.
package scheduler

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/dynamic-resource-allocation/structured"
	"k8s.io/utils/ptr"

	"github.com/slicekeeper/slicekeeper/internal/testcluster/release"
)

// Device identifies a device.
type Device struct{ Driver, Pool, Name string }

// Scheduler is what a scheduler knows while it tries one node. Its methods change nothing.
type Scheduler struct {
	Release release.Release
	Node    *corev1.Node
	// Slices are those of the whole cluster.
	Slices []*resourceapi.ResourceSlice
	// InUse is what other claims hold.
	InUse []resourceapi.DeviceRequestAllocationResult
	// Classes finds the class of a request. Nil means [AnyClass].
	Classes structured.DeviceClassLister
}

// Allocate returns what a defaulted claim would get, or nil if it cannot be met.
func (s Scheduler) Allocate(ctx context.Context, claim *resourceapi.ResourceClaim) (*resourceapi.AllocationResult, error) {
	if s.Release.CountersPerSlice() {
		return s.allocateBySlice(ctx, claim)
	}
	return s.allocate(ctx, claim)
}

// Usable returns an error if a pool that the node sees is incomplete or invalid.
func (s Scheduler) Usable(ctx context.Context) error {
	s.Classes = nil
	// A claim for all devices checks the pools first. This one then finds none.
	claim := claimFor(resourceapi.ExactDeviceRequest{AllocationMode: resourceapi.DeviceAllocationModeAll, Selectors: selector("false")})
	_, err := s.Allocate(ctx, claim)
	return err
}

// Pools returns a scheduler for each pool, which knows only that pool's slices.
func (s Scheduler) Pools() []Scheduler {
	var pools []Scheduler
	index := map[Device]int{}
	for _, slice := range s.Slices {
		id := deviceIn(slice, "")
		if _, found := index[id]; !found {
			pool := s
			pool.Slices = nil
			index[id], pools = len(pools), append(pools, pool)
		}
		pools[index[id]].Slices = append(pools[index[id]].Slices, slice)
	}
	return pools
}

// Devices returns each device that some slice has for the node, of any generation, once.
func (s Scheduler) Devices() []Device {
	var devices []Device
	seen := map[Device]bool{}
	for _, slice := range s.Slices {
		for i := range slice.Spec.Devices {
			device := &slice.Spec.Devices[i]
			// The allocator reports a selector that cannot be parsed.
			if reached, err := s.reaches(&slice.Spec, device); !reached && err == nil {
				continue
			}
			if id := deviceIn(slice, device.Name); !seen[id] {
				seen[id], devices = true, append(devices, id)
			}
		}
	}
	return devices
}

// reaches reports whether the node can use a device, which is read only if its slice leaves that to it.
func (s Scheduler) reaches(spec *resourceapi.ResourceSliceSpec, device *resourceapi.Device) (bool, error) {
	name, all, selector := spec.NodeName, spec.AllNodes, spec.NodeSelector
	if ptr.Deref(spec.PerDeviceNodeSelection, false) {
		name, all, selector = device.NodeName, device.AllNodes, device.NodeSelector
	}
	return structured.NodeMatches(structured.Features{}, s.Node, ptr.Deref(name, ""), ptr.Deref(all, false), selector)
}

func deviceIn(slice *resourceapi.ResourceSlice, name string) Device {
	return Device{Driver: slice.Spec.Driver, Pool: slice.Spec.Pool.Name, Name: name}
}

func deviceOf(result resourceapi.DeviceRequestAllocationResult) Device {
	return Device{Driver: result.Driver, Pool: result.Pool, Name: result.Device}
}

// IsUnusablePool reports whether an error only says that pools were passed over.
func IsUnusablePool(err error) bool { return errors.Is(err, structured.ErrFailedAllocationOnNode) }

func claimFor(requests ...resourceapi.ExactDeviceRequest) *resourceapi.ResourceClaim {
	claim := &resourceapi.ResourceClaim{}
	claim.Name = "claim"
	for i, request := range requests {
		request.DeviceClassName = AnyClassName
		claim.Spec.Devices.Requests = append(claim.Spec.Devices.Requests, resourceapi.DeviceRequest{Name: fmt.Sprint("request-", i), Exactly: &request})
	}
	return claim
}

func selector(expression string) []resourceapi.DeviceSelector {
	return []resourceapi.DeviceSelector{{CEL: &resourceapi.CELDeviceSelector{Expression: expression}}}
}

// AnyClassName stands for a class without selectors. No stored class can have this name.
const AnyClassName = "*"

// AnyClass finds a DeviceClass without selectors under every name.
type AnyClass struct{}

// List implements structured.DeviceClassLister.
func (AnyClass) List() ([]*resourceapi.DeviceClass, error) { return nil, nil }

// Get implements structured.DeviceClassLister.
func (AnyClass) Get(string) (*resourceapi.DeviceClass, error) { return &resourceapi.DeviceClass{}, nil }
