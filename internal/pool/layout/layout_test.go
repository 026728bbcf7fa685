package layout

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	resourceapi "k8s.io/api/resource/v1"

	"github.com/slicekeeper/slicekeeper/internal/pool/body"
	"github.com/slicekeeper/slicekeeper/internal/testcluster/fixture"
)

func flat(all body.Spec) Inventory {
	return Inventory{Devices: body.Encode(all).Devices(), SharedCounters: all.SharedCounters}
}

func deviceNames(b body.Body) []string { return fixture.Names(b.Decode().Devices) }

func cut(t *testing.T, all body.Spec, published []*body.Body, options Options) []*body.Body {
	t.Helper()
	result, err := Cut(flat(all), published, options)
	require.NoError(t, err)
	var bodies []*body.Body
	var names []string
	counterSets := 0
	for _, b := range result {
		require.False(t, options.illegal(b))
		bodies, names = append(bodies, &b), append(names, deviceNames(b)...)
		counterSets += len(b.CounterSets())
	}
	want := fixture.Names(all.Devices)
	if options.Unordered {
		slices.Sort(names)
		slices.Sort(want)
	}
	require.Equal(t, want, names)
	require.Equal(t, len(all.SharedCounters), counterSets)
	return bodies
}

func changed(t *testing.T, before, after []*body.Body) int {
	t.Helper()
	require.Len(t, after, len(before))
	count := 0
	for i := range before {
		if before[i] == nil || !before[i].Identical(*after[i]) {
			count++
		}
	}
	return count
}

func TestPlacementIsStable(t *testing.T) {
	for seed := range uint64(200) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			r := rand.New(rand.NewPCG(seed, 0))
			options := Options{Inline: r.IntN(2) == 0, Unordered: r.IntN(2) == 0}
			var all body.Spec
			for group := range 1 + r.IntN(12) {
				set := fmt.Sprint("set-", group)
				var consumes []resourceapi.DeviceCounterConsumption
				if r.IntN(2) == 0 {
					all.SharedCounters = append(all.SharedCounters, fixture.CounterSet(set, 1+r.IntN(20), 1))
					consumes = fixture.Partition("", set, 1, 1).ConsumesCounters
				}
				for i := range 2 + r.IntN(70) {
					all.Devices = append(all.Devices, resourceapi.Device{Name: fmt.Sprint(set, "-", i), ConsumesCounters: consumes})
				}
			}
			published := cut(t, all, nil, options)
			require.Zero(t, changed(t, published, cut(t, all, published, options)), "restart")

			i := r.IntN(len(all.Devices))
			fewer := body.Spec{SharedCounters: all.SharedCounters, Devices: slices.Delete(slices.Clone(all.Devices), i, i+1)}
			shrunk := cut(t, fewer, published, options)
			require.Equal(t, 1, changed(t, published, shrunk), "removal")
			require.Equal(t, 1, changed(t, shrunk, cut(t, all, shrunk, options)), "restoration")

			partial := slices.Clone(published)
			missing := 1 + r.IntN(len(partial))
			for _, index := range r.Perm(len(partial))[:missing] {
				partial[index] = nil
			}
			require.Equal(t, missing, changed(t, partial, cut(t, all, partial, options)), "a half-written generation")
		})
	}
}

func TestInterleavedPartitionsAreRegroupedOnlyWhereTheyMust(t *testing.T) {
	all := body.Spec{SharedCounters: []resourceapi.CounterSet{fixture.CounterSet("0", 20, 1), fixture.CounterSet("1", 20, 1)}}
	for i := range 4 {
		all.Devices = append(all.Devices, fixture.Partition(fmt.Sprint("d", i), fmt.Sprint(i%2), 1, 1))
	}
	cut(t, all, nil, Options{})

	specs, err := Cut(flat(all), nil, Options{Inline: true})
	require.NoError(t, err)
	require.Len(t, specs, 2)
	assert.Equal(t, []string{"d0", "d2"}, deviceNames(specs[0]))
	assert.Equal(t, []string{"d1", "d3"}, deviceNames(specs[1]))
}

func TestLargeDevicesAreCutByTheirSize(t *testing.T) {
	for _, options := range []Options{{}, {Inline: true}} {
		all := body.Spec{Devices: fixture.Devices("d", 128)}
		small := cut(t, all, nil, options)
		require.Len(t, small, 2)

		for i := range all.Devices[64:] {
			all.Devices[64+i].NodeSelector = fixture.Selector("host", strings.Repeat("x", 30_000))
		}
		for _, published := range [][]*body.Body{nil, small} {
			large := cut(t, all, published, options)
			assert.Len(t, large, 4)
			for _, b := range large {
				assert.LessOrEqual(t, b.Size(), roomyBytes+100)
			}
			assert.Zero(t, changed(t, large, cut(t, all, large, options)), "restart")
		}
	}
}

func TestWithinTheReserveOnlySlicesWithAChangeAreWritten(t *testing.T) {
	for seed := range uint64(50) {
		r := rand.New(rand.NewPCG(seed, 0))
		options, universe := Options{Reserve: 1 + r.IntN(400), Unordered: r.IntN(2) == 0}, fixture.Devices("d", 500)
		var published []*body.Body
		for range 10 {
			var all body.Spec
			for _, i := range slices.Sorted(slices.Values(r.Perm(len(universe))[:r.IntN(options.Reserve+1)])) {
				all.Devices = append(all.Devices, resourceapi.Device{Name: universe[i].Name})
			}
			next, err := Cut(flat(all), published, options)
			require.NoError(t, err)
			require.Len(t, next, ceilDiv(options.Reserve, roomy), "seed %d", seed)
			require.Equal(t, len(all.Devices), body.CountDevices(next))
			for i, before := range published {
				for _, name := range deviceNames(*before) {
					require.Equal(t, slices.Contains(fixture.Names(all.Devices), name), slices.Contains(deviceNames(next[i]), name), "seed %d: %s moved", seed, name)
				}
			}
			published = nil
			for i := range next {
				published = append(published, &next[i])
			}
		}
	}
}

func TestASliceOfCounterSetsIsNoRoomForDevices(t *testing.T) {
	devices, sets := fixture.GPUs(2)
	all := body.Spec{Devices: devices, SharedCounters: sets}
	before := cut(t, all, nil, Options{})
	require.Len(t, before, 2)
	assert.Len(t, cut(t, all, before, Options{Reserve: 4 * 26}), 3)
}

func TestAReserveAddsEmptySlicesAndMovesNothing(t *testing.T) {
	devices, sets := fixture.GPUs(4)
	all := body.Spec{Devices: devices, SharedCounters: sets}
	before := cut(t, all, nil, Options{})
	after := cut(t, all, before, Options{Reserve: 16 * 26})
	require.Len(t, after, 8+2)
	assert.Zero(t, changed(t, before, after[:len(before)]))

	for gpus := 5; gpus <= 16; gpus++ {
		all.Devices, all.SharedCounters = fixture.GPUs(gpus)
		grown, err := Cut(flat(all), after, Options{Reserve: 16 * 26})
		require.NoError(t, err)
		require.Len(t, grown, len(after))
		for i := range grown {
			assert.Subset(t, deviceNames(grown[i]), deviceNames(*after[i]))
			after[i] = &grown[i]
		}
	}
}
