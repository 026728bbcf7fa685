package resourceslice_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	resourceapi "k8s.io/api/resource/v1"

	"github.com/slicekeeper/slicekeeper/internal/fixture"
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
