package resourceslice_test

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	resourceapi "k8s.io/api/resource/v1"

	"github.com/slicekeeper/slicekeeper/internal/testcluster/fixture"
	"github.com/slicekeeper/slicekeeper/internal/testcluster/memserver"
	"github.com/slicekeeper/slicekeeper/resourceslice"
)

func (w *world) takeDryRuns() []memserver.Request {
	return slices.DeleteFunc(w.TakeRequests(), func(r memserver.Request) bool { return !r.DryRun })
}

func TestANewOrWipedPoolNeedsNoDryRun(t *testing.T) {
	for name, submit := range map[string]func(*resourceslice.Controller) error{
		"plain":      func(c *resourceslice.Controller) error { return c.UpdatePool("p", fixture.SharedPool(16, 2)) },
		"partitions": func(c *resourceslice.Controller) error { return c.UpdatePool("p", sketch("a:S|b:S|S")) },
		"inventory": func(c *resourceslice.Controller) error {
			devices, sets := fixture.GPUs(8)
			return c.UpdateInventory("p", resourceslice.Inventory{Devices: devices, SharedCounters: sets, AllNodes: true})
		},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(w *world) {
				c := w.start(resourceslice.Options{})
				w.TakeRequests()
				require.NoError(w, submit(c))
				require.NoError(w, c.Wait(w.Context()))
				assert.Len(w, w.TakeRequests(), len(w.Slices()))

				w.wipe()
				w.pass(time.Second)
				require.NoError(w, c.Ready(nil))
				assert.Empty(w, w.takeDryRuns())
			})
		})
	}
}

func TestOneDryRunTellsAllPoolsAboutAFeatureGate(t *testing.T) {
	simulate(t, func(w *world) {
		w.Admit(func(memserver.Request) error { time.Sleep(time.Millisecond); return nil })
		pools := map[string]resourceslice.Pool{}
		for i := range 100 {
			pools[fmt.Sprint("p", i)] = sketch("a!")
		}
		require.NoError(w, w.start(resourceslice.Options{Resources: set(pools)}).Wait(w.Context()))
		assert.Len(w, w.takeDryRuns(), 1)
	})
}

func TestPoolsAskAboutAFeatureGateOnceMoreAfterTheWatchBreaks(t *testing.T) {
	simulate(t, func(w *world) {
		c := w.start(resourceslice.Options{})
		w.pass(time.Minute)
		w.Admit(func(r memserver.Request) error {
			if r.Slice != nil {
				time.Sleep(10 * time.Millisecond)
			}
			return nil
		})
		for i := range 30 {
			require.NoError(w, c.UpdatePool(fmt.Sprint("p", i), sketch("a!")))
		}
		w.pass(time.Millisecond)
		w.BreakWatches()
		require.NoError(w, c.Wait(w.Context()))
		assert.Len(w, w.takeDryRuns(), 2)
	})
}

func TestGrowthTriesOnlyTheNewSlice(t *testing.T) {
	simulate(t, func(w *world) {
		c := w.start(resourceslice.Options{KubeClient: w.Client(5, 10), Resources: fixture.Only("p", fixture.SharedPool(32, 1))})
		w.pass(time.Minute)
		w.TakeRequests()
		started := time.Now()
		require.NoError(w, c.UpdatePool("p", fixture.SharedPool(33, 1)))
		require.NoError(w, c.Wait(w.Context()))
		assert.Len(w, w.takeDryRuns(), 1)
		assert.InDelta(w, (1+33-10)*200*time.Millisecond, time.Since(started), float64(time.Millisecond))
	})
}

func TestAPoolGoesBackAGenerationIfAnUnchangedSliceIsRefused(t *testing.T) {
	simulate(t, func(w *world) {
		c := w.publish(sketch("a|b|c"))
		w.refuseDevice("b")
		require.NoError(w, c.UpdatePool("p", sketch("a|b|c|d")))
		require.ErrorAs(w, c.Wait(w.Context()), new(*resourceslice.RefusedError))
		assert.Equal(w, []string{"a", "b", "c"}, w.names("p"))
		assert.Equal(w, 3, c.Status().Pools["p"].DevicesPublished)

		before := w.Slices()
		w.pass(time.Hour)
		assert.Equal(w, before, w.Slices(), "further tries start with the refused slice")
		w.Admit(nil)
		w.pass(5 * time.Minute)
		assert.NoError(w, c.Ready(nil))
	})
}

func TestAnInventoryGrowsAndShrinksInPlaceWithinItsReserve(t *testing.T) {
	simulate(t, func(w *world) {
		c := w.start(resourceslice.Options{})
		for _, step := range []struct{ devices, writes int }{{64, 4}, {65, 1}, {256, 3}, {190, 2}, {0, 3}, {10, 1}} {
			require.NoError(w, c.UpdateInventory("p", resourceslice.Inventory{Devices: fixture.Devices("d", step.devices), AllNodes: true, Reserve: 256}))
			require.NoError(w, c.Wait(w.Context()))
			assert.Len(w, w.takeWrites(), step.writes, "%d devices", step.devices)
			assert.Equal(w, fixture.Names(fixture.Devices("d", step.devices)), w.names("p"))
			assert.EqualValues(w, 1, c.Status().Pools["p"].Generation)
		}
		assert.ErrorContains(w, c.UpdateInventory("p", resourceslice.Inventory{AllNodes: true, Reserve: -1}), "reserve")
	})
}

// countingRules withholds the device "d-7", and counts its decisions.
type countingRules struct{ decisions *atomic.Int64 }

func (r countingRules) Run(ctx context.Context, update func(resourceslice.FilterFunc, error)) {
	update(func(_ context.Context, _ string, device *resourceapi.Device) (string, error) {
		r.decisions.Add(1)
		return map[string]string{"d-7": "a rule"}[device.Name], nil
	}, nil)
	<-ctx.Done()
}

func TestOneChangedDeviceCostsOneDecisionAndOneRequest(t *testing.T) {
	simulate(t, func(w *world) {
		rules, inventory := countingRules{new(atomic.Int64)}, resourceslice.Inventory{Devices: fixture.Devices("d", 300), AllNodes: true}
		c := w.start(resourceslice.Options{Filter: rules})
		require.NoError(w, c.UpdateInventory("p", inventory))
		require.NoError(w, c.Wait(w.Context()))
		for i, change := range []func() error{
			func() error { return c.SetDeviceTaint("p", "d-100", fixture.Unhealthy) },
			func() error {
				fixture.SetString(&inventory.Devices[200], "model", "other")
				return c.UpdateInventory("p", inventory)
			},
			func() error { return c.SetDeviceTaint("p", "d-200", fixture.Unhealthy) },
			func() error { return c.ClearDeviceTaint("p", "d-100", fixture.Unhealthy.Key) },
		} {
			w.TakeRequests()
			rules.decisions.Store(0)
			require.NoError(w, change())
			require.NoError(w, c.Wait(w.Context()))
			assert.Len(w, w.TakeRequests(), 1, "change %d", i)
			assert.EqualValues(w, 1, rules.decisions.Load(), "change %d", i)
		}
		assert.Len(w, w.offered("p"), 298)
		assert.Equal(w, "other", *w.devices("p")[199].Attributes["model"].StringValue)

		fixture.SetString(&inventory.Devices[3], "model", fmt.Sprintf("%065d", 0))
		assert.ErrorContains(w, c.UpdateInventory("p", inventory), `device "d-3"`, "a changed device is still checked")
	})
}
