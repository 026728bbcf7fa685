package resourceslice_test

import (
	"errors"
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
	"k8s.io/apimachinery/pkg/watch"

	"github.com/slicekeeper/slicekeeper/internal/testcluster/fixture"
	"github.com/slicekeeper/slicekeeper/internal/testcluster/memserver"
	"github.com/slicekeeper/slicekeeper/resourceslice"
)

// errPolicy is how a ValidatingAdmissionPolicy refuses. It names no field.
var errPolicy = apierrors.NewForbidden(schema.GroupResource{}, "", errors.New("a policy denied request"))

// failSlicesWith fails the writes and dry runs of slices that have a device.
func (w *world) failSlicesWith(device string, err error) {
	w.Admit(func(r memserver.Request) error {
		if r.Slice != nil && slices.Contains(fixture.Names(r.Slice.Spec.Devices), device) {
			return err
		}
		return nil
	})
}

// alterDevices changes each device that is sent, and fails dry runs with an error unless that is nil.
func (w *world) alterDevices(alter func(*resourceapi.Device), dryRunErr error) {
	w.Admit(func(r memserver.Request) error {
		if r.DryRun && dryRunErr != nil {
			return dryRunErr
		}
		for i := 0; r.Slice != nil && i < len(r.Slice.Spec.Devices); i++ {
			alter(&r.Slice.Spec.Devices[i])
		}
		return nil
	})
}

func (w *world) refuseDryRuns(err error) { w.alterDevices(func(*resourceapi.Device) {}, err) }

func TestBadNewsThatCannotBeStoredCostsNoOtherDevice(t *testing.T) {
	const pool = "S T|whole:SS left:S other:T plain|right:S b"
	for cause, err := range map[string]error{"a policy": errPolicy, "a webhook that is down": apierrors.NewInternalError(errBroken)} {
		for _, version := range []string{"1.35", "1.37"} { // Without and with taints.
			for _, sick := range []string{"left", "plain"} {
				t.Run(fmt.Sprint(cause, ", ", version, ", ", sick), func(t *testing.T) {
					simulate(t, func(w *world) {
						w.become(version, map[string]bool{"DRAPartitionableDevices": true})
						c := w.publish(sketch(pool))
						before := w.offered("p")
						w.failSlicesWith("other", err)
						require.NoError(w, c.SetDeviceTaint("p", sick, fixture.Unhealthy))
						for range 100 {
							w.pass(7 * time.Second)
							require.Equal(w, before, w.offered("p"))
							require.Regexp(w, sick+".* could not be taken off offer", c.Status().Pools["p"].Err)
						}
						assert.Contains(w, fmt.Sprint(w.errors()), "could not be taken off offer")

						w.Admit(nil)
						w.pass(4 * time.Second)
						assert.NotContains(w, w.offered("p"), sick)
						assert.Subset(w, w.offered("p"), []string{"other", "b"})
					})
				})
			}
		}
	}
}

func TestAnInvalidPoolNamesTheDevicesThatAreStillOffered(t *testing.T) {
	simulate(t, func(w *world) {
		c := w.publish(sketch("a b"))
		w.failSlicesWith("b", errPolicy)
		require.Error(w, c.UpdatePool("p", sketch("a! b b")))
		w.pass(time.Minute)
		assert.ErrorAs(w, c.Status().Pools["p"].Err, new(*resourceslice.InvalidError))
		assert.ErrorAs(w, c.Status().Pools["p"].Err, new(*resourceslice.StillOfferedError))
	})
}

var errWebhook = apierrors.NewInternalError(errors.New(`failed calling webhook "example.com": connection refused`))

func TestAWebhookThatIsDownForOneSliceKeepsNoOtherFromComingBack(t *testing.T) {
	simulate(t, func(w *world) {
		c := w.publish(sketch("a b|c"))
		w.failSlicesWith("b", errWebhook)
		require.NoError(w, c.SetDeviceTaint("p", "a", fixture.Unhealthy))
		w.pass(time.Minute)
		w.delete(1)
		w.pass(10 * time.Minute)
		assert.Equal(w, []string{"a", "b", "c"}, w.offered("p"))
	})
}

// breakAdmissionAtNextWrite lets dry runs and one write pass, and then fails the slices that have a device.
func (w *world) breakAdmissionAtNextWrite(device string, err error) {
	w.Admit(func(r memserver.Request) error {
		if r.IsWrite() {
			w.failSlicesWith(device, err)
		}
		return nil
	})
}

func TestAGenerationThatCanNeitherBeFinishedNorUndoneKeepsWhatIsStored(t *testing.T) {
	for cause, err := range map[string]error{"a policy": errPolicy, "a webhook that is down": errWebhook} {
		t.Run(cause, func(t *testing.T) {
			simulate(t, func(w *world) {
				c := w.publish(sketch("a b c"))
				w.breakAdmissionAtNextWrite("b", err)
				require.NoError(w, c.UpdatePool("p", sketch("a|b|c")))
				w.pass(10 * time.Minute)
				assert.Subset(w, w.offered("p"), []string{"a"})
				for _, slice := range w.Slices() {
					assert.EqualValues(w, len(w.Slices()), slice.Spec.Pool.ResourceSliceCount)
				}
			})
		})
	}
}

func TestALostDeleteInAGenerationThatIsUndoneIsNoRemovalOfThePool(t *testing.T) {
	simulate(t, func(w *world) {
		c, answered := w.publish(sketch("a|b")), false
		w.Admit(func(r memserver.Request) error {
			switch {
			case r.DryRun:
				return errPolicy
			case r.Verb == "delete" && !answered:
				answered = true
				return apierrors.NewTimeoutError("no answer", 0)
			case r.Slice != nil && slices.Contains(fixture.Names(r.Slice.Spec.Devices), "a"):
				return errPolicy
			}
			return nil
		})
		require.NoError(w, c.UpdatePool("p", sketch("a|b|c")))
		w.pass(time.Minute)
		require.True(w, answered)
		assert.Equal(w, []string{"a", "b"}, w.offered("p"))
	})
}

func TestBadNewsThatIsRefusedExcusesNoPlanFromItsDryRuns(t *testing.T) {
	simulate(t, func(w *world) {
		c := w.publish(sketch("a b gone"))
		w.failSlicesWith("b", errPolicy)
		require.NoError(w, c.UpdatePool("p", sketch("c|a|b")))
		w.pass(time.Minute)
		assert.Equal(w, []string{"a", "b", "gone"}, w.offered("p"))
	})
}

func TestADryRunThatHangsDoesNotHoldUpBadNewsThatWasRefused(t *testing.T) {
	simulate(t, func(w *world) {
		c := w.publish(sketch("a b"))
		lifted := time.Now().Add(time.Second)
		w.Admit(func(r memserver.Request) error {
			switch {
			case r.DryRun:
				<-r.Cancelled()
				return errBroken
			case r.IsWrite() && time.Now().Before(lifted):
				return errInvalid
			}
			return nil
		})
		require.NoError(w, c.UpdatePool("p", sketch("a c | d")))
		w.pass(5 * time.Second)
		assert.NotContains(w, w.offered("p"), "b")
	})
}

func TestAPoolThatWasTakenBackIsNotBegunAgainBeforeItsPauseEnds(t *testing.T) {
	simulate(t, func(w *world) {
		w.become("1.35", map[string]bool{"DRADeviceTaints": true})
		w.failSlicesWith("b", errWebhook)
		w.start(resourceslice.Options{Resources: sketches("p", "S|left:S b|whole:SS*")})
		w.pass(2 * time.Minute)
		w.takeWrites()
		w.pass(time.Minute)
		assert.Less(w, len(w.takeWrites()), 100)
	})
}

func TestAQuestionThatAdmissionSpoilsIsNotAskedForEver(t *testing.T) {
	pool := sketchInOneGroup(t, "S|left:S|a")
	simulate(t, func(w *world) {
		w.become("1.37", map[string]bool{"DRADeviceCompatibilityGroups": true})
		w.publish(pool).Stop()
		w.alterDevices(func(d *resourceapi.Device) {
			if d.Name == "left" {
				d.ConsumesCounters = nil
			}
		}, nil)
		pool.Slices[2] = sketch("a b").Slices[0]
		w.start(resourceslice.Options{Resources: set(map[string]resourceslice.Pool{"p": pool})})
		w.pass(time.Minute)
		assert.Equal(w, []string{"left", "a", "b"}, w.offered("p"))
	})
}

func TestALostDryRunDoesNotClearTheSliceThatKeepsFailing(t *testing.T) {
	simulate(t, func(w *world) {
		c, written := w.publish(sketch("a b c")), false
		w.Admit(func(r memserver.Request) error {
			written = written || r.IsWrite()
			if r.Slice != nil && (slices.Contains(fixture.Names(r.Slice.Spec.Devices), "c") || r.DryRun && written) {
				return errWebhook
			}
			return nil
		})
		require.NoError(w, c.UpdatePool("p", sketch("a|b|c")))
		w.pass(10 * time.Minute)
		assert.Equal(w, []string{"a", "b", "c"}, w.offered("p"))
	})
}

func TestCounterSetsWithoutPartitionsShowThatTheirGateIsOff(t *testing.T) {
	simulate(t, func(w *world) {
		w.become("1.34", map[string]bool{"DRAPartitionableDevices": true})
		w.publish(sketch("S a"))
		w.become("1.34", nil)
		w.pass(time.Minute)
		assert.Empty(w, w.Slices()[0].Spec.SharedCounters, "the scheduler skips a slice that has them")
	})
}

func TestASliceWhoseTaintsAreRefusedIsMadeAgainWithItsHealthyDevices(t *testing.T) {
	simulate(t, func(w *world) {
		w.publish(sketch("a|b sick!"))
		w.failSlicesWith("sick", errPolicy)
		w.delete(1)
		w.pass(time.Minute)
		assert.Equal(w, []string{"a", "b"}, w.offered("p"))
	})
}

func TestAFenceThatKeepsFailingIsGivenUp(t *testing.T) {
	simulate(t, func(w *world) {
		c := w.publish(sketch("a|b"))
		w.loseNextWrite()
		require.NoError(w, c.UpdatePool("p", sketch("a|b+")))
		synctest.Wait()
		w.failSlicesWith("b", errWebhook)
		require.NoError(w, c.UpdatePool("p", sketch("a c|b")))
		w.pass(10 * time.Minute)
		assert.Equal(w, []string{"a", "c", "b"}, w.offered("p"))
	})
}

func TestANewPoolThatIsRefusedIsTriedEverMoreRarely(t *testing.T) {
	simulate(t, func(w *world) {
		w.failSlicesWith("b", apierrors.NewInternalError(errBroken))
		c := w.start(resourceslice.Options{})
		require.NoError(w, c.UpdatePool("p", sketch("a|b")))
		w.pass(100 * time.Millisecond)
		require.NoError(w, c.SetDeviceTaint("p", "a", fixture.Unhealthy))
		w.pass(time.Hour)
		w.takeWrites()
		w.pass(10 * time.Minute)
		assert.Less(w, len(w.takeWrites()), 100)
	})
}

func TestCounterSetsThatWereMadeAgainWithoutTheirGateComeBackWithIt(t *testing.T) {
	simulate(t, func(w *world) {
		c := w.publish(sketch("S|left:S plain"))
		w.failSlicesWith("plain", errPolicy)
		require.NoError(w, c.UpdatePool("p", sketch("S|left:S plain+")))
		w.become("1.37", countersOff)
		w.delete(0)
		w.pass(time.Minute)
		require.Empty(w, w.Slices()[0].Spec.SharedCounters)
		w.become("1.37", nil)
		w.pass(time.Minute)
		assert.NotEmpty(w, w.Slices()[0].Spec.SharedCounters)
	})
}

func TestAPartitionThatIsNotStoredCostsNoOther(t *testing.T) {
	for cause, err := range map[string]error{"a policy": errPolicy, "a webhook that is down": apierrors.NewInternalError(errBroken)} {
		t.Run(cause, func(t *testing.T) {
			simulate(t, func(w *world) {
				c := w.publish(sketch("S|whole:SS left:S"))
				w.Admit(func(r memserver.Request) error {
					if r.IsWrite() && r.Slice != nil && slices.Contains(fixture.Names(r.Slice.Spec.Devices), "right") {
						return err
					}
					return nil
				})
				require.NoError(w, c.UpdatePool("p", sketch("S|whole:SS left:S|right:S")))
				require.Error(w, c.Wait(w.Context()))
				assert.Equal(w, []string{"whole", "left"}, w.offered("p"))
			})
		})
	}
}

func TestPoolsArePublishedWithoutDryRuns(t *testing.T) {
	gatesOn := map[string]bool{"DRAPartitionableDevices": true, "DRADeviceTaints": true}
	for cause, err := range map[string]error{
		"a policy":                    errPolicy,
		"a webhook with side effects": apierrors.NewBadRequest("admission webhook does not support dry run"),
		"a missing right":             errForbidden,
		"a webhook that fails":        apierrors.NewInternalError(errBroken),
	} {
		for name, server := range map[string]struct {
			version string
			gates   map[string]bool
			want    []string
		}{
			"1.34":            {"1.34", nil, []string{"whole", "healthy"}},
			"1.34 with gates": {"1.34", gatesOn, []string{"whole", "left", "healthy"}},
			"1.37":            {"1.37", nil, []string{"whole", "left", "healthy"}},
		} {
			t.Run(cause+" on "+name, func(t *testing.T) {
				simulate(t, func(w *world) {
					w.become(server.version, server.gates)
					w.refuseDryRuns(err)
					c := w.publish(sketch("a"))
					require.NoError(w, c.UpdatePool("p", sketch("a|b|c")))
					spec := fixture.Sketch("S whole:SS left:S healthy sick!")
					require.NoError(w, c.UpdateInventory("q", resourceslice.Inventory{Devices: spec.Devices, SharedCounters: spec.SharedCounters, AllNodes: true}))
					for range 3 {
						w.pass(time.Minute)
						assert.Equal(w, []string{"a", "b", "c"}, w.offered("p"))
						assert.ElementsMatch(w, server.want, w.offered("q"))
						w.pass(time.Hour)
					}
				})
			})
		}
	}
}

func TestContentThatADryRunWasRefusedForSpoilsNoPool(t *testing.T) {
	simulate(t, func(w *world) {
		c := w.publish(sketch("a|b"))
		w.failSlicesWith("c", errPolicy)
		w.Observe(func(_ watch.EventType, slice *resourceapi.ResourceSlice) { assert.Fail(w, "written", slice.Name) })
		require.NoError(w, c.UpdatePool("p", sketch("a|b|c")))
		assert.ErrorAs(w, c.Wait(w.Context()), new(*resourceslice.RefusedError))
		w.pass(time.Hour)
	})
}

func TestADryRunThatIsRefusedForOneDeviceOffersNoUnsafeOne(t *testing.T) {
	simulate(t, func(w *world) {
		w.become("1.35", nil)
		c := w.publish(sketch("a"))
		w.failSlicesWith("sick", errPolicy)
		w.Observe(func(_ watch.EventType, slice *resourceapi.ResourceSlice) {
			assert.NotContains(w, fixture.Names(slice.Spec.Devices), "ill")
		})
		require.NoError(w, c.UpdatePool("p", sketch("a sick!|b ill!")))
		w.pass(time.Hour)
		assert.Equal(w, []string{"a", "b"}, w.offered("p"))
	})
}

func TestACanaryThatFailsOnceIsSentAgain(t *testing.T) {
	for _, failure := range []error{errBroken, apierrors.NewInternalError(errBroken), apierrors.NewTooManyRequests("busy", 0)} {
		simulate(t, func(w *world) {
			w.become("1.35", nil)
			c := w.publish(sketch("a"))
			var failed atomic.Bool
			w.Admit(func(r memserver.Request) error {
				switch {
				case r.DryRun && slices.Contains(fixture.Names(r.Slice.Spec.Devices), "ill"):
					return errPolicy
				case r.DryRun && !failed.Swap(true):
					return failure
				}
				return nil
			})
			w.Observe(func(_ watch.EventType, slice *resourceapi.ResourceSlice) {
				assert.NotContains(w, fixture.Names(slice.Spec.Devices), "ill", failure)
			})
			require.NoError(w, c.UpdatePool("p", sketch("a b ill!")))
			w.pass(time.Second)
			assert.Equal(w, []string{"a", "b"}, w.offered("p"), failure)
		})
	}
}

func TestGatesThatAreFoundOffTogetherAreNotTakenForAdmission(t *testing.T) {
	simulate(t, func(w *world) {
		w.become("1.35", nil)
		c := w.publish(sketch("a"))
		require.NoError(w, c.UpdatePool("p", sketch("S|whole:SS left:S sick!")))
		w.pass(time.Minute)
		assert.ErrorContains(w, c.Status().Pools["p"].Err, "DRADeviceTaints")
		assert.NotErrorAs(w, c.Status().Pools["p"].Err, new(*resourceslice.RefusedError))
	})
}

func TestWhatAdmissionStripsFromOneDeviceCostsOnlyThatDevice(t *testing.T) {
	const pool = "S T|whole:SS left:S right:S other:TT half:T plain"
	oneKey := func(d *resourceapi.Device) {
		d.Taints = slices.DeleteFunc(d.Taints, func(t resourceapi.DeviceTaint) bool { return t.Key == fixture.Unhealthy.Key })
	}
	of := func(name string, alter func(*resourceapi.Device)) func(*resourceapi.Device) {
		return func(d *resourceapi.Device) {
			if d.Name == name {
				alter(d)
			}
		}
	}
	for name, test := range map[string]struct {
		alter func(*resourceapi.Device)
		sick  string
		want  []string
	}{
		"a taint of a partition":    {oneKey, "left", []string{"whole", "right", "other", "half", "plain"}},
		"a taint of a plain device": {oneKey, "plain", []string{"whole", "left", "right", "other", "half"}},
		"all taints of a partition": {of("left", func(d *resourceapi.Device) { d.Taints = nil }), "left", []string{"other", "half", "plain"}},
		"its counters":              {of("left", func(d *resourceapi.Device) { d.ConsumesCounters = nil }), "plain", []string{"other", "half"}},
	} {
		for dryRuns, err := range map[string]error{"with dry runs": nil, "without": errPolicy} {
			t.Run(name+", "+dryRuns, func(t *testing.T) {
				simulate(t, func(w *world) {
					c := w.start(resourceslice.Options{Resources: set(map[string]resourceslice.Pool{"p": sketch(pool), "q": sketch("nic")})})
					w.alterDevices(test.alter, err)
					require.NoError(w, c.SetDeviceTaint("p", test.sick, fixture.Unhealthy))
					assert.Equal(w, test.want, w.offered("p"))
					require.NoError(w, c.SetDeviceTaint("q", "nic", fixture.Failed))
					require.Len(w, w.devices("q"), 1, "only a published device evicts")
					assert.NotContains(w, fmt.Sprint(c.Ready(nil)), "feature gate")

					if err == nil {
						w.Observe(func(_ watch.EventType, slice *resourceapi.ResourceSlice) { assert.Fail(w, "written", slice.Name) })
					}
					w.pass(time.Hour)
					assert.Equal(w, test.want, w.offered("p"))

					w.Observe(nil)
					w.Admit(nil)
					w.pass(12 * time.Minute)
					assert.Len(w, w.offered("p"), 5)
					assert.NoError(w, c.Ready(nil))
				})
			})
		}
	}
}

func TestContentThatWasTakenLongAgoIsTriedBeforeItChangesSlice(t *testing.T) {
	simulate(t, func(w *world) {
		c := w.publish(sketch("a|b"))
		w.refuseDevice("b")
		require.NoError(w, c.UpdatePool("p", sketch("a|c|b")))
		w.pass(time.Hour)
		assert.Equal(w, []string{"a", "b"}, w.offered("p"))
	})
}

func TestANewInstanceCompletesAPoolAroundASliceThatItCannotWrite(t *testing.T) {
	for name, test := range map[string]struct {
		pool     string
		complete bool
	}{
		"plain devices":                   {"a|b|c", true},
		"not if that would free counters": {"S|b left:S|whole:SS", false},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(w *world) {
				w.publish(sketch(test.pool)).Stop()
				w.delete(2)
				w.failSlicesWith("b", errPolicy)
				require.NoError(w, w.start(resourceslice.Options{}).UpdatePool("p", sketch("b c")))
				w.pass(time.Hour)
				assert.Equal(w, test.complete, int(w.Slices()[0].Spec.Pool.ResourceSliceCount) == len(w.Slices()))
				assert.Contains(w, w.names("p"), "b")
			})
		})
	}
}

func TestARefusedDeviceDoesNotHideThatAGateWasTurnedOff(t *testing.T) {
	simulate(t, func(w *world) {
		w.publish(sketch("a sick!"))
		w.failSlicesWith("sick", errPolicy)
		w.become("1.36", map[string]bool{"DRADeviceTaints": false})
		w.pass(time.Minute)
		assert.Equal(w, []string{"a"}, w.names("p"))
	})
}
