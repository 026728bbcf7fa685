package resourceslice_test

import (
	"reflect"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	resourceapi "k8s.io/api/resource/v1"

	"github.com/slicekeeper/slicekeeper/internal/testcluster/fixture"
	"github.com/slicekeeper/slicekeeper/resourceslice"
)

const countersLost = "slicekeeper/counters-lost"

var countersOff = map[string]bool{"DRAPartitionableDevices": false}

// sized gives each counter set of a sketch another size.
func sized(text string, size int64) resourceslice.Pool {
	pool := sketch(text)
	for i, set := range pool.Slices[0].SharedCounters {
		pool.Slices[0].SharedCounters[i] = fixture.CounterSet(set.Name, 1, size)
	}
	return pool
}

func (w *world) lostCounters() (values []string) {
	synctest.Wait()
	for _, slice := range w.Slices() {
		values = append(values, slice.Annotations[countersLost])
	}
	return values
}

func TestACounterThatDipsLosesNothing(t *testing.T) {
	for text, whileLow := range map[string][]string{
		"S|left:S right:S whole:SS": {"left"},
		"S|whole:SS left:S right:S": nil, // The whole card may be in use.
	} {
		simulate(t, func(w *world) {
			w.become("1.35", nil)
			c := w.start(resourceslice.Options{Resources: fixture.Only("p", sketch(text))})
			before := w.offered("p")
			require.NotEmpty(w, before)

			require.NoError(w, c.UpdatePool("p", sized(text, 1)))
			assert.Equal(w, whileLow, w.offered("p"), text)
			require.NoError(w, c.UpdatePool("p", sketch(text)))
			assert.Equal(w, before, w.offered("p"), text)
			assert.Equal(w, []string{"", ""}, w.lostCounters())
		})
	}
}

func TestAPartitionThatWasNeverStoredKeepsNoOtherOut(t *testing.T) {
	simulate(t, func(w *world) {
		w.become("1.35", nil)
		c := w.start(resourceslice.Options{Resources: fixture.Only("p", sketch("S|whole:SS! left:S"))})
		require.NoError(w, c.UpdatePool("p", sized("S|whole:SS! left:S", 1)))
		assert.Equal(w, []string{"left"}, w.offered("p"))
	})
}

func TestOnlyCounterSetsWhoseOverlappingPartitionsWereOnOfferAreLost(t *testing.T) {
	const before = "S T|whole:SS left:S a:T b:T"
	const after = "S T U|whole:SS left:S a:T b:T new:UU half:U"
	for name, restarts := range map[string]bool{"under a running driver": false, "across a restart": true} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(w *world) {
				c := w.publish(sketch(before))
				w.become("1.36", countersOff)
				w.pass(time.Minute)
				assert.Equal(w, []string{"a", "b"}, w.offered("p"))
				assert.Equal(w, []string{"set-s", "set-s"}, w.lostCounters())

				if restarts {
					c.Stop()
					c = w.start(resourceslice.Options{})
				} else {
					w.wipe()
				}
				require.NoError(w, c.UpdatePool("p", sketch(after)))
				assert.Equal(w, []string{"a", "b", "new"}, w.offered("p"))
				assert.Equal(w, []string{"set-s", "set-s"}, w.lostCounters())
				assert.Contains(w, c.Status().Pools["p"].Omitted[0].Reason, countersLost)
			})
		})
	}
}

func TestTheAnnotationOfEarlierReleasesIsUnderstoodAndReplaced(t *testing.T) {
	simulate(t, func(w *world) {
		w.become("1.35", nil)
		w.start(resourceslice.Options{Resources: fixture.Only("p", sketch("S T|a:TT"))}).Stop()
		for i := range w.Slices() {
			w.edit(i, func(s *resourceapi.ResourceSlice) { s.Annotations = map[string]string{countersLost: "true"} })
		}
		c := w.start(resourceslice.Options{Resources: fixture.Only("p", sketch("S T|whole:SS left:S a:TT b:T"))})
		assert.Equal(w, []string{"a"}, w.offered("p"))
		assert.Equal(w, []string{"set-s", "set-s"}, w.lostCounters())

		require.NoError(w, c.UpdatePool("p", sketch("S T U|whole:SS left:S a:TT b:T new:UU half:U")))
		assert.Equal(w, []string{"a", "new"}, w.offered("p"))
	})
}

func TestALostCounterSetComesBack(t *testing.T) {
	const card = "S|whole:SS left:S right:S|plain"
	for name, test := range map[string]struct {
		remedy func(*world, *resourceslice.Controller)
		want   []string
	}{
		"with the gate": {func(w *world, _ *resourceslice.Controller) { w.become("1.36", nil) }, []string{"whole", "left", "right", "plain"}},
		"once its partitions no longer overlap": {func(w *world, c *resourceslice.Controller) {
			require.NoError(w, c.UpdatePool("p", sketch("S|left:S right:S|plain")))
		}, []string{"left", "right", "plain"}},
		"by a restart without the annotation": {func(w *world, c *resourceslice.Controller) {
			for i := range w.Slices() {
				w.edit(i, func(s *resourceapi.ResourceSlice) { s.Annotations = nil })
			}
			w.pass(time.Hour)
			c.Stop()
			w.start(resourceslice.Options{Resources: fixture.Only("p", sketch(card))})
		}, []string{"whole", "plain"}},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(w *world) {
				c := w.publish(sketch(card))
				w.become("1.36", countersOff)
				w.pass(time.Minute)
				require.Equal(w, []string{"plain"}, w.offered("p"))
				test.remedy(w, c)
				w.pass(time.Minute)
				assert.Equal(w, test.want, w.offered("p"))
				assert.Equal(w, []string{"", "", ""}, w.lostCounters())
			})
		})
	}
}

// sketchInOneGroup puts the partitions of the second slice in a compatibility group.
func sketchInOneGroup(t *testing.T, words string) resourceslice.Pool {
	pool := sketch(words)
	for _, device := range pool.Slices[1].Devices {
		groups := reflect.ValueOf(&device.ConsumesCounters[0]).Elem().FieldByName("CompatibilityGroups")
		if !groups.IsValid() {
			t.Skip("this release of k8s.io/api lacks the field")
		}
		groups.Set(reflect.ValueOf([]string{"x"}))
	}
	return pool
}

func TestGroupsAreLeftOutOnceTheirGateIsOff(t *testing.T) {
	pool := sketchInOneGroup(t, "S|left:S right:S")
	simulate(t, func(w *world) {
		w.become("1.37", map[string]bool{"DRADeviceCompatibilityGroups": true})
		c := w.publish(pool)
		w.become("1.37", nil)
		w.pass(time.Minute)
		assert.ErrorContains(w, c.Status().Pools["p"].Err, "DRADeviceCompatibilityGroups")
	})
}
