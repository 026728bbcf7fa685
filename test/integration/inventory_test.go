package integration

import (
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	resourceapi "k8s.io/api/resource/v1"
	upstream "k8s.io/dynamic-resource-allocation/resourceslice"

	"github.com/slicekeeper/slicekeeper/internal/testcluster/fixture"
	"github.com/slicekeeper/slicekeeper/resourceslice"
	"github.com/slicekeeper/slicekeeper/test/integration/controlplane"
	"github.com/slicekeeper/slicekeeper/test/integration/judge"
)

// store submits an inventory as pool "p", checks the result, and returns the writes.
func (i *instance) store(inventory resourceslice.Inventory) (writes int) {
	i.s.Helper()
	inventory.AllNodes = true
	require.NoError(i.s, i.UpdateInventory("p", inventory))
	writes = i.settle()
	stored := i.s.pool("p")
	require.NoError(i.s, stored.Usable())
	if inventory.Unordered {
		require.ElementsMatch(i.s, fixture.Names(inventory.Devices), fixture.Names(stored.Devices()))
	} else {
		require.Equal(i.s, fixture.Names(inventory.Devices), fixture.Names(stored.Devices()))
	}
	return writes
}

func TestOneDeviceOfAThousandCostsOneWrite(t *testing.T) {
	s := newScenario(t)
	s.needsTaints()
	central := s.start(resourceslice.Options{})
	devices := fixture.Devices("d", 1000)
	assert.Equal(t, 16, central.store(resourceslice.Inventory{Devices: devices}))
	s.always(usable)

	require.NoError(t, central.SetDeviceTaint("p", "d-500", fixture.Unhealthy))
	assert.Equal(t, 1, central.settle())
	allocatable, err := s.pool("p").CanAllocate("d-500")
	require.NoError(t, err)
	assert.False(t, allocatable)
	assert.Zero(t, central.store(resourceslice.Inventory{Devices: devices}), "the taint outlasts a rescan")
	require.NoError(t, central.ClearDeviceTaint("p", "d-500", fixture.Unhealthy.Key))
	assert.Equal(t, 1, central.settle())

	for _, i := range []int{0, 63, 500} {
		assert.Equal(t, 1, central.store(resourceslice.Inventory{Devices: slices.Delete(slices.Clone(devices), i, i+1)}))
		central.Stop()
		central = s.start(resourceslice.Options{})
		assert.Zero(t, central.store(resourceslice.Inventory{Devices: slices.Delete(slices.Clone(devices), i, i+1)}))
		assert.Equal(t, 1, central.store(resourceslice.Inventory{Devices: devices}))
	}
}

func TestAnInventoryTakesOverUpstreamsLayout(t *testing.T) {
	s := newScenario(t)
	s.needsTaints()
	devices := fixture.Devices("d", 140)
	pool := resourceslice.Pool{AllNodes: true, Slices: []resourceslice.Slice{{Devices: devices[:100]}, {}, {Devices: devices[100:]}}}
	controller, _ := s.startUpstream(upstream.Options{Resources: fixture.Only("p", pool)})
	s.eventually("upstream has published", func() bool { return s.pool("p").Complete() })
	controller.Stop()

	central := s.start(resourceslice.Options{})
	assert.Zero(t, central.store(resourceslice.Inventory{Devices: devices}))

	// The slice of 100 cannot take a taint as it is.
	devices[7].Taints = []resourceapi.DeviceTaint{fixture.Unhealthy}
	central.store(resourceslice.Inventory{Devices: devices})
	assert.Len(t, s.pool("p").Devices()[7].Taints, 1)
}

func TestFlatListsBecomeLegalSlices(t *testing.T) {
	s := newScenario(t)
	central := s.start(resourceslice.Options{})
	central.store(resourceslice.Inventory{Devices: fixture.Devices("d", 129)})
	central.store(resourceslice.Inventory{})
	assert.Len(t, s.pool("p"), 1)

	devices := fixture.Devices("d", 100)
	central.store(resourceslice.Inventory{Devices: devices})
	if s.hasLists() {
		devices[3] = withList(devices[3])
		assert.Equal(t, 1, central.store(resourceslice.Inventory{Devices: devices}))
	}
	if s.hasCounters() {
		var inventory resourceslice.Inventory
		for i := range 70 {
			inventory.Devices = append(inventory.Devices, fixture.Partition(fmt.Sprint("d", i), fmt.Sprint("set-", i%9), 2, 1))
		}
		for i := range 9 {
			inventory.SharedCounters = append(inventory.SharedCounters, fixture.CounterSet(fmt.Sprint("set-", i), 2, 8))
		}
		central.store(inventory)
	}
}

func TestShuffledInputCostsNoWriteIfOrderDoesNotMatter(t *testing.T) {
	s := newScenario(t)
	r, devices := rand.New(rand.NewPCG(1, 0)), fixture.Devices("d", 200)
	central := s.start(resourceslice.Options{})
	central.store(resourceslice.Inventory{Devices: devices})
	for range 3 {
		r.Shuffle(len(devices), func(i, j int) { devices[i], devices[j] = devices[j], devices[i] })
		assert.Zero(t, central.store(resourceslice.Inventory{Devices: devices, Unordered: true}))
	}
	assert.Equal(t, 1, central.store(resourceslice.Inventory{Devices: append(devices, fixture.Device("a")), Unordered: true}))
}

func TestDevicesThatOnlyTheServerFindsInvalidCanBeSkipped(t *testing.T) {
	s := newScenario(t)
	s.needsRequestPolicies()
	devices := fixture.Devices("d", 100)
	spoil(&devices[80])
	central := s.start(resourceslice.Options{})
	require.NoError(t, central.UpdateInventory("p", resourceslice.Inventory{Devices: devices, AllNodes: true, SkipInvalid: true}))
	require.ErrorContains(t, central.Wait(s.ctx()), "d-80")
	assert.Len(t, s.names("p"), 99)
	status := central.Status().Pools["p"]
	assert.Equal(t, resourceslice.StateDegraded, status.State)
	require.Len(t, status.Omitted, 1)
	assert.Contains(t, status.Omitted[0].Reason, "capacity[slots]")
}

func TestAnyInventoryIsAcceptedAndAllocatable(t *testing.T) {
	s := newScenario(t)
	s.needsTaints()
	lists, counters := s.hasLists(), s.hasCounters()
	central := s.start(resourceslice.Options{})
	s.always(consistent)
	for seed := range uint64(40) {
		r := rand.New(rand.NewPCG(seed, 0))
		inventory := resourceslice.Inventory{Unordered: r.IntN(4) == 0}
		for group := range pick(r, 1, 3, 12) {
			set, size := fmt.Sprint("set-", group), 1+r.IntN(12)
			partitioned := counters && r.IntN(3) > 0
			if partitioned {
				inventory.SharedCounters = append(inventory.SharedCounters, fixture.CounterSet(set, size, 4))
			}
			for i := range pick(r, 0, 1, 20, 70) {
				device := fixture.Device(fmt.Sprintf("d%d-%d", group, i))
				if partitioned {
					device = fixture.Partition(device.Name, set, 1+r.IntN(size), 1)
				}
				if r.IntN(40) == 0 {
					device.Taints = []resourceapi.DeviceTaint{fixture.Unhealthy}
				}
				if lists && r.IntN(40) == 0 {
					device = withList(device)
				}
				inventory.Devices = append(inventory.Devices, device)
			}
		}
		central.store(inventory)
		if len(inventory.Devices) > 0 {
			device := pick(r, inventory.Devices...)
			allocatable, err := s.pool("p").CanAllocate(device.Name)
			require.NoError(t, err, "seed %d", seed)
			require.Equal(t, len(device.Taints) == 0, allocatable, "seed %d", seed)
		}
	}
}

func TestAnInventoryFailsSafeUntilTheGatesAreTurnedOn(t *testing.T) {
	t.Parallel()
	needsMinor(t, 33, "taints or counters")
	gates := withoutTaints(t)
	gates["DRAPartitionableDevices"] = false
	s := scenarioOn(t, private(t, controlplane.Options{Gates: gates}))
	sick := fixture.Device("sick")
	sick.Taints = []resourceapi.DeviceTaint{fixture.Unhealthy}
	inventory := resourceslice.Inventory{
		AllNodes:       true,
		SharedCounters: []resourceapi.CounterSet{fixture.CounterSet("gpu", 1, 2)},
		Devices: []resourceapi.Device{
			fixture.Partition("left", "gpu", 1, 1), fixture.Partition("whole", "gpu", 1, 2), fixture.Partition("right", "gpu", 1, 1), sick,
		},
	}
	s.always(func(e judge.Event, _ func(string) judge.Pool) error {
		for _, device := range e.Slice.Spec.Devices {
			if device.Name == "sick" && len(device.Taints) == 0 || device.Name == "whole" && len(device.ConsumesCounters) == 0 {
				return fmt.Errorf("%s is stored in an unsafe form", device.Name)
			}
		}
		return e.Pool.Consistent()
	})

	central := s.start(resourceslice.Options{SyncDelay: new(never)})
	require.NoError(t, central.UpdateInventory("p", inventory))
	err := central.Wait(s.ctx())
	assert.ErrorContains(t, err, "DRADeviceTaints, which is off; withholding sick")
	assert.ErrorContains(t, err, "DRAPartitionableDevices, which is off; withholding whole")
	assert.Equal(t, []string{"left", "right"}, s.names("p"))
	assert.Equal(t, resourceslice.StateDegraded, central.Status().Pools["p"].State)
	assert.Equal(t, 1, central.Writes())

	require.NoError(t, s.cp.StopAPIServer())
	require.NoError(t, s.cp.StartAPIServer(controlplane.Assets(), controlplane.Options{}))
	s.eventually("the full inventory appears", func() bool { return central.Ready(nil) == nil })
	assert.True(t, resourceslice.DevicesDeepEqual(inventory.Devices, s.pool("p").Devices()))
}

func TestAnInventoryFollowsAControlPlaneUpgrade(t *testing.T) {
	t.Parallel()
	if shared.Minor != 34 {
		t.Skip("starts from Kubernetes 1.34, as in make test-matrix")
	}
	s := scenarioOn(t, private(t, controlplane.Options{}))
	inline := func() bool {
		return slices.ContainsFunc(s.pool("p"), func(slice *resourceapi.ResourceSlice) bool {
			return len(slice.Spec.Devices) > 0 && len(slice.Spec.SharedCounters) > 0
		})
	}
	central := s.start(resourceslice.Options{SyncDelay: new(never)})
	devices, sets := fixture.GPUs(8)
	central.store(resourceslice.Inventory{Devices: devices, SharedCounters: sets})
	require.True(t, inline())

	require.NoError(t, s.cp.StopAPIServer())
	require.NoError(t, s.cp.StartAPIServer(filepath.Join(controlplane.Root(), "bin"), controlplane.Options{}))
	s.eventually("the counters move to slices of their own", func() bool { return !inline() && central.Ready(nil) == nil })
	require.NoError(t, s.pool("p").Usable())
	assert.Equal(t, fixture.Names(devices), s.names("p"))
}
