package resourceslice_test

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	resourceapi "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/slicekeeper/slicekeeper/internal/testcluster/fixture"
	"github.com/slicekeeper/slicekeeper/internal/testcluster/memserver"
	"github.com/slicekeeper/slicekeeper/resourceslice"
)

// removeBehindLostCreate has the driver remove the device "b" during an outage,
// while a create that offers it is still on its way.
func (w *world) removeBehindLostCreate() (deliver func() error) {
	c := w.publish(poolOf([]string{"a", "b"}))
	deliver = w.loseNextWrite()
	w.wipe()
	w.pass(time.Millisecond)
	w.Admit(func(memserver.Request) error { return apierrors.NewInternalError(errors.New("down")) })
	require.NoError(w, c.UpdatePool("p", poolOf([]string{"a"})))
	w.pass(2 * time.Second)
	return deliver
}

func TestBadNewsStaysUrgentBehindALostCreate(t *testing.T) {
	t.Run("which lands while the watch is down", func(t *testing.T) {
		simulate(t, func(w *world) {
			deliver := w.removeBehindLostCreate()
			w.BreakWatches()
			require.NoError(w, deliver())
			w.TakeRequests()
			w.pass(2 * time.Minute)
			assert.LessOrEqual(w, slices.Max(gaps(w.takeWrites())), 3*time.Second)

			w.Admit(nil)
			w.pass(4 * time.Second)
			assert.Equal(w, []string{"a"}, w.offered("p"))
		})
	})

	t.Run("which lands while another request hangs", func(t *testing.T) {
		simulate(t, func(w *world) {
			deliver := w.removeBehindLostCreate()
			w.Admit(func(r memserver.Request) error {
				w.Admit(nil)
				<-r.Cancelled()
				return errBroken
			})
			w.pass(5 * time.Second)

			require.NoError(w, deliver())
			w.pass(4 * time.Second)
			assert.Equal(w, []string{"a"}, w.offered("p"))
		})
	})
}

func TestRemovalDoesNotWaitForOlderGenerationsToBeDeleted(t *testing.T) {
	simulate(t, func(w *world) {
		w.publish(resourceslice.Pool{AllNodes: true, Slices: make([]resourceslice.Slice, 50)}).Stop()
		// A crash has left a new generation half-written.
		w.edit(0, func(slice *resourceapi.ResourceSlice) {
			slice.Spec.Pool.Generation++
			slice.Spec.Devices = []resourceapi.Device{fixture.Device("a")}
		})

		w.start(resourceslice.Options{KubeClient: w.Client(5, 10), Resources: set(nil)})
		w.pass(time.Second)
		assert.Empty(w, w.offered("p"))

		w.pass(time.Minute)
		assert.Empty(w, w.Slices())
	})
}
