package census

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slicekeeper/slicekeeper/internal/testcluster/fixture"
	"github.com/slicekeeper/slicekeeper/internal/testcluster/release"
	"github.com/slicekeeper/slicekeeper/internal/testcluster/scheduler"
)

var testPool = PoolID{Driver: "d.example", Name: "p"}

// randomSlices returns two GPUs with partitions, and whole devices. Any may be tainted or shared.
func randomSlices(random *rand.Rand, countersPerSlice, sharedPartitions bool) []*resourceapi.ResourceSlice {
	var specs []resourceapi.ResourceSliceSpec
	for gpu := range 2 {
		set := fmt.Sprint("gpu-", gpu)
		if countersPerSlice {
			set = "gpu"
		}
		var devices []resourceapi.Device
		for i := range 5 {
			device := fixture.Partition(fmt.Sprintf("gpu-%d-%d", gpu, i), set, 1+random.IntN(3), random.Int64N(5))
			if random.IntN(5) == 0 {
				device.ConsumesCounters = nil
			}
			if random.IntN(8) == 0 {
				device.Taints = []resourceapi.DeviceTaint{fixture.Unhealthy}
			}
			if random.IntN(3) == 0 && (sharedPartitions || device.ConsumesCounters == nil) {
				share(random, &device)
			}
			devices = append(devices, device)
		}
		sets := []resourceapi.CounterSet{fixture.CounterSet(set, 3, 4)}
		if countersPerSlice {
			specs = append(specs, resourceapi.ResourceSliceSpec{SharedCounters: sets, Devices: devices})
		} else {
			specs = append(specs, resourceapi.ResourceSliceSpec{SharedCounters: sets}, resourceapi.ResourceSliceSpec{Devices: devices})
		}
	}

	var all []*resourceapi.ResourceSlice
	for i, spec := range specs {
		spec.Driver, spec.NodeName = testPool.Driver, new("node")
		spec.Pool = resourceapi.ResourcePool{Name: testPool.Name, ResourceSliceCount: int64(len(specs))}
		all = append(all, &resourceapi.ResourceSlice{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("s", i)}, Spec: spec})
	}
	return all
}

// share makes the default share the smallest, since the allocator is asked with a plain claim.
func share(random *rand.Rand, device *resourceapi.Device) {
	smallest := *resource.NewQuantity(3+random.Int64N(6), resource.DecimalSI)
	policy := &resourceapi.CapacityRequestPolicy{Default: &smallest, ValidValues: []resource.Quantity{smallest}}
	if random.IntN(2) == 0 {
		policy = &resourceapi.CapacityRequestPolicy{Default: &smallest, ValidRange: &resourceapi.CapacityRequestPolicyRange{Min: &smallest}}
	}
	device.AllowMultipleAllocations = new(true)
	device.Capacity["memory"] = resourceapi.DeviceCapacity{Value: resource.MustParse("10"), RequestPolicy: policy}
}

func poolOf(all []*resourceapi.ResourceSlice, inUse []resourceapi.DeviceRequestAllocationResult) *Pool {
	c, d := &Census{slices: map[PoolID][]digest{}, usage: Usage{}}, newDigester()
	for _, slice := range all {
		c.slices[testPool] = append(c.slices[testPool], d.digest(slice))
	}
	allocation := &resourceapi.AllocationResult{Devices: resourceapi.DeviceAllocationResult{Results: inUse}}
	c.usage.add(&resourceapi.ResourceClaim{Status: resourceapi.ResourceClaimStatus{Allocation: allocation}}, "")
	return c.Pool(testPool)
}

func schedulerOf(t *testing.T, name string, random *rand.Rand) scheduler.Scheduler {
	r, err := release.New(name, map[string]bool{"DRAPartitionableDevices": true, "DRADeviceTaints": true, "DRAConsumableCapacity": true})
	require.NoError(t, err)
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "node"}}
	s := scheduler.Scheduler{Release: r, Node: node}
	s.Slices = randomSlices(random, r.CountersPerSlice(), chargesSharedPartitions(t, s))
	return s
}

// chargesSharedPartitions is false for the allocator of k8s.io v0.36.0, which hands their counters out twice.
func chargesSharedPartitions(t *testing.T, s scheduler.Scheduler) bool {
	shared := fixture.Partition("shared", "gpu", 1, 1)
	shared.AllowMultipleAllocations = new(true)
	spec := resourceapi.ResourceSliceSpec{
		Driver: testPool.Driver, AllNodes: new(true), Pool: resourceapi.ResourcePool{Name: testPool.Name, ResourceSliceCount: 2},
	}
	s.Slices = []*resourceapi.ResourceSlice{{Spec: spec}, {Spec: spec}}
	s.Slices[0].Name, s.Slices[1].Name = "devices", "counters"
	s.Slices[0].Spec.Devices = []resourceapi.Device{shared, fixture.Partition("other", "gpu", 1, 1)}
	home := s.Slices[1]
	if s.Release.CountersPerSlice() {
		home = s.Slices[0]
	}
	home.Spec.SharedCounters = []resourceapi.CounterSet{fixture.CounterSet("gpu", 1, 1)}
	device := func(name string) scheduler.Device {
		return scheduler.Device{Driver: testPool.Driver, Pool: testPool.Name, Name: name}
	}
	_, first, err := s.AllocateDevices(t.Context(), device("shared"))
	require.NoError(t, err)
	require.NotNil(t, first)
	s.InUse = first.Devices.Results
	_, second, err := s.AllocateDevices(t.Context(), device("other"))
	require.NoError(t, err)
	return second == nil
}

// offeredBy asks for each device alone, with the whole pool in view.
func offeredBy(t *testing.T, s scheduler.Scheduler) []scheduler.Device {
	return slices.DeleteFunc(s.Devices(), func(device scheduler.Device) bool {
		_, result, err := s.AllocateDevices(t.Context(), device)
		require.NoError(t, err)
		return result == nil
	})
}

func TestFreeIsWhatTheAllocatorWouldHandOut(t *testing.T) {
	for seed := range uint64(100) {
		random := rand.New(rand.NewPCG(seed, 0))
		s := schedulerOf(t, []string{"1.34", "1.36"}[seed%2], random)
		for range 12 {
			offered := offeredBy(t, s)
			var free []scheduler.Device
			for _, d := range poolOf(s.Slices, s.InUse).Devices {
				if d.Free() {
					free = append(free, scheduler.Device{Driver: testPool.Driver, Pool: testPool.Name, Name: d.Name})
				}
			}
			require.ElementsMatch(t, offered, free, "seed %d, in use: %v", seed, s.InUse)

			// Now and then a claim has what the allocator would not give it, as when a partition has been away.
			if len(offered) == 0 || random.IntN(10) == 0 {
				name := fmt.Sprintf("gpu-%d-%d", random.IntN(2), random.IntN(6))
				s.InUse = append(s.InUse, resourceapi.DeviceRequestAllocationResult{
					Driver: testPool.Driver, Pool: testPool.Name, Device: name, AdminAccess: new(random.IntN(3) == 0),
				})
				continue
			}
			_, result, err := s.AllocateDevices(t.Context(), offered[random.IntN(len(offered))])
			require.NoError(t, err)
			s.InUse = append(s.InUse, result.Devices.Results...)
		}
	}
}

func TestDevicesOverlapIfTheAllocatorWouldNotHandOutBoth(t *testing.T) {
	for seed := range uint64(20) {
		s := schedulerOf(t, []string{"1.34", "1.36"}[seed%2], rand.New(rand.NewPCG(seed, 0)))
		offered := offeredBy(t, s)
		pool := poolOf(s.Slices, nil)
		first := slices.IndexFunc(pool.Devices, func(d Device) bool { return d.Name == offered[0].Name })
		overlapping := pool.Overlapping(&pool.Devices[first])
		for _, other := range offered[1:] {
			_, result, err := s.AllocateDevices(t.Context(), offered[0], other)
			require.NoError(t, err)
			assert.Equal(t, result == nil, slices.Contains(overlapping, other.Name), "seed %d: %s", seed, other.Name)
		}
	}
}
