package slicetest_test

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slicekeeper/slicekeeper/internal/testcluster/fixture"
	"github.com/slicekeeper/slicekeeper/slicetest"
)

// layOut puts partitions and their counters in the slices that a version wants.
func layOut(version string, devices []resourceapi.Device, sets []resourceapi.CounterSet) []spec {
	if version == "1.34" {
		return []spec{{Devices: devices, SharedCounters: sets}}
	}
	two := resourceapi.ResourcePool{ResourceSliceCount: 2}
	return []spec{{Pool: two, Devices: devices}, {Pool: two, SharedCounters: sets}}
}

func claimOf(request resourceapi.ExactDeviceRequest) resourceapi.DeviceClaim {
	return resourceapi.DeviceClaim{Requests: []resourceapi.DeviceRequest{{Name: "r", Exactly: &request}}}
}

func where(expression string) []resourceapi.DeviceSelector {
	return []resourceapi.DeviceSelector{{CEL: &resourceapi.CELDeviceSelector{Expression: expression}}}
}

func TestPartitionsExcludeWhatTheyOverlap(t *testing.T) {
	for _, version := range versions {
		t.Run(version, func(t *testing.T) {
			cluster := slicetest.New(t, slicetest.Options{Version: version, FeatureGates: withCounters})
			node := cluster.Node()
			devices, sets := gpu()
			store(t, cluster, layOut(version, devices, sets)...)
			assert.True(t, node.CanAllocate("gpu-a", "p/gpu-b"))
			assert.False(t, node.CanAllocate("gpu-a", "gpu"))
			assert.False(t, node.CanAllocate("gpu-a", "gpu-a"))
			assert.False(t, node.CanAllocate("unknown"))

			half := node.Use("gpu-a")
			assert.Equal(t, "p", half.Status.Allocation.Devices.Results[0].Pool)
			assert.Equal(t, []string{"p/gpu-b"}, node.Offered())
			_, err := node.Allocate(claimOf(resourceapi.ExactDeviceRequest{Count: 2}))
			require.ErrorIs(t, err, slicetest.ErrUnschedulable)

			node.Release(half)
			assert.Equal(t, []string{"p/gpu", "p/gpu-a", "p/gpu-b"}, node.Offered())
		})
	}
}

func TestOnly134AllocatesFromAnIncompletePool(t *testing.T) {
	for _, version := range versions {
		cluster := slicetest.New(t, slicetest.Options{Version: version})
		store(t, cluster,
			spec{Pool: resourceapi.ResourcePool{Generation: 1}, Devices: fixture.Devices("old", 1)},
			spec{Pool: resourceapi.ResourcePool{Generation: 2, ResourceSliceCount: 2}, Devices: fixture.Devices("new", 1)})
		assert.False(t, cluster.Node().CanAllocate("old-0"), version)
		assert.Equal(t, version == "1.34", cluster.Node().CanAllocate("new-0"), version)
		_, err := cluster.Node().Allocate(claimOf(resourceapi.ExactDeviceRequest{AllocationMode: resourceapi.DeviceAllocationModeAll}))
		assert.Error(t, err, version)
	}
}

func Test134KeepsCountersPerSlice(t *testing.T) {
	cluster := slicetest.New(t, slicetest.Options{Version: "1.34", FeatureGates: withCounters})
	node, two, sets := cluster.Node(), resourceapi.ResourcePool{ResourceSliceCount: 2}, []resourceapi.CounterSet{fixture.CounterSet("same", 1, 2)}
	first, err := create(t, cluster, spec{Pool: two, SharedCounters: sets, Devices: []resourceapi.Device{fixture.Partition("a", "same", 1, 2), fixture.Partition("b", "same", 1, 1)}})
	require.NoError(t, err)
	store(t, cluster, spec{Pool: two, SharedCounters: sets, Devices: []resourceapi.Device{fixture.Partition("c", "same", 1, 2)}})
	assert.True(t, node.CanAllocate("a", "c"))

	node.Use("a")
	first.Spec.SharedCounters[0] = fixture.CounterSet("same", 1, 1)
	_, err = cluster.Client().ResourceV1().ResourceSlices().Update(t.Context(), first, metav1.UpdateOptions{})
	require.NoError(t, err)
	assert.Equal(t, []string{"p/c"}, node.Offered(), "an overdrawn counter blocks only its own slice")
}

func TestClaimsUseClassesSelectorsAndTolerations(t *testing.T) {
	cluster := slicetest.New(t, slicetest.Options{Version: "1.37"})
	node, devices := cluster.Node(), fixture.Devices("d", 2)
	fixture.SetString(&devices[1], "model", "big")
	devices[1].Taints = []resourceapi.DeviceTaint{fixture.Unhealthy}
	store(t, cluster, spec{Devices: devices})
	big := resourceapi.ExactDeviceRequest{DeviceClassName: "big"}

	_, err := node.Allocate(claimOf(big))
	require.ErrorContains(t, err, `"big" not found`)
	_, err = cluster.Client().ResourceV1().DeviceClasses().Create(t.Context(), &resourceapi.DeviceClass{
		ObjectMeta: metav1.ObjectMeta{Name: "big"}, Spec: resourceapi.DeviceClassSpec{Selectors: where(`device.attributes["d.example"].model == "big"`)},
	}, metav1.CreateOptions{})
	require.NoError(t, err)
	_, err = node.Allocate(claimOf(big))
	require.ErrorIs(t, err, slicetest.ErrUnschedulable)

	big.Tolerations = []resourceapi.DeviceToleration{{Key: fixture.Unhealthy.Key}}
	claim, err := node.Allocate(claimOf(big))
	require.NoError(t, err)
	assert.Equal(t, "d-1", claim.Status.Allocation.Devices.Results[0].Device)

	_, err = node.Allocate(claimOf(resourceapi.ExactDeviceRequest{Selectors: where(`device.attributes["d.example"].colour == "red"`)}))
	require.ErrorContains(t, err, "no such key: colour")
	assert.NotErrorIs(t, err, slicetest.ErrUnschedulable)
}

func TestASharedDeviceRunsOutOfCapacity(t *testing.T) {
	cluster := slicetest.New(t, slicetest.Options{Version: "1.36"})
	device := fixture.Device("nic")
	device.AllowMultipleAllocations = new(true)
	store(t, cluster, spec{Devices: []resourceapi.Device{device}})
	half := claimOf(resourceapi.ExactDeviceRequest{Capacity: &resourceapi.CapacityRequirements{
		Requests: map[resourceapi.QualifiedName]resource.Quantity{"memory": resource.MustParse("8Gi")},
	}})
	for _, want := range []error{nil, nil, slicetest.ErrUnschedulable} {
		_, err := cluster.Node().Allocate(half)
		require.ErrorIs(t, err, want)
	}
}

func TestNodesShareWhatTheirSelectorsMatch(t *testing.T) {
	for _, version := range versions {
		cluster := slicetest.New(t, slicetest.Options{Version: version})
		a, b := cluster.AddNode("a", map[string]string{"rack": "1"}), cluster.AddNode("b", map[string]string{"rack": "1"})
		store(t, cluster, spec{Devices: fixture.Devices("d", 1)},
			spec{Pool: resourceapi.ResourcePool{Name: "racks/1"}, NodeSelector: fixture.Selector("rack", "1"), Devices: fixture.Devices("d", 2)})
		a.Use("racks/1/d-0")
		assert.Equal(t, []string{"racks/1/d-1"}, b.Offered())
		assert.Equal(t, []string{"p/d-0"}, cluster.Node().Offered())
	}
}

func TestANameStandsForADeviceOfTheNodeThatIsAsked(t *testing.T) {
	r := &recorder{TB: t}
	cluster := slicetest.New(r, slicetest.Options{Version: "1.37"})
	node, other := cluster.Node(), cluster.AddNode("other", nil)
	store(t, cluster, spec{Devices: fixture.Devices("d", 2)}, spec{NodeName: new("other"), Pool: resourceapi.ResourcePool{Name: "q"}, Devices: fixture.Devices("d", 1)})
	assert.Empty(t, r.failure(func() { other.Use("d-0") }))
	assert.Equal(t, []string{"p/d-0", "p/d-1"}, node.Offered())
	assert.Contains(t, r.failure(func() { other.Use("d-1") }), `on node "other" of Kubernetes 1.37: no slice for it has ["d-1"]`)

	store(t, cluster, spec{Pool: resourceapi.ResourcePool{Name: "r"}, Devices: fixture.Devices("d", 1)})
	assert.Equal(t, `slicetest: "d-0" fits several devices, so add the pool or the driver: ["d.example/p/d-0" "d.example/r/d-0"]`, r.failure(func() { node.Use("d-0") }))
}

func TestAHopelessClaimGetsAnAnswer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster := slicetest.New(t, slicetest.Options{Version: "1.37"})
		node, devices := cluster.Node(), fixture.Devices("vf", 32)
		store(t, cluster, spec{Devices: devices})
		node.Use("vf-0")
		_, err := node.Allocate(claimOf(resourceapi.ExactDeviceRequest{Count: 32}))
		require.ErrorIs(t, err, slicetest.ErrUnschedulable)

		twice := claimOf(resourceapi.ExactDeviceRequest{Count: 16})
		twice.Requests = append(twice.Requests, resourceapi.DeviceRequest{Name: "more", Exactly: twice.Requests[0].Exactly})
		_, err = node.Allocate(twice)
		require.ErrorContains(t, err, "too many combinations")
		assert.NotErrorIs(t, err, slicetest.ErrUnschedulable, "that is not known")

		_, err = node.Allocate(claimOf(resourceapi.ExactDeviceRequest{Count: 31}))
		assert.NoError(t, err)
	})
}

func TestAClaimIsReservedForAPod(t *testing.T) {
	cluster := slicetest.New(t, slicetest.Options{Version: "1.37"})
	store(t, cluster, spec{Devices: fixture.Devices("d", 1)})
	reserved := cluster.Node().Use("d-0").Status.ReservedFor
	require.Len(t, reserved, 1)
	assert.Equal(t, "pods", reserved[0].Resource)
	assert.NotEmpty(t, reserved[0].UID)
}

// The manual warns of both.
func TestRenamingLetsHardwareInUseBeAllocatedAgain(t *testing.T) {
	cluster := slicetest.New(t, slicetest.Options{Version: "1.37"})
	node, first, second := cluster.Node(), fixture.Device("gpu-0"), fixture.Device("gpu-1")
	store(t, cluster, spec{Devices: []resourceapi.Device{first, second}})
	node.Use("gpu-1")
	sameHardware := claimOf(resourceapi.ExactDeviceRequest{Selectors: where(`device.attributes["d.example"].serial == "sn-gpu-1"`)})
	_, err := node.Allocate(sameHardware)
	require.ErrorIs(t, err, slicetest.ErrUnschedulable)

	renumbered := second
	renumbered.Name = first.Name
	for _, s := range []spec{{Pool: resourceapi.ResourcePool{Name: "renamed"}, Devices: []resourceapi.Device{second}}, {Devices: []resourceapi.Device{renumbered}}} {
		node.Wipe()
		store(t, cluster, s)
		_, err = node.Allocate(sameHardware)
		assert.NoError(t, err)
	}
}

// Offered takes a short cut, which must not change an answer.
func TestOfferedIsWhatCanBeAllocatedAlone(t *testing.T) {
	var offered, withheld int
	for seed := range uint64(100) {
		r := rand.New(rand.NewPCG(seed, 0))
		version := versions[r.IntN(len(versions))]
		cluster := slicetest.New(t, slicetest.Options{Version: version, FeatureGates: map[string]bool{"DRAPartitionableDevices": true, "DRADeviceTaints": true}})
		var devices []resourceapi.Device
		for i := range 8 {
			device := fixture.Partition(fmt.Sprint("d-", i), fmt.Sprint("set-", r.IntN(2)), 1+r.IntN(2), r.Int64N(6))
			if r.IntN(6) == 0 {
				device.Taints = []resourceapi.DeviceTaint{fixture.Unhealthy}
			}
			devices = append(devices, device)
		}
		store(t, cluster, layOut(version, devices, []resourceapi.CounterSet{fixture.CounterSet("set-0", 2, 4), fixture.CounterSet("set-1", 2, 4)})...)
		node := cluster.Node()
		for range r.IntN(4) {
			if name := devices[r.IntN(len(devices))].Name; node.CanAllocate(name) {
				node.Use(name)
			}
		}
		var want []string
		for _, device := range devices {
			if node.CanAllocate(device.Name) {
				want = append(want, "p/"+device.Name)
			}
		}
		require.Equal(t, want, node.Offered(), "seed %d", seed)
		offered, withheld = offered+len(want), withheld+len(devices)-len(want)
	}
	assert.Greater(t, min(offered, withheld), 200)
}
