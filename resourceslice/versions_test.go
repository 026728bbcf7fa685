package resourceslice_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	resourceapi "k8s.io/api/resource/v1"

	"github.com/slicekeeper/slicekeeper/internal/testcluster/fixture"
	"github.com/slicekeeper/slicekeeper/owner"
	"github.com/slicekeeper/slicekeeper/resourceslice"
	"github.com/slicekeeper/slicekeeper/slicetest"
)

// onEveryVersion runs a test with a node's controller, on clusters with some gates on.
func onEveryVersion(t *testing.T, gates map[string]bool, test func(*testing.T, *slicetest.Node, *resourceslice.Controller)) {
	for _, version := range []string{"1.34", "1.35", "1.36", "1.37", "1.38"} {
		t.Run(version, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				cluster := slicetest.New(t, slicetest.Options{Version: version, FeatureGates: gates})
				c, err := resourceslice.StartController(t.Context(), resourceslice.Options{
					DriverName: driver, KubeClient: cluster.Client(), Owner: owner.Node(cluster.Node().Name()),
					ErrorHandler: func(context.Context, error, string) {},
				})
				require.NoError(t, err)
				defer c.Stop()
				test(t, cluster.Node(), c)
			})
		})
	}
}

func TestNineGPUsArePublishedWithTheirCountersOnEveryVersion(t *testing.T) {
	onEveryVersion(t, map[string]bool{"DRAPartitionableDevices": true}, func(t *testing.T, node *slicetest.Node, c *resourceslice.Controller) {
		devices, sets := fixture.GPUs(9)
		require.NoError(t, c.UpdateInventory("p", resourceslice.Inventory{Devices: devices, SharedCounters: sets}))
		require.NoError(t, c.Wait(t.Context()))
		assert.True(t, node.CanAllocate("gpu-0", "gpu-8"))

		node.Use("gpu-8-part-0")
		assert.False(t, node.CanAllocate("gpu-8"))
		assert.True(t, node.CanAllocate("gpu-7", "gpu-8-part-1"))
	})
}

func TestATaintTakesOneOfAHundredDevicesOffOfferOnEveryVersion(t *testing.T) {
	onEveryVersion(t, nil, func(t *testing.T, node *slicetest.Node, c *resourceslice.Controller) {
		devices := fixture.Devices("d", 100)
		require.NoError(t, c.UpdateInventory("p", resourceslice.Inventory{Devices: devices}))
		node.WaitForOffer(fixture.Names(devices)...)

		require.NoError(t, c.SetDeviceTaint("p", "d-0", fixture.Unhealthy))
		node.WaitForOffer(fixture.Names(devices[1:])...)
	})
}

func TestAnInventoryKeepsItsLayoutWhileNoSliceShowsIt(t *testing.T) {
	onEveryVersion(t, map[string]bool{"DRAPartitionableDevices": true}, func(t *testing.T, _ *slicetest.Node, c *resourceslice.Controller) {
		partitions, sets := fixture.GPUs(3)
		submit := func(reserve int, devices ...resourceapi.Device) int64 {
			require.NoError(t, c.UpdateInventory("p", resourceslice.Inventory{Devices: devices, SharedCounters: sets, Reserve: reserve}))
			require.NoError(t, c.Wait(t.Context()))
			return c.Status().Pools["p"].Generation
		}
		submit(0, partitions...)
		generation := submit(100)
		time.Sleep(time.Hour) // What the server has said is no longer relied on.
		assert.Equal(t, generation, submit(100, fixture.Device("b")))
	})
}

func TestFalseIsNotLostWithItsGate(t *testing.T) {
	for _, version := range []string{"1.34", "1.35"} {
		simulate(t, func(w *world) {
			w.become(version, nil)
			pool := sketch("a b")
			pool.Slices[0].Devices[0].AllowMultipleAllocations = new(false)
			pool.Slices[0].Devices[1].BindsToNode = new(false)
			w.publish(pool).Stop()
			w.start(resourceslice.Options{Resources: fixture.Only("p", pool)})
			w.pass(time.Hour)
			assert.Empty(w, w.takeWrites())
			assert.Empty(w, w.errors())
		})
	}
}

func TestATaintWithoutEffectIsLeftOutWhereItIsUnknown(t *testing.T) {
	note := resourceapi.DeviceTaint{Key: "example.com/code", Effect: resourceapi.DeviceTaintEffectNone}
	taintsOn := map[string]bool{"DRADeviceTaints": true}
	for name, skipInvalid := range map[string]bool{"strict": false, "with SkipInvalid": true} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(w *world) {
				w.become("1.34", taintsOn)
				c, devices := w.start(resourceslice.Options{}), fixture.Sketch("a b c*").Devices
				devices[0].Taints, devices[2].Taints = []resourceapi.DeviceTaint{note}, append(devices[2].Taints, note)
				require.NoError(w, c.UpdateInventory("p", resourceslice.Inventory{Devices: devices, AllNodes: true, SkipInvalid: skipInvalid}))
				require.NoError(w, c.SetDeviceTaint("p", "b", note))
				assert.Equal(w, []string{"a", "b"}, w.offered("p"))
				assert.Equal(w, []string{"a", "b", "c"}, w.names("p"))
				assert.ErrorAs(w, c.Ready(nil), new(*resourceslice.DroppedFieldsError))

				w.become("1.35", taintsOn)
				w.pass(time.Minute)
				require.NoError(w, c.Ready(nil))
				assert.Len(w, w.devices("p")[0].Taints, 1)
			})
		})
	}
}
