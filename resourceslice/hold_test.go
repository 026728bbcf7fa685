package resourceslice_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/slicekeeper/slicekeeper/internal/testcluster/fixture"
	"github.com/slicekeeper/slicekeeper/internal/testcluster/memserver"
	"github.com/slicekeeper/slicekeeper/resourceslice"
)

func (w *world) refuseSlicesThatStartWith(devices ...string) {
	w.Admit(func(r memserver.Request) error {
		time.Sleep(time.Millisecond) // A whole wipe is seen before the first reply.
		if r.Slice != nil && len(r.Slice.Spec.Devices) > 0 && slices.Contains(devices, r.Slice.Spec.Devices[0].Name) {
			return errInvalid
		}
		return nil
	})
}

func TestASliceThatTheServerNoLongerTakesIsEmptiedOnlyOnceItIsGone(t *testing.T) {
	for name, wiped := range map[string]bool{"in a complete pool": false, "in a wiped pool": true} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(w *world) {
				c := w.publish(poolOf([]string{"a", "sick"}, []string{"b"}, []string{"c"}))
				w.refuseSlicesThatStartWith("a")
				require.NoError(w, c.SetDeviceTaint("p", "sick", fixture.Unhealthy))
				want := []string{"a", "sick", "b", "c"}
				if wiped {
					w.wipe()
					want = []string{"b", "c"}
				}
				w.pass(time.Second)
				assert.Equal(w, want, w.names("p"))
				assert.Equal(w, len(want), c.Status().Pools["p"].DevicesPublished)

				w.Admit(nil)
				w.pass(5 * time.Minute)
				assert.Equal(w, []string{"a", "sick", "b", "c"}, w.names("p"))
			})
		})
	}
}

func TestAWipedPoolIsCompletedWithoutWhatTheServerNoLongerTakes(t *testing.T) {
	for name, test := range map[string]struct{ refused, want []string }{
		"the first slice": {[]string{"a"}, []string{"b", "c"}},
		"two slices":      {[]string{"b", "c"}, []string{"a"}},
		"all slices":      {[]string{"a", "b", "c"}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(w *world) {
				c := w.publish(poolOf([]string{"a"}, []string{"b"}, []string{"c"}))
				w.refuseSlicesThatStartWith(test.refused...)
				w.wipe()
				w.pass(time.Second)
				for range 2 {
					assert.Equal(w, test.want, w.names("p"))
					assert.Len(w, w.Slices(), 3)
					assert.Equal(w, len(test.want), c.Status().Pools["p"].DevicesPublished)
					assert.ErrorAs(w, c.Ready(nil), new(*resourceslice.RefusedError))
					w.pass(time.Hour)
				}

				w.Admit(nil)
				w.pass(5 * time.Minute)
				require.NoError(w, c.Ready(nil))
				assert.Equal(w, []string{"a", "b", "c"}, w.names("p"))
				assert.EqualValues(w, 1, w.Slices()[0].Spec.Pool.Generation)
			})
		})
	}
}

func TestBadInputDoesNotBringBackDevicesThatWereRemoved(t *testing.T) {
	simulate(t, func(w *world) {
		c := w.publish(poolOf([]string{"a", "b"}))
		require.NoError(w, c.UpdatePool("p", poolOf()))
		require.Empty(w, w.names("p"))

		require.Error(w, c.UpdatePool("p", poolOf([]string{"a", "b", "BAD"})))
		assert.Empty(w, w.names("p"))
	})
}

func TestAnInventoryWithARefusedSelectorStillGetsItsTaints(t *testing.T) {
	simulate(t, func(w *world) {
		good, bad := fixture.Selector("good", "1"), fixture.Selector("bad", "1")
		w.Admit(func(r memserver.Request) error {
			if r.Slice != nil && !equality.Semantic.DeepEqual(r.Slice.Spec.NodeSelector, good) {
				return errInvalid
			}
			return nil
		})
		c, devices := w.start(resourceslice.Options{}), fixture.Devices("d", 2)
		require.NoError(w, c.UpdateInventory("p", resourceslice.Inventory{Devices: devices, NodeSelector: good}))
		require.NoError(w, c.Wait(w.Context()))

		devices[0].Taints = []resourceapi.DeviceTaint{fixture.Unhealthy}
		require.NoError(w, c.UpdateInventory("p", resourceslice.Inventory{Devices: devices, NodeSelector: bad}))
		require.ErrorAs(w, c.Wait(w.Context()), new(*resourceslice.RefusedError))
		require.Len(w, w.devices("p"), 2)
		assert.Len(w, w.devices("p")[0].Taints, 1)
	})
}

func TestBadInputDoesNotUndoARemovalWhoseReplyWasLost(t *testing.T) {
	simulate(t, func(w *world) {
		c := w.publish(poolOf([]string{"a", "b"}))
		deliver := w.loseNextWrite()
		c.RemovePool("p")
		require.NoError(w, deliver())

		require.Error(w, c.UpdatePool("p", poolOf([]string{"a", "b", "BAD"})))
		w.pass(time.Minute)
		assert.Empty(w, w.names("p"))
	})
}
