package kept_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/slicekeeper/slicekeeper/internal/pool/body"
	"github.com/slicekeeper/slicekeeper/internal/pool/feature"
	"github.com/slicekeeper/slicekeeper/internal/pool/input"
	"github.com/slicekeeper/slicekeeper/internal/pool/kept"
	"github.com/slicekeeper/slicekeeper/internal/pool/target"
	"github.com/slicekeeper/slicekeeper/internal/pool/validate"
	"github.com/slicekeeper/slicekeeper/internal/testcluster/fixture"
)

var (
	rules       = validate.Rules{Driver: "d.example", NodeLocal: true}
	counterSets = []resourceapi.CounterSet{fixture.CounterSet("a", 2, 2), fixture.CounterSet("b", 2, 2)}
	partitions  = []resourceapi.Device{fixture.Partition("a0", "a", 2, 2), fixture.Partition("a1", "a", 2, 1), fixture.Partition("b0", "b", 2, 1)}
	apart       = []body.Spec{{SharedCounters: counterSets}, {Devices: partitions}}
	inline      = []body.Spec{{SharedCounters: counterSets[:1], Devices: partitions[:2]}, {SharedCounters: counterSets[1:], Devices: partitions[2:]}}
)

func cut(specs ...body.Spec) *input.Input {
	return input.Draft{Pool: "p", Specs: specs}.Seal(rules, nil)
}

func uncut(specs ...body.Spec) *input.Input {
	var all body.Spec
	for _, spec := range specs {
		all.Devices, all.SharedCounters = append(all.Devices, spec.Devices...), append(all.SharedCounters, spec.SharedCounters...)
	}
	return input.Draft{Pool: "p", Specs: []body.Spec{all}, Settings: input.Settings{Inventory: true}}.Seal(rules, nil)
}

// without returns the specs less the devices and counter sets of these names.
func without(specs []body.Spec, names ...string) (rest []body.Spec) {
	for _, spec := range specs {
		spec = *spec.DeepCopy()
		spec.Devices = slices.DeleteFunc(spec.Devices, func(d resourceapi.Device) bool { return slices.Contains(names, d.Name) })
		spec.SharedCounters = slices.DeleteFunc(spec.SharedCounters, func(c resourceapi.CounterSet) bool { return slices.Contains(names, c.Name) })
		rest = append(rest, spec)
	}
	return rest
}

func claim(in *input.Input, devices ...string) kept.Copies {
	claimed := kept.Copies{}
	for _, name := range devices {
		claimed[name] = nil
	}
	_, claimed = kept.Merge(in, claimed, rules)
	return claimed
}

type server struct {
	inline  bool
	dropped feature.Set
}

// publish returns the slices for an input and its claimed devices, which have to be valid.
func (s server) publish(t *testing.T, in *input.Input, claimed kept.Copies) (specs []body.Spec) {
	t.Helper()
	merged, _ := kept.Merge(in, claimed, rules)
	request := target.Request{Input: merged, Dropped: s.dropped}
	for _, b := range merged.Content() {
		request.Devices = append(request.Devices, b.Devices())
	}
	result, unfit := target.Whole(request, target.Surroundings{Inline: s.inline})
	require.Nil(t, unfit)
	for _, b := range result.Bodies {
		specs = append(specs, b.Decode())
		if !s.inline {
			require.LessOrEqual(t, len(b.Devices()), body.DeviceLimit(b.Devices()))
		}
	}
	require.Empty(t, rules.Pool("p", specs))
	return specs
}

// sketch names the counter sets and devices of each slice, with a "!" for a taint.
func sketch(specs []body.Spec) string {
	var all []string
	for _, spec := range specs {
		var names []string
		for _, set := range spec.SharedCounters {
			names = append(names, set.Name)
		}
		for _, device := range spec.Devices {
			names = append(names, device.Name+strings.Repeat("!", len(device.Taints)))
		}
		all = append(all, strings.Join(names, " "))
	}
	return strings.Join(all, "|")
}

func TestWhereAKeptDeviceGoes(t *testing.T) {
	old, current := server{inline: true}, server{}
	for name, test := range map[string]struct {
		before, after *input.Input
		server        server
		want          string
	}{
		"nothing is missing":        {cut(apart...), cut(apart...), current, "a b|a0 a1 b0"},
		"its old place":             {cut(apart...), cut(without(apart, "a1")...), current, "a b|a0 a1! b0"},
		"with its counters":         {cut(apart...), cut(without(apart, "a", "a0", "a1")...), current, "a b|a1! b0"},
		"beside its counters":       {cut(inline...), cut(without(inline, "a0", "a1")...), old, "a a1!|b b0"},
		"with its counters, inline": {cut(inline...), cut(without(inline, "a", "a0", "a1")...), old, "a a1!|b b0"},
		"an inventory":              {uncut(apart...), uncut(without(apart, "a", "a0", "a1")...), current, "a b|a1! b0"},
		"the driver's new layout":   {cut(inline...), cut(without(apart, "a1")...), old, "a b|a0 a1! b0"},
		"the server's new layout":   {cut(inline...), cut(fixture.Sketch("x")), current, "x a1!|a"},
		"a removed pool":            {cut(apart...), nil, current, "a1!|a"},
		"a removed pool, inline":    {uncut(apart...), nil, old, "a a1!"},
		"no taints":                 {cut(apart...), cut(without(apart, "a1")...), server{dropped: feature.Taints}, "a b|a0 a1 b0"},
	} {
		assert.Equal(t, test.want, sketch(test.server.publish(t, test.after, claim(test.before, "a1", "never-seen"))), name)
	}
}

func TestASharedDeviceIsNotKeptWithoutItsTaint(t *testing.T) {
	spec := fixture.Sketch("nic")
	spec.Devices[0].AllowMultipleAllocations = new(true)
	claimed, scan := claim(cut(spec), "nic"), cut(fixture.Sketch("x"))
	assert.Equal(t, "nic! x", sketch(server{}.publish(t, scan, claimed)))
	assert.Equal(t, "x", sketch(server{dropped: feature.Taints}.publish(t, scan, claimed)))
}

func TestAKeptDeviceConsumesNoMoreThanThereIs(t *testing.T) {
	shrunk := uncut(body.Spec{SharedCounters: []resourceapi.CounterSet{fixture.CounterSet("a", 1, 1)}})
	specs := server{}.publish(t, shrunk, claim(cut(apart...), "a0"))
	assert.True(t, body.Equal(fixture.Partition("a0", "a", 1, 1).ConsumesCounters, specs[1].Devices[0].ConsumesCounters))
}

func TestAClaimedDeviceKeepsTheAttributesThatAScanLacks(t *testing.T) {
	scan := func(attributes map[string]string) *input.Input {
		device := fixture.Device("nic")
		for name, value := range attributes {
			fixture.SetString(&device, resourceapi.QualifiedName(name), value)
		}
		return cut(body.Spec{Devices: []resourceapi.Device{device}})
	}
	claimed := claim(scan(map[string]string{"bus": "1", "name": "eth0"}), "nic")
	for _, test := range []struct{ scan, want map[string]string }{
		{map[string]string{"bus": "2"}, map[string]string{"bus": "2", "name": "eth0"}},
		{nil, map[string]string{"bus": "2", "name": "eth0"}},
		{map[string]string{"d.example/name": "clash"}, map[string]string{"d.example/name": "clash"}},
	} {
		var merged *input.Input
		merged, claimed = kept.Merge(scan(test.scan), claimed, rules)
		assert.Equal(t, scan(test.want).Device("nic").Decode(), merged.Device("nic").Decode())
		assert.False(t, merged.Kept.Any())
	}
}

func TestAnInvalidDeviceKeepsItsLastGoodCopy(t *testing.T) {
	claimed, spec := claim(cut(fixture.Sketch("a")), "a"), fixture.Sketch("a")
	fixture.SetString(&spec.Devices[0], "model", strings.Repeat("x", 65))
	_, after := kept.Merge(cut(spec), claimed, rules)
	assert.True(t, after.Equal(claimed))
}

// randomScan returns a valid pool for a server, with some of 130 plain devices and of 3 partitions on each of 10 cards.
func randomScan(r *rand.Rand, s server) *input.Input {
	plain := body.Spec{Devices: fixture.Devices("d", []int{0, 1, 63, 64, 128}[r.IntN(5)])}
	specs := []body.Spec{plain}
	for _, card := range r.Perm(10)[:r.IntN(10)] {
		name, counters, size := fmt.Sprint("card", card), 1+r.IntN(2), int64(1+r.IntN(2))
		sets, devices := body.Spec{SharedCounters: []resourceapi.CounterSet{fixture.CounterSet(name, counters, size)}}, body.Spec{}
		for i := range r.IntN(4) {
			devices.Devices = append(devices.Devices, fixture.Partition(fmt.Sprint(name, "-", i), name, counters, size))
		}
		if s.inline {
			sets.Devices, devices.Devices = devices.Devices, nil
		}
		specs = append(specs, sets, devices)
	}
	if r.IntN(3) == 0 {
		return uncut(specs...)
	}
	return cut(specs...)
}

func TestKeepingDevicesLosesNoneAndLeavesAnyValidPoolValid(t *testing.T) {
	for seed := range uint64(300) {
		r := rand.New(rand.NewPCG(seed, 0))
		s := server{inline: r.IntN(2) == 0}
		before, after := randomScan(r, server{inline: r.IntN(2) == 0}), randomScan(r, s)
		names := slices.DeleteFunc(sets.List(body.Names(before.Bodies)), func(string) bool { return r.IntN(4) > 0 })

		published := body.EncodeAll(s.publish(t, after, claim(before, names...)))
		require.Equal(t, body.Names(after.Bodies).Insert(names...), body.Names(published), "seed %d", seed)
		for _, b := range published {
			for _, device := range b.Devices() {
				require.Equal(t, after.Device(device.Name) == nil, device.Blocked(), "seed %d, %s", seed, device.Name)
				for _, set := range device.CounterSets() {
					require.Equal(t, s.inline, slices.Contains(b.CounterSets(), set), "seed %d, %s", seed, device.Name)
				}
			}
			require.False(t, !s.inline && len(b.CounterSets()) > 0 && len(b.Devices()) > 0, "seed %d", seed)
		}
	}
}

func TestACopyFromAnIncompletePoolStillConsumes(t *testing.T) {
	claimed := kept.Copies{"a1": nil}.Completed(body.EncodeAll(apart[1:]))
	specs := server{}.publish(t, cut(without(apart, "a1")...), claimed)
	assert.True(t, body.Equal(partitions[1].ConsumesCounters, specs[1].Devices[1].ConsumesCounters))
}

func TestAKeptDeviceWithoutRoomIsNamed(t *testing.T) {
	full := cut(body.Spec{SharedCounters: counterSets[:1], Devices: fixture.Devices("d", body.MaxDevices)})
	merged, _ := kept.Merge(full, claim(cut(inline...), "a1"), rules)
	request := target.Request{Input: merged, Devices: [][]body.Device{merged.Bodies[0].Devices(), merged.Bodies[1].Devices()}}
	result, _ := target.Whole(request, target.Surroundings{Inline: true})
	require.Len(t, result.Withheld, 1)
	assert.Equal(t, "a1", result.Withheld[0].Device)
}
