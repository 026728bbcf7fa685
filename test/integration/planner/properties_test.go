package planner

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
	upstream "k8s.io/dynamic-resource-allocation/resourceslice"

	"github.com/slicekeeper/slicekeeper/internal/pool/plan"
	"github.com/slicekeeper/slicekeeper/internal/testcluster/fixture"
	"github.com/slicekeeper/slicekeeper/resourceslice"
)

func forSeeds(t *testing.T, count uint64, property func(t *testing.T, r *rand.Rand)) {
	for seed := range count {
		if !t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) { property(t, rand.New(rand.NewPCG(seed, 0))) }) {
			return
		}
	}
}

func published(desired resourceslice.Pool) world {
	return world{}.after(world{}.plan(desired).Steps()...)
}

// converges checks that one plan gets there, and a second is empty.
func converges(t *testing.T, w world, desired resourceslice.Pool) {
	t.Helper()
	end := w.after(w.plan(desired).Steps()...)
	require.Empty(t, end.plan(desired).Steps())
	require.Len(t, end, len(desired.Slices))
	for i, slice := range end.pool().Newest() {
		require.True(t, resourceslice.DevicesDeepEqual(desired.Slices[i].Devices, slice.Spec.Devices))
		require.Len(t, slice.Spec.SharedCounters, len(desired.Slices[i].SharedCounters))
	}
	if len(end) > 0 {
		require.NoError(t, end.pool().Usable())
	}
}

// safeCuts checks every state on the way, and returns them.
func safeCuts(t *testing.T, w world, desired resourceslice.Pool) []cut {
	t.Helper()
	p := w.plan(desired)
	cuts := w.cuts(p)
	for _, c := range cuts {
		require.NoError(t, c.pool().Consistent(), "plan %v", p.Stages)
		if len(c.world) > 0 {
			require.GreaterOrEqual(t, c.pool().Generation(), w.pool().Generation(), "an older generation came back: %v", p.Stages)
		}
	}
	return cuts
}

func TestEveryCutOfEveryPlanIsSafeAndSoIsTheNextPlan(t *testing.T) {
	forSeeds(t, 400, func(t *testing.T, r *rand.Rand) {
		first := randomPool(r)
		second := nextPool(r, first)
		for _, c := range safeCuts(t, published(first), second) {
			third := nextPool(r, second)
			converges(t, c.world, third)
			if cuts := safeCuts(t, c.world, third); len(cuts) > 0 {
				safeCuts(t, cuts[r.IntN(len(cuts))].world, nextPool(r, third))
			}
		}
	})
}

func TestAnInterruptedPlanIsFinishedWithItsRemainingWrites(t *testing.T) {
	forSeeds(t, 400, func(t *testing.T, r *rand.Rand) {
		first := randomPool(r)
		w, second := published(first), nextPool(r, first)
		whole := w.plan(second)
		for _, c := range w.cuts(whole) {
			rest := c.plan(second)
			require.Len(t, rest.Steps(), len(whole.Steps())-c.done)
			require.Equal(t, whole.Revision, rest.Revision)
		}
	})
}

func TestChangesInPlaceNeverMakeThePoolUnusable(t *testing.T) {
	for name, change := range inPlaceChanges {
		t.Run(name, func(t *testing.T) {
			forSeeds(t, 200, func(t *testing.T, r *rand.Rand) {
				pool := randomPool(r)
				w := published(pool)
				change(r, &pool)
				for _, c := range safeCuts(t, w, pool) {
					require.NoError(t, c.pool().Usable())
					require.EqualValues(t, 1, c.pool().Generation())
				}
			})
		})
	}
}

func TestDeletedSlicesAreRestoredAtTheSameGeneration(t *testing.T) {
	forSeeds(t, 100, func(t *testing.T, r *rand.Rand) {
		pool := randomPool(r)
		w := published(pool)
		for _, slice := range w.pool().Newest()[1:] {
			if r.IntN(2) == 0 {
				delete(w, slice.Name)
			}
		}
		p := w.plan(pool)
		require.Len(t, p.Steps(), len(pool.Slices)-len(w))
		require.EqualValues(t, 1, p.Revision.Generation)
	})
}

// wreck returns slices with arbitrary names, generations and counts.
func wreck(r *rand.Rand) world {
	w := world{}
	for range r.IntN(3) {
		for i, slice := range published(randomPool(r)).pool().Newest() {
			slice.Spec.Pool.Generation, slice.Spec.Pool.ResourceSliceCount = r.Int64N(3), 1+r.Int64N(4)
			slice.Name = []string{slice.Name, fmt.Sprintf("%05x-other-%d", i, r.Uint32()), fmt.Sprint("node-driver-", r.Uint32())}[r.IntN(3)]
			w[slice.Name] = slice
		}
	}
	return w
}

func TestAnyStateConverges(t *testing.T) {
	forSeeds(t, 1000, func(t *testing.T, r *rand.Rand) { converges(t, wreck(r), nextPool(r, resourceslice.Pool{})) })
}

func TestAnyStateCanBeSalvagedWithoutGainingADevice(t *testing.T) {
	forSeeds(t, 1000, func(t *testing.T, r *rand.Rand) {
		w := wreck(r)
		if len(w) == 0 {
			return
		}
		var before []string
		for _, slice := range w {
			before = append(before, fixture.Names(slice.Spec.Devices)...)
		}
		end := w.after(w.planBodies(plan.Salvage(w.observed())).Steps()...).pool()
		require.NoError(t, end.Usable())
		require.Subset(t, before, fixture.Names(end.Devices()))
	})
}

func TestWhatUpstreamLeavesBehindConvergesSafely(t *testing.T) {
	forSeeds(t, 150, func(t *testing.T, r *rand.Rand) {
		first := randomPool(r)
		second := nextPool(r, first)
		w := leftByUpstream(t, first, second, len(first.Slices)+r.IntN(4))
		for _, desired := range []resourceslice.Pool{first, second, randomPool(r)} {
			converges(t, w, desired)
			if w.pool().Consistent() == nil {
				safeCuts(t, w, desired)
			}
		}
	})
}

// leftByUpstream runs upstream's controller until it has made some writes.
func leftByUpstream(t *testing.T, first, second resourceslice.Pool, writes int) world {
	w := world{}
	synctest.Test(t, func(t *testing.T) {
		client, version := fake.NewSimpleClientset(), 0
		client.PrependReactor("*", "resourceslices", func(action clienttesting.Action) (bool, runtime.Object, error) {
			if action.GetVerb() == "list" {
				return false, nil, nil
			}
			if version++; version > writes {
				return true, nil, errors.New("crashed")
			}
			if write, ok := action.(clienttesting.CreateAction); ok {
				slice, _ := write.GetObject().(*resourceapi.ResourceSlice)
				if slice.ResourceVersion = fmt.Sprint(version); slice.Name == "" {
					slice.Name = slice.GenerateName + slice.ResourceVersion
				}
			}
			return false, nil, nil
		})
		controller, err := upstream.StartController(t.Context(), upstream.Options{
			DriverName: driver, KubeClient: client, Resources: fixture.Only("p", first), ErrorHandler: func(context.Context, error, string) {},
		})
		require.NoError(t, err)
		synctest.Wait()
		controller.Update(fixture.Only("p", second))
		synctest.Wait()
		controller.Stop()

		list, err := client.ResourceV1().ResourceSlices().List(t.Context(), metav1.ListOptions{})
		require.NoError(t, err)
		for i := range list.Items {
			w[list.Items[i].Name] = &list.Items[i]
		}
	})
	return w
}
