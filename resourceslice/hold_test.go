package resourceslice_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slicekeeper/slicekeeper/internal/memserver"
	"github.com/slicekeeper/slicekeeper/resourceslice"
)

func TestAWipedPoolIsCompletedWithoutWhatTheServerNoLongerTakes(t *testing.T) {
	for name, test := range map[string]struct {
		refused, want []string
		slices        int
	}{
		"the first slice": {[]string{"a"}, []string{"b", "c"}, 3},
		"two slices":      {[]string{"b", "c"}, []string{"a"}, 3},
		"all slices":      {[]string{"a", "b", "c"}, nil, 0},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(w *world) {
				c := w.publish(poolOf([]string{"a"}, []string{"b"}, []string{"c"}))
				w.Admit(func(r memserver.Request) error {
					time.Sleep(time.Millisecond) // The whole wipe is seen before the first reply.
					if r.Slice != nil && len(r.Slice.Spec.Devices) > 0 && slices.Contains(test.refused, r.Slice.Spec.Devices[0].Name) {
						return errInvalid
					}
					return nil
				})
				w.wipe()
				w.pass(time.Second)
				for range 2 {
					assert.Equal(w, test.want, w.names("p"))
					assert.Len(w, w.Slices(), test.slices)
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
