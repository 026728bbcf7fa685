package scheduler

import (
	"context"
	"reflect"
	"sync"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	draapi "k8s.io/dynamic-resource-allocation/api"
	"k8s.io/dynamic-resource-allocation/cel"
	"k8s.io/dynamic-resource-allocation/structured"
	"k8s.io/utils/ptr"

	"github.com/slicekeeper/slicekeeper/internal/testcluster/release"
)

// This file calls the allocator, whose types differ between the supported releases.

// celCaches is shared by all schedulers, as compiling costs far more than allocating.
var celCaches = func() map[cel.Features]func() *cel.Cache {
	const size = 1000
	caches := map[cel.Features]func() *cel.Cache{}
	for _, capacity := range []bool{false, true} {
		for _, lists := range []bool{false, true} {
			features := cel.Features{EnableConsumableCapacity: capacity, EnableListTypeAttributes: lists}
			caches[features] = sync.OnceValue(func() *cel.Cache { return cel.NewCache(size, features) })
		}
	}
	return caches
}()

func (s Scheduler) allocate(ctx context.Context, claim *resourceapi.ResourceClaim) (*resourceapi.AllocationResult, error) {
	allocator, err := newAllocator(ctx, s, structured.NewAllocator)
	if err != nil {
		return nil, err
	}
	results, err := allocator.Allocate(ctx, s.Node, []*resourceapi.ResourceClaim{claim})
	if len(results) == 0 {
		return nil, err
	}
	return &results[0], nil
}

// constructor is structured.NewAllocator, which takes its own type of slice from v0.38 on.
type constructor[S any] = func(context.Context, structured.Features, structured.AllocatedState, structured.DeviceClassLister, []*S, *cel.Cache) (structured.Allocator, error)

func newAllocator[S any](ctx context.Context, s Scheduler, construct constructor[S]) (structured.Allocator, error) {
	converted := make([]*S, len(s.Slices))
	for i, slice := range s.Slices {
		converted[i] = new(S)
		switch out := any(converted[i]).(type) {
		case *resourceapi.ResourceSlice:
			*out = *slice
		case *draapi.ResourceSlice:
			if err := draapi.Convert_v1_ResourceSlice_To_api_ResourceSlice(slice, out, nil); err != nil {
				return nil, err
			}
		}
	}
	classes := s.Classes
	if classes == nil {
		classes = AnyClass{}
	}
	features := s.features()
	cache := celCaches[cel.Features{EnableConsumableCapacity: features.ConsumableCapacity, EnableListTypeAttributes: features.ListTypeAttributes}]
	return construct(ctx, features, s.allocatedState(features), classes, converted, cache())
}

func (s Scheduler) features() (features structured.Features) {
	for member, value := range reflect.ValueOf(&features).Elem().Fields() {
		if s.Release.Enabled(release.GateOfAllocator(member.Name)) {
			value.SetBool(true)
		}
	}
	return features
}

func (s Scheduler) allocatedState(features structured.Features) structured.AllocatedState {
	state := structured.AllocatedState{AllocatedDevices: sets.New[structured.DeviceID](), AggregatedCapacity: structured.NewConsumedCapacityCollection()}
	for _, result := range s.InUse {
		if ptr.Deref(result.AdminAccess, false) {
			continue
		}
		id := structured.MakeDeviceID(result.Driver, result.Pool, result.Device)
		if result.ShareID != nil && features.ConsumableCapacity {
			addShare(&state.AllocatedSharedDeviceIDs, id, structured.MakeSharedDeviceID(id, result.ShareID))
			state.AggregatedCapacity.Insert(structured.NewDeviceConsumedCapacity(id, result.ConsumedCapacity))
		} else {
			state.AllocatedDevices.Insert(id)
		}
		addConsumedCounters(&state, id, result)
	}
	return state
}

// addShare records a share, or from v0.38 on just its device.
func addShare[ID comparable](set *sets.Set[ID], device structured.DeviceID, share structured.SharedDeviceID) {
	id, ok := any(share).(ID)
	if !ok {
		id = any(device).(ID)
	}
	*set = sets.New(id).Union(*set)
}

// addConsumedCounters records the amounts that a claim chose, which it can from v0.38 on.
func addConsumedCounters(state *structured.AllocatedState, id structured.DeviceID, result resourceapi.DeviceRequestAllocationResult) {
	const member = "ConsumedCounters"
	byDevice, consumed := reflect.ValueOf(state).Elem().FieldByName(member), reflect.ValueOf(result).FieldByName(member)
	if !consumed.IsValid() || consumed.Len() == 0 {
		return
	}
	if byDevice.IsNil() {
		byDevice.Set(reflect.MakeMap(byDevice.Type()))
	}
	byDevice.MethodByName("Add").Call([]reflect.Value{reflect.ValueOf(id), consumed})
}
