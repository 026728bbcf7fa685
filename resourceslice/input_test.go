package resourceslice_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/slicekeeper/slicekeeper/internal/testcluster/fixture"
	"github.com/slicekeeper/slicekeeper/internal/testcluster/memserver"
	"github.com/slicekeeper/slicekeeper/resourceslice"
)

func TestValidateNamesEveryFault(t *testing.T) {
	type pool = resourceslice.Pool
	device := func(p *pool) *resourceapi.Device { return &p.Slices[1].Devices[0] }
	text := func(name resourceapi.QualifiedName, value string) func(*pool) {
		return func(p *pool) { fixture.SetString(device(p), name, value) }
	}
	version := func(value string) func(*pool) {
		return func(p *pool) { device(p).Attributes["v"] = resourceapi.DeviceAttribute{VersionValue: &value} }
	}
	const at = `pool "p" is invalid: slice 1: device "s1-0": devices[0].`

	for name, test := range map[string]struct {
		change func(*pool)
		want   []string
	}{
		"four-part version": {version("1.2.3.4"), []string{at + "attributes[v].version"}},
		"leading zero":      {version("1.02.3"), []string{at + "attributes[v].version"}},
		"empty version":     {version(""), []string{at + "attributes[v].version"}},
		"64 bytes":          {text("s", strings.Repeat("x", 64)), nil},
		"65 bytes":          {text("s", strings.Repeat("x", 65)), []string{at + "attributes[s].string"}},
		"two slashes":       {text("a/b/c", ""), []string{at + "attributes[a/b/c]"}},
		"own domain":        {text(driver+"/size", ""), nil},
		"both spellings":    {text(driver+"/model", ""), []string{`means the same as "model"`}},
		"two faults": {func(p *pool) { text("zone-2", "")(p); p.Slices[0].Devices[1].Name = "eth0.100" },
			[]string{`slice 0: device "eth0.100": devices[1].name`, "attributes[zone-2]"}},
		"duplicate device": {func(p *pool) { device(p).Name = "s0-1" }, []string{`slice 1: device "s0-1": devices[0].name: Duplicate`}},
		"129 devices":      {func(p *pool) { p.Slices[1].Devices = fixture.Devices("d", 129) }, []string{"slice 1: devices: Too many"}},
		"no node":          {func(p *pool) { p.AllNodes = false }, []string{"set exactly one of"}},
		"too many slices":  {func(p *pool) { p.Slices = make([]resourceslice.Slice, 4097) }, []string{"slices: Too many"}},
		"unknown set":      {func(p *pool) { *device(p) = fixture.Partition("s1-0", "set", 1, 1) }, []string{at + "consumesCounters[0].counterSet: Not found"}},
		"unknown counter": {func(p *pool) {
			p.Slices[0] = resourceslice.Slice{SharedCounters: []resourceapi.CounterSet{fixture.CounterSet("set", 1, 1)}}
			*device(p) = fixture.Partition("s1-0", "set", 2, 1)
		}, []string{at + "consumesCounters[0].counters[c1]: Not found"}},
		"no counters": {func(p *pool) {
			p.Slices[0] = resourceslice.Slice{SharedCounters: []resourceapi.CounterSet{{Name: "set"}}}
		},
			[]string{`counter set "set" has no counters`}},
		"two terms": {func(p *pool) {
			selector := fixture.Selector("a", "b")
			selector.NodeSelectorTerms = append(selector.NodeSelectorTerms, selector.NodeSelectorTerms...)
			*p = pool{Slices: []resourceslice.Slice{{PerDeviceNodeSelection: new(true), Devices: []resourceapi.Device{{Name: "d", NodeSelector: selector}}}}}
		}, []string{"devices[0].nodeSelector.nodeSelectorTerms"}},
	} {
		t.Run(name, func(t *testing.T) {
			p := fixture.SharedPool(2, 2)
			test.change(&p)
			err := resourceslice.Validate(resourceslice.Options{DriverName: driver}, *fixture.Only("p", p))
			if test.want == nil {
				require.NoError(t, err)
				return
			}
			var invalid *resourceslice.InvalidError
			require.ErrorAs(t, err, &invalid)
			require.ErrorAs(t, err, new(*field.Error))
			for _, want := range test.want {
				assert.ErrorContains(t, err, want)
			}
		})
	}
}

func TestOwnDomainIsRefusedOnlyOnRequest(t *testing.T) {
	pool := fixture.SharedPool(1, 1)
	fixture.SetString(&pool.Slices[0].Devices[0], driver+"/size", "")
	assert.ErrorContains(t, resourceslice.Validate(resourceslice.Options{DriverName: driver, ValidateQualifiedNames: new(true)}, *fixture.Only("p", pool)), "ValidateQualifiedNames")
}

func TestErrorsInAnUnorderedInventoryHaveTheDriversPositions(t *testing.T) {
	c, err := resourceslice.New(resourceslice.Options{DriverName: driver, KubeClient: memserver.New().Client(-1, 0)})
	require.NoError(t, err)
	for position, names := range map[string][]string{"devices[2]": {"b", "a", "BAD"}, "devices[1]": {"a", "BAD", "b"}} {
		inventory := resourceslice.Inventory{Devices: poolOf(names).Slices[0].Devices, AllNodes: true, Unordered: true}
		assert.ErrorContains(t, c.UpdateInventory("p", inventory), position)
	}
}

func TestInvalidInputIsReportedOnceAndNeverSent(t *testing.T) {
	simulate(t, func(w *world) {
		c := w.start(resourceslice.Options{PoolNames: []string{"p", "q"}})
		w.TakeRequests()
		bad := poolOf([]string{"BAD"})
		assert.Error(w, c.UpdatePool("q", bad))
		assert.Error(w, c.UpdatePool("outside", fixture.SharedPool(1, 1)))
		assert.Empty(w, w.errors(), "the calls have returned these")

		for range 3 {
			c.Update(set(map[string]resourceslice.Pool{"p": bad, "outside": bad}))
			w.pass(time.Hour)
		}
		assert.Len(w, w.errors(), 2)
		assert.Empty(w, w.TakeRequests())
		assert.Equal(w, resourceslice.StateFailed, c.Status().Pools["p"].State)
		assert.ErrorContains(w, c.Wait(w.Context()), "not among this controller's pools")
	})
}

func TestOneInvalidDeviceOfTen(t *testing.T) {
	simulate(t, func(w *world) {
		c := w.start(resourceslice.Options{})
		require.NoError(w, c.UpdateInventory("p", resourceslice.Inventory{Devices: fixture.Devices("d", 2), AllNodes: true}))
		require.NoError(w, c.Wait(w.Context()))

		inventory := resourceslice.Inventory{Devices: fixture.Devices("d", 10), AllNodes: true}
		fixture.SetString(&inventory.Devices[4], "model", strings.Repeat("x", 65))
		assert.ErrorContains(w, c.UpdateInventory("p", inventory), `device "d-4"`)
		assert.Len(w, w.names("p"), 2)

		inventory.SkipInvalid = true
		require.NoError(w, c.UpdateInventory("p", inventory))
		assert.Len(w, w.names("p"), 9)
		status := c.Status().Pools["p"]
		assert.Equal(w, resourceslice.StateDegraded, status.State)
		assert.Equal(w, []resourceslice.Omission{{Device: "d-4", Reason: "devices[4].attributes[model].string: Too long: may not be more than 64 bytes"}}, status.Omitted)

		assert.Empty(w, w.errors(), "a call has returned this error")
		require.NoError(w, c.UpdateInventory("q", inventory))
		assert.Len(w, w.errors(), 1)
	})
}

func TestAnOversizedPoolRemovesNothing(t *testing.T) {
	simulate(t, func(w *world) {
		c := w.publish(fixture.SharedPool(1, 2))
		assert.ErrorContains(w, c.UpdateInventory("p", resourceslice.Inventory{Devices: make([]resourceapi.Device, 100_001)}), "at most 100000")
		assert.Empty(w, w.takeWrites())
	})
}

func TestSubmittingNeitherChangesNorKeepsTheInput(t *testing.T) {
	simulate(t, func(w *world) {
		build := func() resourceslice.Pool {
			pool := fixture.SharedPool(1, 2)
			device := &pool.Slices[0].Devices[0]
			device.Name, device.AllowMultipleAllocations = "z", new(true)
			device.Capacity["c"] = resourceapi.DeviceCapacity{RequestPolicy: &resourceapi.CapacityRequestPolicy{Default: resource.NewQuantity(1, resource.DecimalSI)}}
			device.Taints = []resourceapi.DeviceTaint{{Key: "k", Effect: "None", TimeAdded: &metav1.Time{Time: time.Unix(1, 5e8)}}}
			return pool
		}
		c, pool := w.start(resourceslice.Options{}), build()
		require.NoError(w, c.UpdatePool("p", pool))
		require.NoError(w, c.UpdateInventory("i", resourceslice.Inventory{Devices: pool.Slices[0].Devices, AllNodes: true, Unordered: true}))
		assert.Equal(w, build(), pool)

		*pool.Slices[0].Devices[0].Attributes["model"].StringValue = "changed"
		require.NoError(w, c.Wait(w.Context()))
		w.wipe()
		assert.True(w, resourceslice.DevicesDeepEqual(build().Slices[0].Devices, w.devices("p")))
	})
}

func TestRaisingTheGenerationMakesAChangeAtomic(t *testing.T) {
	simulate(t, func(w *world) {
		c := w.start(resourceslice.Options{})
		for i, step := range []struct {
			slices      int
			ask, stored int64
		}{{2, 5, 5}, {2, 5, 5}, {3, 5, 6}, {2, 5, 7}, {2, 6, 8}, {2, 0, 8}} {
			pool := fixture.SharedPool(step.slices, 1+i)
			pool.Generation = step.ask
			require.NoError(w, c.UpdatePool("p", pool))
			require.NoError(w, c.Wait(w.Context()))
			assert.Equal(w, step.stored, c.Status().Pools["p"].Generation, "step %d", i)
		}
	})
}

func TestTaintingOneDevice(t *testing.T) {
	simulate(t, func(w *world) {
		pool := fixture.SharedPool(1, 100)
		c := w.publish(pool)
		assert.ErrorContains(w, c.SetDeviceTaint("q", "s0-0", fixture.Unhealthy), `Not found: "q"`)
		assert.ErrorContains(w, c.SetDeviceTaint("p", "x", fixture.Unhealthy), `Not found: "x"`)
		assert.ErrorContains(w, c.SetDeviceTaint("p", "s0-0", resourceapi.DeviceTaint{Key: "k"}), "taint.effect")
		require.NoError(w, c.ClearDeviceTaint("p", "s0-0", "k"))
		assert.NoError(w, c.Ready(nil), "clearing nothing changes nothing")

		require.NoError(w, c.SetDeviceTaint("p", "s0-99", fixture.Unhealthy))
		assert.Len(w, w.devices("p")[99].Taints, 1)
		assert.Len(w, w.Slices(), 2, "a tainted slice holds 64 devices")

		require.NoError(w, c.UpdatePool("p", fixture.SharedPool(1, 99)))
		require.NoError(w, c.UpdatePool("p", pool))
		assert.Empty(w, w.devices("p")[99].Taints, "the taint goes with the device")
	})
}

func TestATaintThatWasSubmittedCanBeReplacedAndCleared(t *testing.T) {
	simulate(t, func(w *world) {
		other := resourceapi.DeviceTaint{Key: "other", Effect: resourceapi.DeviceTaintEffectNoSchedule}
		pool := fixture.SharedPool(1, 1)
		pool.Slices[0].Devices[0].Taints = []resourceapi.DeviceTaint{other, fixture.Unhealthy}
		c := w.publish(pool)

		worse := fixture.Unhealthy
		worse.Effect = resourceapi.DeviceTaintEffectNoExecute
		require.NoError(w, c.SetDeviceTaint("p", "s0-0", worse))
		taints := w.devices("p")[0].Taints
		require.Len(w, taints, 2)
		assert.Equal(w, worse.Effect, taints[1].Effect)

		require.NoError(w, c.ClearDeviceTaint("p", "s0-0", worse.Key))
		taints = w.devices("p")[0].Taints
		require.Len(w, taints, 1)
		assert.Equal(w, other.Key, taints[0].Key)
	})
}
