package layout

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/slicekeeper/slicekeeper/internal/body"
	"github.com/slicekeeper/slicekeeper/internal/fixture"
)

func cut(t *testing.T, all body.Spec, published []*body.Body, options Options) []*body.Body {
	t.Helper()
	specs, err := Cut(all, published, options)
	require.NoError(t, err)
	var bodies []*body.Body
	var names []string
	counterSets := 0
	for _, spec := range specs {
		require.False(t, options.illegal(spec))
		bodies, names = append(bodies, new(body.Encode(spec))), append(names, fixture.Names(spec.Devices)...)
		counterSets += len(spec.SharedCounters)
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
			fewer := body.WithDevices(all, slices.Delete(slices.Clone(all.Devices), i, i+1))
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

	specs, err := Cut(all, nil, Options{Inline: true})
	require.NoError(t, err)
	require.Len(t, specs, 2)
	assert.Equal(t, []string{"d0", "d2"}, fixture.Names(specs[0].Devices))
	assert.Equal(t, []string{"d1", "d3"}, fixture.Names(specs[1].Devices))
}

func TestWithoutCountersPrefersWhatMayBeInUse(t *testing.T) {
	all := body.Spec{
		SharedCounters: []resourceapi.CounterSet{fixture.CounterSet("gpu", 1, 2)},
		Devices: []resourceapi.Device{
			fixture.Partition("whole", "gpu", 1, 2), fixture.Partition("left", "gpu", 1, 1), fixture.Partition("right", "gpu", 1, 1), fixture.Device("plain"),
		},
	}
	safe, withheld := WithoutCounters(all, nil)
	assert.Equal(t, []string{"whole", "plain"}, fixture.Names(safe.Devices))
	assert.Equal(t, []string{"left", "right"}, withheld)
	assert.Empty(t, safe.SharedCounters)

	safe, _ = WithoutCounters(all, sets.New("right"))
	assert.Equal(t, []string{"left", "right", "plain"}, fixture.Names(safe.Devices))
}
