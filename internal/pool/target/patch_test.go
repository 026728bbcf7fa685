package target

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slicekeeper/slicekeeper/internal/pool/body"
	"github.com/slicekeeper/slicekeeper/internal/pool/feature"
	"github.com/slicekeeper/slicekeeper/internal/pool/input"
)

func TestAPatchGivesWhatTheWholeWould(t *testing.T) {
	patches := 0
	for seed := range uint64(300) {
		r := rand.New(rand.NewPCG(seed, 0))
		words := make([]string, 1+r.IntN(128))
		for i := range words {
			words[i] = fmt.Sprint("d", i)
		}
		settings, dropped, withheld := input.Settings{Inventory: r.IntN(2) == 0}, feature.Set(r.IntN(2))*feature.Taints, fmt.Sprint("d", r.IntN(20))
		build := func() Request { return request(specs(strings.Join(words, " ")), settings, withheld, dropped) }
		before := whole(t, build(), Surroundings{})

		i := r.IntN(min(20, len(words)))
		words[i] += []string{"!", "*", "+"}[r.IntN(3)]
		after := build()
		patched, ok := Patch(before, after.Devices[0][i:i+1], dropped)
		if !ok {
			continue
		}
		var placement []*body.Body
		for i := range before.Bodies {
			placement = append(placement, &before.Bodies[i])
		}
		want := whole(t, after, Surroundings{Placement: placement})
		require.True(t, slices.EqualFunc(want.Bodies, patched.Bodies, body.Body.Identical), "seed %d", seed)
		require.Equal(t, want.Withheld, patched.Withheld)
		require.Empty(t, want.Faults)
		patches++
	}
	assert.Greater(t, patches, 100)
}

func TestAPatchLeavesAHeldBackPartitionToTheGate(t *testing.T) {
	before := whole(t, request(specs("S|left:S right:S"), input.Settings{}, "left", 0), Surroundings{})
	require.Equal(t, "left# right", sketch(before))

	_, ok := Patch(before, bodies("left:S+")[0].Devices(), 0)
	assert.False(t, ok, "the new copy lacks the taint that keeps it off offer")
}
