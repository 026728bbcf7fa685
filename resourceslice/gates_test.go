package resourceslice_test

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	resourceapi "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/slicekeeper/slicekeeper/internal/pool/body"
	"github.com/slicekeeper/slicekeeper/internal/pool/feature"
	"github.com/slicekeeper/slicekeeper/internal/testcluster/fixture"
	"github.com/slicekeeper/slicekeeper/internal/testcluster/memserver"
	"github.com/slicekeeper/slicekeeper/resourceslice"
	"github.com/slicekeeper/slicekeeper/slicetest"
)

func startOn(t *testing.T, cluster *slicetest.Cluster, resources *resourceslice.DriverResources) *resourceslice.Controller {
	c, err := resourceslice.StartController(t.Context(), resourceslice.Options{
		DriverName: driver, KubeClient: cluster.Client(), ErrorHandler: func(context.Context, error, string) {}, Resources: resources,
	})
	require.NoError(t, err)
	t.Cleanup(c.Stop)
	return c
}

func taintedPools(count int) map[string]resourceslice.Pool {
	pools := map[string]resourceslice.Pool{}
	for i := range count {
		pools[fmt.Sprint("p", i)] = sketch("a! b")
	}
	return pools
}

func TestSickDevicesStayOffOfferWhenTaintsAreTurnedOff(t *testing.T) {
	for name, restarts := range map[string]bool{"under a running driver": false, "while the driver is down": true} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				cluster := slicetest.New(t, slicetest.Options{Version: "1.36"})
				pools := set(map[string]resourceslice.Pool{"p": sketch("S|whole:SS a|left:S! right:S"), "q": sketch("b! c")})
				c := startOn(t, cluster, pools)
				cluster.Node().WaitForOffer("whole", "a", "right", "c")
				time.Sleep(time.Hour)

				if restarts {
					c.Stop()
				}
				cluster.Upgrade("1.36", map[string]bool{"DRADeviceTaints": false})
				if restarts {
					c = startOn(t, cluster, pools)
				}
				time.Sleep(5 * time.Second)
				for range 2 {
					assert.ElementsMatch(t, []string{"p/a", "q/c"}, cluster.Node().Offered())
					assert.ErrorContains(t, c.Ready(nil), "DRADeviceTaints, which is off")
					time.Sleep(time.Hour)
				}

				cluster.Upgrade("1.36", nil)
				cluster.Node().WaitForOffer("whole", "a", "right", "c")
			})
		})
	}
}

func TestStoredTaintsCostOneDryRunForEachConnection(t *testing.T) {
	simulate(t, func(w *world) {
		pools := taintedPools(20)
		w.start(resourceslice.Options{Resources: set(pools)}).Stop()
		w.TakeRequests()

		c := w.start(resourceslice.Options{Resources: set(pools)})
		assert.Len(w, w.takeDryRuns(), 1, "a restart")

		w.pass(time.Hour)
		require.NoError(w, c.SetDeviceTaint("p0", "b", fixture.Unhealthy))
		w.pass(time.Hour)
		assert.Empty(w, w.takeDryRuns(), "the same connection")

		w.BreakWatches()
		w.pass(time.Hour)
		assert.Len(w, w.takeDryRuns(), 1, "the next one")
		assert.Equal(w, resourceslice.Stats{NumUpdates: 1}, c.GetStats())
	})
}

func TestOnlyFieldsThatTheSchedulerWouldNotSkipAreAskedAbout(t *testing.T) {
	for name, test := range map[string]struct {
		change func(*resourceapi.Device)
		// gate is empty if the device needs no question.
		gate string
	}{
		"a list": {func(d *resourceapi.Device) {
			d.Attributes["peers"] = resourceapi.DeviceAttribute{IntValues: []int64{1, 2}}
		}, "DRAListTypeAttributes"},
		"bound to its node": {func(d *resourceapi.Device) { d.BindsToNode = new(true) }, "DRADeviceBindingConditions"},
		"with binding conditions": {change: func(d *resourceapi.Device) {
			d.BindsToNode, d.BindingConditions, d.BindingFailureConditions = new(true), []string{"Attached"}, []string{"Failed"}
		}},
		"a taint without effect": {change: func(d *resourceapi.Device) {
			d.Taints = []resourceapi.DeviceTaint{{Key: "warm", Effect: resourceapi.DeviceTaintEffectNone}}
		}},
	} {
		pool := sketch("a b")
		test.change(&pool.Slices[0].Devices[0])
		t.Run(name, func(t *testing.T) {
			if test.gate == "" {
				simulate(t, func(w *world) {
					w.publish(pool)
					w.BreakWatches()
					w.pass(time.Hour)
					assert.Empty(w, w.takeDryRuns())
				})
				return
			}
			synctest.Test(t, func(t *testing.T) {
				cluster := slicetest.New(t, slicetest.Options{Version: "1.36", FeatureGates: map[string]bool{test.gate: true}})
				c := startOn(t, cluster, nil)
				require.NoError(t, c.UpdateInventory("p", resourceslice.Inventory{Devices: pool.Slices[0].Devices, AllNodes: true}))
				require.NoError(t, c.Wait(t.Context()))

				cluster.Upgrade("1.36", map[string]bool{test.gate: false})
				time.Sleep(5 * time.Second)
				assert.ErrorContains(t, c.Ready(nil), test.gate+", which is off")
				for _, device := range cluster.Slices()[0].Spec.Devices {
					assert.Nil(t, device.BindsToNode)
					assert.NotContains(t, device.Attributes, resourceapi.QualifiedName("peers"))
				}
			})
		})
	}
}

// taintsOff drops the taints of a slice that had none, as a server without the gate does.
type taintsOff struct{}

func (taintsOff) Admit(slice, old *resourceapi.ResourceSlice) error {
	if old == nil || !body.Encode(old.Spec).Features().Has(feature.Taints) {
		for i := range slice.Spec.Devices {
			slice.Spec.Devices[i].Taints = nil
		}
	}
	return nil
}

func (taintsOff) Selector(_, _ string) (func(*resourceapi.ResourceSlice) bool, error) {
	return func(*resourceapi.ResourceSlice) bool { return true }, nil
}

func TestASickDeviceDoesNotArriveOnTheStrengthOfStoredTaints(t *testing.T) {
	mild := sketch("a! b")
	mild.Slices[0].Devices[0].Taints[0].Effect = resourceapi.DeviceTaintEffectNone
	for name, change := range map[string][2]resourceslice.Pool{
		"alone":                 {sketch("a! b"), sketch("a! b sick!")},
		"with bad news":         {sketch("a! b c"), sketch("a! b sick!")},
		"beside a milder taint": {mild, sketch("a b sick!")},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(w *world) {
				w.publish(change[0]).Stop()
				w.SetRules(taintsOff{})
				w.Observe(func(_ watch.EventType, slice *resourceapi.ResourceSlice) {
					assert.NotContains(w, fixture.Names(slice.Spec.Devices), "sick")
				})
				c := w.start(resourceslice.Options{Resources: fixture.Only("p", change[1])})
				assert.ErrorContains(w, c.Ready(nil), "DRADeviceTaints, which is off")
			})
		})
	}
}

func TestPoolsGoOnWhileTheServerWillNotSayWhetherTaintsAreOn(t *testing.T) {
	for name, answer := range map[string]func(memserver.Request) error{
		"invalid":   func(memserver.Request) error { return errInvalid },
		"forbidden": func(memserver.Request) error { return errForbidden },
		"broken":    func(memserver.Request) error { return apierrors.NewInternalError(errBroken) },
		"busy":      func(memserver.Request) error { return apierrors.NewTooManyRequests("busy", 20) },
		"silent":    func(r memserver.Request) error { <-r.Cancelled(); return errBroken },
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(w *world) {
				pools := taintedPools(20)
				w.start(resourceslice.Options{Resources: set(pools)}).Stop()
				w.SetRules(taintsOff{})
				w.Admit(func(r memserver.Request) error {
					if r.DryRun {
						return answer(r)
					}
					return nil
				})

				c := w.start(resourceslice.Options{Resources: set(pools)})
				w.pass(11 * time.Second)
				require.NoError(w, c.Ready(nil))
				require.NoError(w, c.UpdatePool("p0", sketch("a!")))
				w.pass(4 * time.Second)
				assert.Equal(w, []string{"a"}, w.names("p0"))

				w.pass(time.Hour)
				w.TakeRequests()
				w.pass(time.Hour)
				// A question whose content may be at fault is followed by a canary.
				questions := slices.DeleteFunc(w.takeDryRuns(), func(r memserver.Request) bool { return r.Slice.Spec.Pool.Name == "slicekeeper-probe" })
				assert.InDelta(w, 6, len(questions), 1, "one pool asks for all, every 10 minutes")
				require.Len(w, w.errors(), 1)
				assert.ErrorContains(w, w.errors()[0], "whether feature gates are still on")

				w.Admit(nil)
				w.pass(12 * time.Minute)
				assert.Equal(w, []string{"b"}, w.names("p19"))
			})
		})
	}
}

func TestAGateThatGoesWhileTheFirstTaintIsWrittenIsNoticed(t *testing.T) {
	simulate(t, func(w *world) {
		c := w.publish(sketch("a b"))
		w.Admit(func(r memserver.Request) error {
			if r.IsWrite() {
				w.Admit(nil)
				w.BreakWatches()
				time.Sleep(2 * time.Second)
			}
			return nil
		})
		require.NoError(w, c.SetDeviceTaint("p", "a", fixture.Unhealthy))
		w.pass(time.Minute)
		assert.Len(w, w.takeDryRuns(), 1)
	})
}

func TestACardIsNotOfferedOverAHalfInUseOnceCountersAreTurnedOff(t *testing.T) {
	for name, test := range map[string]struct {
		version string
		newPool bool
	}{
		"unnoticed":             {version: "1.36"},
		"noticed by a new pool": {version: "1.36", newPool: true},
		"without taints":        {version: "1.34"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				gate := func(on bool) map[string]bool { return map[string]bool{"DRAPartitionableDevices": on} }
				cluster := slicetest.New(t, slicetest.Options{Version: test.version, FeatureGates: gate(true)})
				c := startOn(t, cluster, nil)
				submit := func(pool, words string) {
					spec := fixture.Sketch(words)
					require.NoError(t, c.UpdateInventory(pool, resourceslice.Inventory{Devices: spec.Devices, SharedCounters: spec.SharedCounters, AllNodes: true}))
					time.Sleep(time.Hour)
				}
				const card = "S whole:SS left:S right:S sick!"
				submit("p", card)
				cluster.Node().Use("left")

				cluster.Upgrade(test.version, gate(false))
				time.Sleep(time.Minute)
				if test.newPool {
					spec := fixture.Sketch("T other:T")
					require.NoError(t, c.UpdateInventory("q", resourceslice.Inventory{Devices: spec.Devices, SharedCounters: spec.SharedCounters, AllNodes: true}))
					time.Sleep(time.Minute)
				}
				for _, words := range []string{card + " new", card, "S whole:SS left:S right:S", card} {
					submit("p", words)
					assert.NotContains(t, cluster.Node().Offered(), "p/whole")
					c.Stop()
					c = startOn(t, cluster, nil)
				}

				cluster.Upgrade(test.version, gate(true))
				submit("p", card)
				assert.True(t, cluster.Node().CanAllocate("right"))
				assert.False(t, cluster.Node().CanAllocate("whole"))
				for _, slice := range cluster.Slices() {
					assert.Empty(t, slice.Annotations)
				}
			})
		})
	}
}

func TestAnInvalidPartitionDoesNotPassItsNeighboursShareOn(t *testing.T) {
	simulate(t, func(w *world) {
		w.become("1.35", nil)
		spec := fixture.Sketch("S T span:S:TT half:S other:T")
		inventory := resourceslice.Inventory{Devices: spec.Devices, SharedCounters: spec.SharedCounters, AllNodes: true, SkipInvalid: true}
		c := w.start(resourceslice.Options{})
		require.NoError(w, c.UpdateInventory("p", inventory))
		w.pass(time.Minute)
		require.Equal(w, []string{"span", "half"}, w.offered("p"))
		c.Stop()
		w.wipe()

		inventory.Devices[1].Attributes = hugeDevices["attribute"].Attributes
		_ = w.start(resourceslice.Options{}).UpdateInventory("p", inventory)
		w.pass(time.Minute)
		assert.NotContains(w, w.offered("p"), "other", "a pod may have span")
	})
}

func TestATaintDoesNotWaitForTheQuestionAboutItsGate(t *testing.T) {
	simulate(t, func(w *world) {
		pool := sketch("a! b")
		pool.Slices[0].Devices[0].Taints[0].Effect = resourceapi.DeviceTaintEffectNone
		w.publish(pool).Stop()
		c := w.publish(pool)

		require.NoError(w, c.SetDeviceTaint("p", "b", fixture.Unhealthy))
		synctest.Wait()
		requests := w.TakeRequests()
		require.Len(w, requests, 2)
		assert.Equal(w, []bool{false, true}, []bool{requests[0].DryRun, requests[1].DryRun})
	})
}

func TestASlowServerCanSayThatTaintsAreOff(t *testing.T) {
	simulate(t, func(w *world) {
		w.publish(sketch("a! b"))
		w.SetRules(taintsOff{})
		w.Admit(func(r memserver.Request) error {
			select {
			case <-time.After(5 * time.Second):
				return nil
			case <-r.Cancelled():
				return errBroken
			}
		})
		w.BreakWatches()
		w.pass(time.Minute)
		assert.Equal(w, []string{"b"}, w.names("p"))
	})
}

func TestAnUpgradeOfTaintedPartitionsIsNoError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gates := map[string]bool{"DRADeviceTaints": true, "DRAPartitionableDevices": true}
		cluster := slicetest.New(t, slicetest.Options{Version: "1.34", FeatureGates: gates})
		c, err := resourceslice.StartController(t.Context(), resourceslice.Options{
			DriverName: driver, KubeClient: cluster.Client(), ErrorHandler: func(_ context.Context, err error, _ string) { assert.NoError(t, err) },
		})
		require.NoError(t, err)
		defer c.Stop()
		spec := fixture.Sketch("S left:S! right:S")
		require.NoError(t, c.UpdateInventory("p", resourceslice.Inventory{Devices: spec.Devices, SharedCounters: spec.SharedCounters, AllNodes: true}))
		cluster.Node().WaitForOffer("right")

		cluster.Upgrade("1.35", gates)
		time.Sleep(time.Hour)
		assert.Len(t, cluster.Slices(), 2)
	})
}
