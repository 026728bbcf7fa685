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

func TestAPatchGivesUpWhereTheGateOrTheLayoutCouldCare(t *testing.T) {
	before := whole(t, request(specs("S T|left:S right:S plain"), input.Settings{}, "left", 0), Surroundings{})
	require.Equal(t, "left# right plain", sketch(before))

	for name, test := range map[string]struct {
		changed string
		dropped feature.Set
		patched bool
	}{
		"a taint":                         {changed: "right:S!", patched: true},
		"a withheld partition":            {changed: "left:S+"},
		"a malformed taint":               {changed: "plain~"},
		"a taint that the server drops":   {changed: "plain!", dropped: feature.Taints},
		"a partition of another set":      {changed: "right:T"},
		"a device that begins to consume": {changed: "plain:S"},
		"an unknown device":               {changed: "new"},
	} {
		_, patched := Patch(before, bodies(test.changed)[0].Devices(), test.dropped)
		assert.Equal(t, test.patched, patched, name)
	}
}
