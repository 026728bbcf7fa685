package resourceslice_test

import (
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slicekeeper/slicekeeper/internal/testcluster/fixture"
	"github.com/slicekeeper/slicekeeper/internal/testcluster/memserver"
	"github.com/slicekeeper/slicekeeper/owner"
	"github.com/slicekeeper/slicekeeper/resourceslice"
)

func TestAStalledWatchCausesNoWrongWrite(t *testing.T) {
	simulate(t, func(w *world) {
		c := w.publish(fixture.SharedPool(2, 1))
		w.StallWatches(true)
		for _, step := range []struct{ slices, writes int }{{3, 3}, {1, 3}, {0, 1}, {2, 2}} {
			require.NoError(w, c.UpdatePool("p", fixture.SharedPool(step.slices, 1)))
			require.NoError(w, c.Wait(w.Context()))
			assert.Len(w, w.takeWrites(), step.writes)
			w.pass(time.Hour)
		}
		w.StallWatches(false)
		w.pass(time.Hour)
		assert.Empty(w, w.TakeRequests())
	})
}

func TestUpdatesAndDeletesNameTheVersionThatTheyReplace(t *testing.T) {
	simulate(t, func(w *world) {
		c := w.publish(fixture.SharedPool(2, 1))
		before := w.Slices()
		require.NoError(w, c.UpdatePool("p", fixture.SharedPool(1, 1)))
		writes := w.takeWrites()
		require.Len(w, writes, 2)
		assert.Equal(w, before[0].UID, writes[0].Slice.UID)
		assert.Equal(w, before[0].ResourceVersion, writes[0].Slice.ResourceVersion)
		assert.Equal(w, metav1.Preconditions{UID: &before[1].UID, ResourceVersion: &before[1].ResourceVersion}, writes[1].Preconditions)
	})
}

func TestAConflictIsResolvedQuietlyWithoutTheWatch(t *testing.T) {
	simulate(t, func(w *world) {
		c := w.publish(fixture.SharedPool(1, 1))
		w.StallWatches(true)
		w.edit(0, func(s *resourceapi.ResourceSlice) { s.Labels = map[string]string{"theirs": "x"} })
		require.NoError(w, c.UpdatePool("p", fixture.SharedPool(1, 2)))
		require.NoError(w, c.Wait(w.Context()))
		assert.Contains(w, w.Slices()[0].Labels, "theirs")
		assert.Empty(w, w.errors())
	})
}

func TestAWriteThatArrivesLateCannotSpoilALaterPlan(t *testing.T) {
	simulate(t, func(w *world) {
		c := w.publish(poolOf([]string{"a"}, []string{"b"}))
		deliver := w.loseNextWrite()
		require.NoError(w, c.UpdatePool("p", poolOf([]string{"a", "x"}, []string{"b"})))
		w.takeWrites()
		require.NoError(w, c.UpdatePool("p", poolOf([]string{"a"}, []string{"b", "x"})))
		require.NoError(w, c.Wait(w.Context()))

		for _, write := range w.takeWrites() {
			assert.NotEqual(w, []string{"a", "x"}, fixture.Names(write.Slice.Spec.Devices), "outdated content was sent again")
		}
		assert.Error(w, deliver())
		assert.Equal(w, []string{"a", "b", "x"}, w.names("p"))
	})
}

func TestADeviceWaitsForALostWriteThatTheViewLacks(t *testing.T) {
	simulate(t, func(w *world) {
		c := w.start(resourceslice.Options{Resources: set(map[string]resourceslice.Pool{"a": poolOf(nil), "b": poolOf(nil)})})
		w.StallWatches(true)
		deliver := w.loseNextWrite()
		require.NoError(w, c.UpdatePool("a", poolOf([]string{"x"})))
		require.NoError(w, deliver())
		synctest.Wait()
		w.Admit(func(r memserver.Request) error {
			if r.Verb == "list" {
				return errForbidden
			}
			return nil
		})

		c.Update(set(map[string]resourceslice.Pool{"a": poolOf(nil), "b": poolOf([]string{"x"})}))
		w.pass(time.Minute)
		require.Equal(w, []string{"x"}, w.names("a"))
		assert.Empty(w, w.names("b"))

		w.Admit(nil)
		w.pass(time.Minute)
		assert.Empty(w, w.names("a"))
		assert.Equal(w, []string{"x"}, w.names("b"))
	})
}

func TestALostCreateOfARemovedPoolIsDeletedIfItLands(t *testing.T) {
	simulate(t, func(w *world) {
		deliver := w.loseNextWrite()
		c := w.start(resourceslice.Options{})
		require.NoError(w, c.UpdatePool("p", fixture.SharedPool(1, 2)))
		w.takeWrites()
		c.RemovePool("p")
		require.NoError(w, c.Wait(w.Context()))
		assert.Empty(w, w.takeWrites())

		w.pass(50 * time.Second)
		require.NoError(w, deliver())
		assert.Empty(w, w.names("p"))
	})
}

func TestALostCreateIsNotRepeatedOnceTheNodeIsGone(t *testing.T) {
	simulate(t, func(w *world) {
		w.loseNextWrite()
		c := w.start(resourceslice.Options{Owner: owner.Node("n"), Resources: fixture.Only("p", fixture.Pool(1, 1))})
		w.SetNode(nil)
		w.pass(time.Hour)
		assert.Empty(w, w.Slices())
		assert.ErrorIs(w, c.Ready(nil), resourceslice.ErrNodeGone)
		assert.Len(w, w.errors(), 2)
	})
}

func TestATerminatingNodeStillGetsRemovalsAndTaints(t *testing.T) {
	simulate(t, func(w *world) {
		options := resourceslice.Options{Owner: owner.Node("n"), Resources: fixture.Only("p", fixture.Pool(1, 3))}
		w.start(options).Stop()
		w.SetNode(&corev1.Node{ObjectMeta: metav1.ObjectMeta{UID: "node", DeletionTimestamp: new(metav1.Now())}})

		options.Resources = fixture.Only("p", fixture.Pool(2, 2))
		c := w.start(options)
		require.NoError(w, c.SetDeviceTaint("p", "s0-0", fixture.Unhealthy))
		assert.Equal(w, []string{"s0-0", "s0-1"}, w.names("p"))
		assert.Len(w, w.devices("p")[0].Taints, 1)
		assert.ErrorIs(w, c.Ready(nil), resourceslice.ErrNodeGone)
	})
}

func TestAStaleOwnerUIDIsRepairedInPlace(t *testing.T) {
	simulate(t, func(w *world) {
		options := resourceslice.Options{Owner: owner.Node("n"), Resources: fixture.Only("p", fixture.Pool(2, 1))}
		w.start(options).Stop()
		w.SetNode(&corev1.Node{ObjectMeta: metav1.ObjectMeta{UID: "new"}})
		assert.Equal(w, resourceslice.Stats{NumUpdates: 2}, w.start(options).GetStats())
		require.Len(w, w.Slices()[1].OwnerReferences, 1)
		assert.EqualValues(w, "new", w.Slices()[1].OwnerReferences[0].UID)
	})
}

func TestASuppliedNodeUIDNeedsNoRightToReadNodes(t *testing.T) {
	simulate(t, func(w *world) {
		w.Admit(func(r memserver.Request) error { return map[string]error{"get": errForbidden}[r.Verb] })
		node := owner.Node("n")
		assert.ErrorContains(w, w.start(resourceslice.Options{Owner: node, Resources: fixture.Only("p", fixture.Pool(1, 1))}).Wait(w.Context()), `get Node "n"`)
		node.Name, node.UID = "m", "supplied"
		assert.NoError(w, w.start(resourceslice.Options{Owner: node, Resources: fixture.Only("p", fixture.Pool(1, 1))}).Ready(nil))
	})
}

func TestAFailedPoolHoldsUpOnlyTheDevicesThatMoveOutOfIt(t *testing.T) {
	simulate(t, func(w *world) {
		both, one := poolOf([]string{"x", "y"}), poolOf([]string{"x"})
		c := w.start(resourceslice.Options{Resources: set(map[string]resourceslice.Pool{"from": both, "to": one})})
		w.failWrites("from", errInvalid)

		c.Update(set(map[string]resourceslice.Pool{"from": one, "to": both}))
		var move *resourceslice.MoveError
		require.ErrorAs(w, c.Wait(w.Context()), &move)
		assert.Equal(w, resourceslice.MoveError{Pool: "to", From: "from", Devices: []string{"y"}}, *move)
		assert.Equal(w, []string{"x"}, w.names("to"))

		require.NoError(w, c.UpdatePool("unrelated", both))
		assert.Equal(w, []string{"x", "y"}, w.names("unrelated"))

		w.Admit(nil)
		w.pass(time.Minute)
		assert.NoError(w, c.Ready(nil))
		assert.Equal(w, []string{"x", "y"}, w.names("to"))
	})
}

func TestBadInputAfterACrashStillLeavesAUsablePool(t *testing.T) {
	simulate(t, func(w *world) {
		w.publish(poolOf([]string{"a"}, []string{"b"})).Stop()
		w.edit(0, func(s *resourceapi.ResourceSlice) { s.Spec.Pool.Generation, s.Spec.Pool.ResourceSliceCount = 2, 3 })

		c := w.start(resourceslice.Options{Resources: fixture.Only("p", poolOf([]string{"a"}, []string{"b"}, []string{"c", "BAD"}))})
		assert.Equal(w, []string{"a", "b"}, w.names("p"))
		assert.Equal(w, 2, c.Status().Pools["p"].DevicesPublished)
	})
}

func TestADeviceThatCannotBeTaintedIsRemoved(t *testing.T) {
	simulate(t, func(w *world) {
		c := w.publish(fixture.SharedPool(1, 2))
		w.Admit(func(r memserver.Request) error {
			if r.Slice != nil && len(r.Slice.Spec.Devices[0].Taints) > 0 {
				return errInvalid
			}
			return nil
		})
		require.NoError(w, c.SetDeviceTaint("p", "s0-0", fixture.Unhealthy))
		assert.Error(w, c.Wait(w.Context()))
		assert.Equal(w, []string{"s0-1"}, w.names("p"))
	})
}

// dropTaints acts like a server without the feature gate.
func dropTaints(r memserver.Request) error {
	if r.Slice != nil {
		for i := range r.Slice.Spec.Devices {
			r.Slice.Spec.Devices[i].Taints = nil
		}
	}
	return nil
}

func TestDroppedFieldsAreTriedAgainWhenTheServerRestarts(t *testing.T) {
	simulate(t, func(w *world) {
		w.Admit(dropTaints)
		pool := fixture.SharedPool(1, 1)
		pool.Slices[0].Devices[0].Taints = []resourceapi.DeviceTaint{fixture.Unhealthy}
		c := w.start(resourceslice.Options{Resources: fixture.Only("p", pool)})
		w.pass(time.Hour)
		assert.Len(w, w.takeWrites(), 1)
		require.Len(w, w.errors(), 1)
		assert.ErrorContains(w, w.errors()[0], "DRADeviceTaints")

		w.Admit(nil)
		w.BreakWatches()
		w.pass(time.Second)
		assert.NoError(w, c.Ready(nil))
		assert.Len(w, w.devices("p")[0].Taints, 1)
	})
}

func TestDroppedFieldsAreTriedAgainWhileOtherSlicesKeepChanging(t *testing.T) {
	simulate(t, func(w *world) {
		w.Admit(dropTaints)
		pool := fixture.SharedPool(2, 1)
		pool.Slices[0].Devices[0].Taints = []resourceapi.DeviceTaint{fixture.Unhealthy}
		c := w.start(resourceslice.Options{Resources: fixture.Only("p", pool)})
		require.Error(w, c.Ready(nil))

		w.Admit(nil)
		for minute := range 13 {
			fixture.SetString(&pool.Slices[1].Devices[0], "model", strconv.Itoa(minute))
			require.NoError(w, c.UpdatePool("p", pool))
			w.pass(time.Minute)
		}
		assert.NoError(w, c.Ready(nil))
	})
}

func TestAnInventoryIsCutForTheLayoutThatTheServerAccepts(t *testing.T) {
	simulate(t, func(w *world) {
		gates := map[string]bool{"DRAPartitionableDevices": true}
		w.become("1.34", gates)
		c := w.start(resourceslice.Options{})
		devices, sets := fixture.GPUs(2)
		inventory := resourceslice.Inventory{Devices: devices, SharedCounters: sets, AllNodes: true}
		require.NoError(w, c.UpdateInventory("p", inventory))
		require.NoError(w, c.Wait(w.Context()))
		assert.Len(w, w.Slices(), 1)

		for _, name := range fixture.Names(fixture.Devices("more", 120)) {
			inventory.Devices = append(inventory.Devices, fixture.Partition(name, "gpu-0", 1, 1))
		}
		require.NoError(w, c.UpdateInventory("p", inventory))
		require.ErrorContains(w, c.Wait(w.Context()), `needs counter set "gpu-0" in one slice`)
		assert.Len(w, w.names("p"), len(devices))

		w.become("1.35", gates)
		w.pass(time.Second)
		assert.NoError(w, c.Ready(nil))
		assert.Equal(w, fixture.Names(inventory.Devices), w.names("p"))
	})
}

func TestAPolicyThatDemandsANodeSelectorLetsInventoriesProbe(t *testing.T) {
	simulate(t, func(w *world) {
		w.Admit(func(r memserver.Request) error {
			if r.Slice != nil && (r.Slice.Spec.NodeSelector == nil || r.Slice.Spec.AllNodes != nil) {
				return errInvalid
			}
			return nil
		})
		c := w.start(resourceslice.Options{})
		devices, sets := fixture.GPUs(1)
		require.NoError(w, c.UpdateInventory("p", resourceslice.Inventory{Devices: devices, SharedCounters: sets, NodeSelector: fixture.Selector("rack", "1")}))
		require.NoError(w, c.SetDeviceTaint("p", devices[0].Name, fixture.Unhealthy))
		require.NoError(w, c.Wait(w.Context()))
		assert.Len(w, w.devices("p")[0].Taints, 1)
	})
}
