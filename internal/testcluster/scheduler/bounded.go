package scheduler

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"

	resourceapi "k8s.io/api/resource/v1"
)

// maxSteps stands in for a scheduler's timeout. A timer would not do: a fake clock
// stands still while the allocator is busy, and a real one makes the answer vary.
const maxSteps = 200_000

var errGaveUp = errors.New("there are too many combinations to try, so a real scheduler may time out: ask for fewer devices, or publish fewer")

// budget is a context that ends after maxSteps. The allocator calls Err once for each step.
type budget struct {
	context.Context
	cancel context.CancelCauseFunc
	steps  atomic.Int64
}

func (b *budget) Err() error {
	if b.steps.Add(1) > maxSteps {
		b.cancel(errGaveUp)
	}
	return b.Context.Err()
}

// AllocateBounded is [Scheduler.Allocate] for claims of any kind. For one that
// cannot be met, the allocator tries every combination, which can take years.
func (s Scheduler) AllocateBounded(ctx context.Context, claim *resourceapi.ResourceClaim) (*resourceapi.AllocationResult, error) {
	var b budget
	b.Context, b.cancel = context.WithCancelCause(ctx)
	defer b.cancel(nil)
	allocation, err := s.Allocate(&b, claim)
	if errors.Is(err, errGaveUp) && slices.ContainsFunc(claim.Spec.Devices.Requests, func(r resourceapi.DeviceRequest) bool { return s.hasTooFew(ctx, r) }) {
		return nil, nil
	}
	return allocation, err
}

// hasTooFew reports whether a request wants more devices than fit it one at a time.
func (s Scheduler) hasTooFew(ctx context.Context, request resourceapi.DeviceRequest) bool {
	if request.Exactly == nil {
		return false
	}
	single := request.DeepCopy()
	single.Exactly.Count = 1
	claim := claimFor()
	claim.Spec.Devices.Requests = []resourceapi.DeviceRequest{*single}
	for range request.Exactly.Count {
		allocation, err := s.Allocate(ctx, claim)
		if allocation == nil {
			return err == nil || IsUnusablePool(err)
		}
		found := deviceOf(allocation.Devices.Results[0])
		s.Slices = editDevices(s.Slices, func(slice *resourceapi.ResourceSlice) []resourceapi.Device {
			return slices.DeleteFunc(slices.Clone(slice.Spec.Devices), func(d resourceapi.Device) bool { return deviceIn(slice, d.Name) == found })
		})
	}
	return false
}
