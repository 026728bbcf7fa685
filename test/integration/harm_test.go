package integration

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/dynamic-resource-allocation/cel"
	upstream "k8s.io/dynamic-resource-allocation/resourceslice"
	"k8s.io/dynamic-resource-allocation/structured"

	"github.com/slicekeeper/slicekeeper/internal/testcluster/fixture"
	"github.com/slicekeeper/slicekeeper/resourceslice"
	"github.com/slicekeeper/slicekeeper/test/integration/judge"
)

// harm is a pool in which one value decides whether the scheduler works.
type harm struct {
	pool      func(value string) resourceslice.Pool
	good, bad string
	// field is where the value is, and device in which device, if any.
	field, device string
	// claim asks for devices of the pool. Without it, the claim is for a device of another driver.
	claim []string
	// fits tells whether the claim should be allocated. With the bad value it
	// fails with err or, without that, has the opposite outcome.
	fits bool
	err  string
	// refusedSince is the first minor version whose server refuses the bad value, if any does.
	refusedSince int
}

func harms() map[string]harm {
	newerThan := func(value string) *corev1.NodeSelector {
		selector := fixture.Selector("example.com/firmware", value)
		selector.NodeSelectorTerms[0].MatchExpressions[0].Operator = corev1.NodeSelectorOpGt
		return selector
	}
	amount := func(value string) int64 { return new(resource.MustParse(value)).Value() }
	partitioned := func(sets []resourceapi.CounterSet, devices ...resourceapi.Device) resourceslice.Pool {
		return resourceslice.Pool{AllNodes: true, Slices: []resourceslice.Slice{{SharedCounters: sets}, {Devices: devices}}}
	}
	withMemory := func(memory resourceapi.DeviceCapacity) resourceslice.Pool {
		pool := fixture.SharedPool(1, 2)
		device := &pool.Slices[0].Devices[0]
		device.Capacity["memory"], device.AllowMultipleAllocations = memory, new(memory.RequestPolicy != nil)
		return pool
	}

	return map[string]harm{
		"a pool's selector fails another driver's claim": {
			good: "2", bad: "2.5", field: "matchExpressions[0].values", fits: true, err: "failed to parse node selector",
			pool: func(value string) resourceslice.Pool {
				return resourceslice.Pool{NodeSelector: newerThan(value), Slices: fixture.Pool(1, 1).Slices}
			},
		},
		"a device's selector fails another driver's claim": {
			good: "2", bad: "v2", field: "matchExpressions[0].values", device: "s0-0", fits: true, err: "failed to parse node selector",
			pool: func(value string) resourceslice.Pool {
				pool := fixture.Pool(1, 1)
				pool.Slices[0].PerDeviceNodeSelection, pool.Slices[0].Devices[0].NodeSelector = new(true), newerThan(value)
				return pool
			},
		},
		"a negative consumption hands out a card twice": {
			good: "0", bad: "-8", field: "counters[c0].value", device: "odd", claim: []string{"odd", "whole", "half"}, refusedSince: 38,
			pool: func(value string) resourceslice.Pool {
				return partitioned([]resourceapi.CounterSet{fixture.CounterSet("gpu", 1, 8)},
					fixture.Partition("odd", "gpu", 1, amount(value)), fixture.Partition("whole", "gpu", 1, 8), fixture.Partition("half", "gpu", 1, 4))
			},
		},
		"a negative counter blocks another card": {
			good: "0", bad: "-1", field: "counters[c0].value", claim: []string{"whole"}, fits: true, refusedSince: 38,
			pool: func(value string) resourceslice.Pool {
				return partitioned([]resourceapi.CounterSet{fixture.CounterSet("gpu", 1, 8), fixture.CounterSet("odd", 1, amount(value))},
					fixture.Partition("whole", "gpu", 1, 8))
			},
		},
		"a negative capacity fails the claim": {
			good: "0", bad: "-1", field: "capacity[memory].value", device: "s0-0", claim: []string{"s0-0"}, fits: true, err: "negative",
			pool: func(value string) resourceslice.Pool {
				return withMemory(resourceapi.DeviceCapacity{Value: resource.MustParse(value)})
			},
		},
		"a negative default fails the claim": {
			good: "0", bad: "-1", field: "requestPolicy.default", device: "s0-0", claim: []string{"s0-0"}, fits: true, err: "negative",
			pool: func(value string) resourceslice.Pool {
				policy := &resourceapi.CapacityRequestPolicy{Default: new(resource.MustParse(value))}
				return withMemory(resourceapi.DeviceCapacity{Value: resource.MustParse("8"), RequestPolicy: policy})
			},
		},
	}
}

func TestWeRefuseWhatTheServerStoresAndTheSchedulerCannotSurvive(t *testing.T) {
	t.Parallel()
	needsMinor(t, 35, "counter sets in slices of their own")
	if existingCluster != "" {
		t.Skip("would stop the cluster's scheduler")
	}
	for name, h := range harms() {
		t.Run(name, func(t *testing.T) {
			s, bystander := newScenario(t), scenarioOn(t, shared)
			other := fixture.SharedPool(1, 0)
			other.Slices[0].Devices = []resourceapi.Device{fixture.Device("bystander")}
			bystander.publish(nil, other)
			claim := h.claim
			if claim == nil {
				claim = []string{"bystander"}
			}
			allocate := func() (bool, error) { return s.allocateShares(append(s.pool("p"), bystander.pool("p")...), claim) }

			ours := s.publish(nil, h.pool(h.good))
			fits, err := allocate()
			require.NoError(t, err)
			require.Equal(t, h.fits, fits)

			var invalid *resourceslice.InvalidError
			require.ErrorAs(t, ours.UpdatePool("p", h.pool(h.bad)), &invalid)
			require.Len(t, invalid.Problems, 1)
			assert.Contains(t, invalid.Problems[0].Err.Field, h.field)
			assert.Equal(t, h.device, invalid.Problems[0].Device)
			ours.Stop()
			s.wipe("")

			if h.refusedSince > 0 && shared.Minor >= h.refusedSince {
				var errs []error
				for _, slice := range h.pool(h.bad).Slices {
					_, err := s.dryRun(resourceapi.ResourceSliceSpec{Devices: slice.Devices, SharedCounters: slice.SharedCounters})
					errs = append(errs, err)
				}
				assert.True(t, slices.ContainsFunc(errs, apierrors.IsInvalid), "%v", errs)
				return
			}
			s.startUpstream(upstream.Options{Resources: fixture.Only("p", h.pool(h.bad))})
			s.eventually("upstream has stored the pool", func() bool { return s.pool("p").Complete() })
			if fits, err = allocate(); h.err != "" {
				assert.ErrorContains(t, err, h.err)
			} else {
				assert.NoError(t, err)
				assert.NotEqual(t, h.fits, fits)
			}
		})
	}
}

// The allocator is not asked, as nothing could stop it from writing out a billion digits.
func TestWeRefuseAHugeExponentThatTheServerStores(t *testing.T) {
	s := newScenario(t)
	pool := fixture.SharedPool(1, 1)
	central := s.publish(nil, pool)

	pool.Slices[0].Devices[0].Capacity["memory"] = resourceapi.DeviceCapacity{Value: resource.MustParse("1e999999999")}
	stored, err := s.dryRun(resourceapi.ResourceSliceSpec{Devices: pool.Slices[0].Devices})
	require.NoError(t, err)
	assert.Equal(t, "1e999999999", new(stored.Spec.Devices[0].Capacity["memory"].Value).String())

	assert.ErrorContains(t, central.UpdatePool("p", pool), "exponent")
	assert.ErrorContains(t, central.Wait(s.ctx()), "exponent")
}

// allocateShares is [judge.Pool.CanAllocate] for a scheduler that has consumable capacity.
func (s *scenario) allocateShares(slices judge.Pool, devices []string) (bool, error) {
	features := structured.Features{PartitionableDevices: true, ConsumableCapacity: true}
	allocator, err := structured.NewAllocator(s.ctx(), features, structured.AllocatedState{}, everyDevice{}, slices, cel.NewCache(10, cel.Features{}))
	require.NoError(s, err)

	claim := &resourceapi.ResourceClaim{}
	for _, name := range devices {
		bySerial := &resourceapi.CELDeviceSelector{Expression: fmt.Sprintf("device.attributes[device.driver].serial == 'sn-%s'", name)}
		claim.Spec.Devices.Requests = append(claim.Spec.Devices.Requests, resourceapi.DeviceRequest{Name: name, Exactly: &resourceapi.ExactDeviceRequest{
			DeviceClassName: "any", AllocationMode: resourceapi.DeviceAllocationModeExactCount, Count: 1, Selectors: []resourceapi.DeviceSelector{{CEL: bySerial}},
		}})
	}
	results, err := allocator.Allocate(s.ctx(), &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "node"}}, []*resourceapi.ResourceClaim{claim})
	return len(results) > 0, err
}

// everyDevice has a DeviceClass of any name, which selects all devices.
type everyDevice struct{}

func (everyDevice) List() ([]*resourceapi.DeviceClass, error) { return nil, nil }
func (everyDevice) Get(string) (*resourceapi.DeviceClass, error) {
	return &resourceapi.DeviceClass{}, nil
}
