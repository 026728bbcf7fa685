package resourceslice_test

import (
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	resourceapi "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/slicekeeper/slicekeeper/internal/testcluster/fixture"
	"github.com/slicekeeper/slicekeeper/internal/testcluster/memserver"
	"github.com/slicekeeper/slicekeeper/resourceslice"
)

func TestTransientFailuresBackOffToThirtySeconds(t *testing.T) {
	simulate(t, func(w *world) {
		w.failWrites("", apierrors.NewInternalError(errBroken))
		c := w.start(resourceslice.Options{Resources: fixture.Only("p", fixture.SharedPool(1, 1))})
		w.pass(time.Hour)
		pauses := gaps(w.takeWrites())
		assert.Less(w, pauses[0], 100*time.Millisecond)
		assert.LessOrEqual(w, slices.Max(pauses), 30*time.Second)
		assert.GreaterOrEqual(w, slices.Min(pauses[20:]), 15*time.Second)
		assert.NotEqual(w, slices.Min(pauses[20:]), slices.Max(pauses[20:]), "jitter")
		assert.Len(w, w.errors(), 1)

		w.Admit(nil)
		assert.NoError(w, c.Wait(w.Context()))
	})
}

func TestRetryAfterHoldsBackNewInputToo(t *testing.T) {
	simulate(t, func(w *world) {
		c := w.publish(fixture.SharedPool(1, 1))
		w.failWrites("", apierrors.NewTooManyRequests("busy", 45))
		require.NoError(w, c.UpdatePool("p", fixture.SharedPool(1, 2)))
		w.pass(time.Second)
		w.Admit(nil)
		require.NoError(w, c.UpdatePool("p", fixture.SharedPool(1, 3)))
		require.NoError(w, c.Wait(w.Context()))
		assert.Equal(w, []time.Duration{45 * time.Second}, gaps(w.takeWrites()))
	})
}

func TestARefusalIsReportedOnceAndRetriedSlowly(t *testing.T) {
	simulate(t, func(w *world) {
		w.failWrites("", errInvalid)
		c := w.start(resourceslice.Options{Resources: fixture.Only("p", fixture.SharedPool(1, 1))})
		w.pass(time.Hour)
		pauses := gaps(w.takeWrites())
		assert.GreaterOrEqual(w, slices.Min(pauses), 15*time.Second)
		assert.GreaterOrEqual(w, slices.Min(pauses[3:]), 2*time.Minute)
		assert.Len(w, w.errors(), 1)

		w.Admit(nil)
		require.NoError(w, c.UpdatePool("p", fixture.SharedPool(1, 2)))
		assert.Len(w, w.names("p"), 2, "new input is tried at once")
	})
}

func TestAForbiddenUpdateOfAFreshSliceIsRoutine(t *testing.T) {
	simulate(t, func(w *world) {
		c := w.publish(fixture.SharedPool(1, 1))
		w.failWrites("", errForbidden)
		require.NoError(w, c.UpdatePool("p", fixture.SharedPool(1, 2)))
		w.pass(50 * time.Millisecond)
		w.Admit(nil)
		assert.NoError(w, c.Wait(w.Context()))
		assert.Empty(w, w.errors())
	})
}

func TestRepairsSlowDownWhileTheyAreUndone(t *testing.T) {
	for name, test := range map[string]struct {
		damage func(*world)
		want   []time.Duration
	}{
		"changed": {
			damage: func(w *world) { w.edit(0, func(s *resourceapi.ResourceSlice) { s.Spec.Devices = nil }) },
			want:   []time.Duration{0, 2, 11, 32, 32},
		},
		"deleted": {damage: (*world).wipe, want: []time.Duration{0, 0, 0, 2, 11, 32, 32}},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(w *world) {
				w.start(resourceslice.Options{Resources: fixture.Only("p", fixture.SharedPool(1, 1)), SyncDelay: new(32 * time.Second)})
				repair := func() time.Duration {
					started := time.Now()
					for test.damage(w); len(w.names("p")) == 0; {
						w.pass(time.Second)
					}
					return time.Since(started) / time.Second
				}
				var got []time.Duration
				for range test.want {
					got = append(got, repair())
				}
				assert.Equal(w, test.want, got)
				assert.ErrorAs(w, w.errors()[0], new(*resourceslice.RivalError))

				w.pass(10 * time.Minute)
				assert.Zero(w, repair(), "the rival is forgotten")
			})
		})
	}
}

func TestRivalsSettleAtOneWritePerSyncDelay(t *testing.T) {
	for name, theirs := range map[string]*resourceslice.DriverResources{
		"other devices": fixture.Only("p", fixture.SharedPool(1, 2)),
		"no such pool":  {},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(w *world) {
				w.publish(fixture.SharedPool(1, 1))
				w.start(resourceslice.Options{Resources: theirs})
				w.pass(10 * time.Second)
				assert.LessOrEqual(w, len(w.takeWrites()), 8)
				w.pass(time.Minute)
				w.TakeRequests()
				w.pass(10 * time.Minute)
				assert.InDelta(w, 2*20, len(w.takeWrites()), 2)
			})
		})
	}
}

func TestARivalMayFinishItsGeneration(t *testing.T) {
	simulate(t, func(w *world) {
		w.publish(fixture.SharedPool(20, 1))
		w.start(resourceslice.Options{KubeClient: w.Client(5, 1), Resources: fixture.Only("p", fixture.SharedPool(21, 1))})
		w.pass(time.Minute)
		for i, write := range w.takeWrites()[:21] {
			assert.EqualValues(w, 2, write.Slice.Spec.Pool.Generation, "write %d", i)
		}
	})
}

func TestDryRunsDoNotProlongTheTimeThatAPoolIsUnusable(t *testing.T) {
	for count, want := range map[int]time.Duration{6: 0, 9: 0, 17: 1400 * time.Millisecond} {
		simulate(t, func(w *world) {
			c := w.start(resourceslice.Options{KubeClient: w.Client(5, 10), Resources: fixture.Only("p", fixture.SharedPool(count-1, 1))})
			w.pass(time.Minute)
			w.TakeRequests()

			require.NoError(w, c.UpdatePool("p", fixture.SharedPool(count, 1)))
			require.NoError(w, c.Wait(w.Context()))
			writes := w.takeWrites()
			require.Len(w, writes, count)
			assert.InDelta(w, want, writes[count-1].At.Sub(writes[0].At), float64(time.Millisecond), "%d slices", count)
		})
	}
}

func TestABurstOfChangesCostsFewWritesAndTheLastWins(t *testing.T) {
	simulate(t, func(w *world) {
		c := w.publish(fixture.SharedPool(1, 1))
		w.Admit(func(memserver.Request) error { time.Sleep(20 * time.Millisecond); return nil })
		for i := range 100 {
			require.NoError(w, c.UpdatePool("p", fixture.SharedPool(1, 2+i)))
			time.Sleep(time.Millisecond)
		}
		require.NoError(w, c.Wait(w.Context()))
		assert.LessOrEqual(w, len(w.takeWrites()), 7)
		assert.Len(w, w.names("p"), 101)
	})
}

func TestUnderARateLimitPoolsFinishOneByOneAndATaintOvertakes(t *testing.T) {
	simulate(t, func(w *world) {
		c := w.start(resourceslice.Options{KubeClient: w.Client(5, 10), Resources: fixture.Only("p", fixture.SharedPool(1, 1))})
		for i := range 1000 {
			require.NoError(w, c.UpdatePool(fmt.Sprint("backlog-", i), fixture.SharedPool(3, 1)))
		}
		w.pass(time.Minute)
		require.NoError(w, c.SetDeviceTaint("p", "s0-0", fixture.Unhealthy))
		w.pass(1500 * time.Millisecond)
		assert.Len(w, w.devices("p")[0].Taints, 1)

		var order []string
		for _, write := range w.takeWrites()[1:] {
			order = append(order, write.Slice.Spec.Pool.Name)
		}
		runs := slices.Compact(order)
		assert.Len(w, slices.Compact(slices.Sorted(slices.Values(runs))), len(runs), "a pool was interrupted")
	})
}

func TestConcurrencyIsBounded(t *testing.T) {
	simulate(t, func(w *world) {
		var inFlight atomic.Int64
		release := make(chan struct{})
		w.Admit(func(r memserver.Request) error {
			if r.Slice != nil {
				inFlight.Add(1)
				<-release
			}
			return nil
		})
		c := w.start(resourceslice.Options{MaxConcurrentWrites: 5})
		for i := range 10 {
			require.NoError(w, c.UpdatePool(fmt.Sprint("p", i), fixture.SharedPool(10, 1)))
		}
		synctest.Wait()
		assert.EqualValues(w, 5, inFlight.Load())
		close(release)
		assert.NoError(w, c.Wait(w.Context()))
	})
}

func TestAWriteThatKeepsFailingBacksOff(t *testing.T) {
	failures := map[string]error{
		"a missing right": errForbidden,
		"a policy":        errPolicy,
		"invalid":         errInvalid,
		"401":             apierrors.NewUnauthorized("no"),
		"404":             apierrors.NewNotFound(schema.GroupResource{}, ""),
		"409":             apierrors.NewConflict(schema.GroupResource{}, "", errBroken),
		"429":             apierrors.NewTooManyRequests("no", 0),
		"500":             apierrors.NewInternalError(errBroken),
	}
	// Bad news is tried every 3 s, and anything else every 30 s.
	changes := map[string]struct {
		to            *resourceslice.DriverResources
		mostPerMinute int
	}{
		"a new device":     {fixture.Only("p", sketch("a b | c d")), 20},
		"a new slice":      {fixture.Only("p", sketch("a b | c | d")), 20},
		"a moved device":   {fixture.Only("p", sketch("a | b c")), 20},
		"a new pool":       {set(map[string]resourceslice.Pool{"p": sketch("a b | c"), "q": sketch("d | e")}), 20},
		"a removed device": {fixture.Only("p", sketch("a | c")), 200},
		"a removed slice":  {fixture.Only("p", sketch("a b")), 200},
		"a replaced slice": {fixture.Only("p", sketch("a | c | d")), 200},
		"a removed pool":   {set(nil), 200},
	}
	for failure, err := range failures {
		verbs := []string{"create", "update", "delete"}
		if failure != "a missing right" { // An authorizer is not told what is a dry run.
			verbs = append(verbs, "real create", "real update")
		}
		for change, test := range changes {
			for _, verb := range verbs {
				simulate(t, func(w *world) {
					c := w.publish(sketch("a b | c"))
					w.Admit(func(r memserver.Request) error {
						if verb == r.Verb || verb == "real "+r.Verb && !r.DryRun {
							return err
						}
						return nil
					})
					c.Update(test.to)
					w.pass(2 * time.Minute)
					w.TakeRequests()
					w.pass(time.Minute)
					assert.LessOrEqual(w, len(w.TakeRequests()), test.mostPerMinute, "%s, and %s for each %s", change, failure, verb)
				})
			}
		}
	}
}
