package claims

import (
	"encoding/json"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/types"

	"github.com/slicekeeper/slicekeeper/internal/testcluster/fixture"
	"github.com/slicekeeper/slicekeeper/resourceslice"
)

const driver = "d.example"

// holding returns a ledger that has been through its file, with some devices of pool p in use.
func holding(t *testing.T, s Submission, devices ...string) (loaded ledger) {
	c := claim{}
	for _, device := range devices {
		c.Devices = append(c.Devices, deviceID{"p", device})
	}
	l, _ := ledger{}.hold(map[types.UID]claim{"uid": c})
	l, _ = l.complete("p", s)
	content, err := json.Marshal(l)
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(content, &loaded))
	require.NoError(t, loaded.Validate())
	return loaded
}

func (l ledger) restore(s Submission) Submission {
	return restore(s, driver, missing(s, l.Snapshots["p"]))
}

// without returns the submission less the devices and counter sets of these names.
func without(s Submission, names ...string) Submission {
	s.Pool = *s.Pool.DeepCopy()
	for i := range s.Pool.Slices {
		slice := &s.Pool.Slices[i]
		slice.Devices = slices.DeleteFunc(slice.Devices, func(d resourceapi.Device) bool { return slices.Contains(names, d.Name) })
		slice.SharedCounters = slices.DeleteFunc(slice.SharedCounters, func(c resourceapi.CounterSet) bool { return slices.Contains(names, c.Name) })
	}
	return s
}

func layout(s Submission) (names [][]string) {
	for _, slice := range s.Pool.Slices {
		var content []string
		for _, set := range slice.SharedCounters {
			content = append(content, set.Name)
		}
		names = append(names, append(content, fixture.Names(slice.Devices)...))
	}
	return names
}

func cut(slices ...resourceslice.Slice) Submission {
	return FromPool(resourceslice.Pool{Slices: slices})
}

var (
	counterSets = []resourceapi.CounterSet{fixture.CounterSet("a", 2, 2), fixture.CounterSet("b", 2, 2)}
	partitions  = []resourceapi.Device{fixture.Partition("a0", "a", 2, 1), fixture.Partition("a1", "a", 2, 1), fixture.Partition("b0", "b", 2, 1)}
	forms       = map[string]Submission{
		"inventory": FromInventory(resourceslice.Inventory{Devices: partitions, SharedCounters: counterSets}),
		"split":     cut(resourceslice.Slice{SharedCounters: counterSets}, resourceslice.Slice{Devices: partitions}),
		"inline": cut(
			resourceslice.Slice{SharedCounters: counterSets[:1], Devices: partitions[:2]},
			resourceslice.Slice{SharedCounters: counterSets[1:], Devices: partitions[2:]}),
	}
)

func TestAScanThatMissesDevicesInUseChangesNothing(t *testing.T) {
	for form, s := range forms {
		l := holding(t, s, "a0", "a1", "b0")
		for _, missed := range [][]string{nil, {"a0"}, {"a1"}, {"b0"}, {"a0", "b0"}, {"a", "a0", "a1"}, {"b", "b0"}, {"a", "b", "a0", "a1", "b0"}} {
			scan := without(s, missed...)
			before := layout(scan)
			restored := l.restore(scan)
			assert.True(t, equality.Semantic.DeepEqual(s, restored), "%s without %v became %v", form, missed, layout(restored))
			assert.Equal(t, before, layout(scan))
		}
	}
}

func TestOnlyWhatIsInUseReturns(t *testing.T) {
	for form, want := range map[string][][]string{"split": {{"a1"}, {"a"}}, "inline": {{"a", "a1"}}} {
		assert.Equal(t, want, layout(holding(t, forms[form], "a1").restore(Submission{})), form)
	}
	s := forms["inventory"]
	assert.Equal(t, [][]string{{"a", "b", "a1", "b0"}}, layout(holding(t, s, "a1").restore(without(s, "a", "a0", "a1"))))
}

func TestASubmittedCounterSetOnlyGainsWhatItLacks(t *testing.T) {
	scan := FromInventory(resourceslice.Inventory{SharedCounters: []resourceapi.CounterSet{fixture.CounterSet("a", 1, 5)}})
	counters := holding(t, forms["inventory"], "a0").restore(scan).Pool.Slices[0].SharedCounters[0].Counters
	assert.Equal(t, []int64{5, 2}, []int64{new(counters["c0"].Value).Value(), new(counters["c1"].Value).Value()})
}

func TestADeviceDoesNotOverfillASlice(t *testing.T) {
	tainted := fixture.Device("held")
	tainted.Taints = []resourceapi.DeviceTaint{fixture.Unhealthy}
	for _, test := range []struct {
		held           resourceapi.Device
		others, slices int
	}{{fixture.Device("held"), 127, 1}, {fixture.Device("held"), 128, 2}, {tainted, 63, 1}, {tainted, 64, 2}} {
		l := holding(t, cut(resourceslice.Slice{Devices: []resourceapi.Device{test.held}}), "held")
		restored := l.restore(FromPool(fixture.Pool(1, test.others)))
		assert.Len(t, restored.Pool.Slices, test.slices, "beside %d others", test.others)
		assert.Contains(t, restored.positions(), "held")
	}
}

func TestASharedDeviceTakesNoNewClaimsWhileItIsMissing(t *testing.T) {
	shared := fixture.Device("nic")
	shared.AllowMultipleAllocations = new(true)
	taints := holding(t, cut(resourceslice.Slice{Devices: []resourceapi.Device{shared}}), "nic").restore(Submission{}).Pool.Slices[0].Devices[0].Taints
	assert.Equal(t, []resourceapi.DeviceTaint{{Key: driver + "/missing", Effect: resourceapi.DeviceTaintEffectNoSchedule}}, taints)
}

func TestTheTaintOfAMissingDeviceTakesThePlaceOfTheMildest(t *testing.T) {
	const none, noSchedule, noExecute = resourceapi.DeviceTaintEffectNone, resourceapi.DeviceTaintEffectNoSchedule, resourceapi.DeviceTaintEffectNoExecute
	for _, test := range []struct {
		first, others resourceapi.DeviceTaintEffect
		replaced      int
	}{{none, none, 15}, {none, noSchedule, 0}, {noSchedule, noSchedule, 15}, {noSchedule, noExecute, 0}, {noExecute, noExecute, -1}} {
		shared := fixture.Device("nic")
		shared.AllowMultipleAllocations = new(true)
		for i := range resourceapi.DeviceTaintsMaxLength {
			shared.Taints = append(shared.Taints, resourceapi.DeviceTaint{Key: fmt.Sprint("t", i), Effect: test.others})
		}
		shared.Taints[0].Effect = test.first

		want := slices.Clone(shared.Taints)
		if test.replaced >= 0 {
			want = append(slices.Delete(want, test.replaced, test.replaced+1), resourceapi.DeviceTaint{Key: driver + "/missing", Effect: noSchedule})
		}
		restored := holding(t, cut(resourceslice.Slice{Devices: []resourceapi.Device{shared}}), "nic").restore(Submission{})
		assert.Equal(t, want, restored.Pool.Slices[0].Devices[0].Taints, "%+v", test)
	}
}

func TestAnInvalidDeviceKeepsItsLastGoodSnapshot(t *testing.T) {
	l := holding(t, FromPool(fixture.Pool(1, 1)), "s0-0")
	for value, changes := range map[string]bool{"valid": true, string(make([]byte, 65)): false} {
		pool := fixture.Pool(1, 1)
		fixture.SetString(&pool.Slices[0].Devices[0], "model", value)
		_, changed := l.record("p", FromPool(pool), func(string) bool { return false })
		assert.Equal(t, changes, changed)
		_, changed = l.complete("p", FromPool(pool))
		assert.False(t, changed)
	}
}

func TestADamagedLedgerIsRefused(t *testing.T) {
	for want, damage := range map[string]func(*snapshot){
		"belongs to no claim":    func(s *snapshot) { s.Device.Name = "other" },
		"malformed":              func(s *snapshot) { s.Frame.Pool.Slices = nil },
		"place in the pool":      func(s *snapshot) { s.CounterSets[0].Index = -1 },
		"could not be published": func(s *snapshot) { s.CounterSets = nil },
	} {
		l := holding(t, forms["split"], "a0")
		shot := l.Snapshots["p"]["a0"]
		damage(&shot)
		l.Snapshots["p"]["a0"] = shot
		assert.ErrorContains(t, l.Validate(), want)
	}
}
