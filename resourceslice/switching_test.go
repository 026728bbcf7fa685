package resourceslice_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/slicekeeper/slicekeeper/internal/testcluster/fixture"
	"github.com/slicekeeper/slicekeeper/internal/testcluster/memserver"
	"github.com/slicekeeper/slicekeeper/owner"
	"github.com/slicekeeper/slicekeeper/resourceslice"
)

func TestExistingResourcesBecomeInventoriesAsTheWholeSet(t *testing.T) {
	simulate(t, func(w *world) {
		c := w.start(resourceslice.Options{Resources: fixture.Only("old", sketch("a"))})
		devices, sets := fixture.GPUs(16)
		pool := resourceslice.Pool{AllNodes: true, Slices: []resourceslice.Slice{{Devices: devices[:200], SharedCounters: sets}, {Devices: devices[200:]}}}
		require.NoError(w, c.PublishInventories(w.Context(), *set(map[string]resourceslice.Pool{"p": pool, "none": {AllNodes: true}})))
		require.NoError(w, c.Wait(w.Context()))
		assert.Equal(w, fixture.Names(devices), w.names("p"))
		assert.Len(w, w.Slices(), 2+7)

		pool.Slices[1].PerDeviceNodeSelection = new(true)
		assert.ErrorContains(w, c.PublishInventories(w.Context(), *fixture.Only("p", pool)), "slices[1]: Invalid value: differs from another slice")
		assert.Len(w, w.offered("p"), len(devices))
	})
}

// storeWithoutIndex stores a pool as upstream did before v0.36, with the names in reverse order.
func (w *world) storeWithoutIndex(pool resourceslice.Pool) {
	for i, content := range pool.Slices {
		slice := &resourceapi.ResourceSlice{Spec: resourceapi.ResourceSliceSpec{
			Driver: driver, AllNodes: new(true), Pool: resourceapi.ResourcePool{Name: "p", Generation: 1, ResourceSliceCount: int64(len(pool.Slices))},
			Devices: content.Devices, SharedCounters: content.SharedCounters,
		}}
		slice.Name = fmt.Sprint("node-", driver, "-", 9-i)
		_, err := w.Apply(memserver.Request{Verb: "create", Name: slice.Name, Slice: slice})
		require.NoError(w, err)
	}
}

func TestNamesWithoutAnIndexAreKept(t *testing.T) {
	for name, test := range map[string]struct {
		stored, wanted string
		want           resourceslice.Stats
	}{
		"one slice":             {"a b", "a b", resourceslice.Stats{}},
		"one that changes":      {"a b", "a c", resourceslice.Stats{NumUpdates: 1}},
		"one with devices":      {"S|T|a:S b:T", "S|T|a:S b:T", resourceslice.Stats{}},
		"which changes":         {"S|a:S", "S|a:S+ b", resourceslice.Stats{NumUpdates: 1}},
		"in the driver's order": {"b|a", "a|b", resourceslice.Stats{}},
		"in another order":      {"a|b", "a|b", resourceslice.Stats{NumUpdates: 2}},
		"another number":        {"a", "a|b", resourceslice.Stats{NumCreates: 2, NumDeletes: 1}},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(w *world) {
				w.storeWithoutIndex(sketch(test.stored))
				c := w.publish(sketch(test.wanted))
				assert.Equal(w, test.want, c.GetStats())
				assert.Equal(w, fixture.Names(fixture.Sketch(strings.ReplaceAll(test.wanted, "|", " ")).Devices), w.names("p"))
			})
		})
	}
}

func TestAnUnorderedInventoryKeepsAnyNames(t *testing.T) {
	simulate(t, func(w *world) {
		w.storeWithoutIndex(sketch("a|b|c"))
		c := w.start(resourceslice.Options{})
		require.NoError(w, c.UpdateInventory("p", resourceslice.Inventory{Devices: fixture.Sketch("a b c").Devices, AllNodes: true, Unordered: true}))
		require.NoError(w, c.Wait(w.Context()))
		require.NoError(w, c.SetDeviceTaint("p", "b", fixture.Unhealthy))
		require.NoError(w, c.Wait(w.Context()))
		assert.Equal(w, resourceslice.Stats{NumUpdates: 1}, c.GetStats())
	})
}

func TestTheMessageOfAnInvalidPoolIsBounded(t *testing.T) {
	pool := fixture.SharedPool(4, 100)
	for _, slice := range pool.Slices {
		for i := range slice.Devices {
			slice.Devices[i].Name += strings.Repeat("Ü", 5000)
		}
	}
	var invalid *resourceslice.InvalidError
	require.ErrorAs(t, resourceslice.Validate(resourceslice.Options{DriverName: driver}, *fixture.Only(strings.Repeat("p", 5000), pool)), &invalid)
	assert.Greater(t, len(invalid.Problems), 400)
	assert.LessOrEqual(t, len(invalid.Error()), 2048)
	assert.Regexp(t, `; and \d+ more$`, invalid.Error())
}

func TestTheMessageOfManyInvalidPoolsIsBounded(t *testing.T) {
	pool, pools := fixture.SharedPool(1, 100), map[string]resourceslice.Pool{}
	for i := range pool.Slices[0].Devices {
		pool.Slices[0].Devices[i].Name += "_"
	}
	for i := range 100 {
		pools[fmt.Sprint("p", i)] = pool
	}
	simulate(t, func(w *world) {
		c := w.start(resourceslice.Options{})
		submitted := c.PublishResources(w.Context(), *set(pools))
		for call, err := range map[string]error{
			"PublishResources": submitted,
			"Validate":         resourceslice.Validate(resourceslice.Options{DriverName: driver}, *set(pools)),
			"Wait":             c.Wait(w.Context()),
			"Ready":            c.Ready(nil),
		} {
			require.ErrorAs(w, err, new(*resourceslice.InvalidError), call)
			assert.LessOrEqual(w, len(err.Error()), 16<<10, call)
			assert.Contains(w, err.Error(), `pool "p0" is invalid`, call)
		}
		assert.Regexp(w, `\nand at least 9\d more$`, submitted.Error())

		var joined interface{ Unwrap() []error }
		require.ErrorAs(w, submitted, &joined)
		assert.Len(w, joined.Unwrap(), 100)
	})
}

func TestAnOwnerNeedsNoUIDOnTheFakeClientset(t *testing.T) {
	simulate(t, func(w *world) {
		client, o := fake.NewSimpleClientset(), &owner.Owner{APIVersion: "example.com/v1", Kind: "Fabric", Name: "f"}
		require.NoError(w, w.start(resourceslice.Options{KubeClient: client, Owner: o, Resources: fixture.Only("p", sketch("a"))}).Ready(nil))
		published := stored(w, client)[0]
		assert.Equal(w, "f", published.OwnerReferences[0].Name)
		assert.Empty(w, published.UID+published.OwnerReferences[0].UID)
	})
}
