package reconcile

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/slicekeeper/slicekeeper/internal/controller/filtering"
	"github.com/slicekeeper/slicekeeper/internal/pool/feature"
	"github.com/slicekeeper/slicekeeper/internal/pool/input"
	"github.com/slicekeeper/slicekeeper/internal/pool/plan"
	"github.com/slicekeeper/slicekeeper/internal/pool/target"
)

func reached(sketch string) lastTarget {
	return lastTarget{target: &target.Target{Bodies: plan.Bodies(generation(1, sketch))}}
}

func TestATargetIsPatchedOnlyWhileItIsStoredOnTheSameServer(t *testing.T) {
	for name, test := range map[string]struct {
		stored string
		server server
		holds  bool
	}{
		"nothing has changed":   {stored: "a!|b", holds: true},
		"a slice was edited":    {stored: "a|b"},
		"a slice is missing":    {stored: "a!|b|-"},
		"the watch has broken":  {stored: "a!|b", server: server{connection: 1}},
		"taints are turned off": {stored: "a!|b", server: server{Knowledge: feature.Knowledge{Dropped: feature.Taints}}},
	} {
		last := reached("a!|b")
		assert.Equal(t, test.holds, last.holds(generation(1, test.stored), &test.server), name)
	}
}

func TestAChangeThatWasNotStoredIsNotLostToTheNext(t *testing.T) {
	replacing := func(words string) filtering.Result {
		return filtering.Result{Replaced: true, Changed: content(words).Devices()}
	}
	last := reached("a|b")
	last.follow(&input.Input{}, replacing("a!"), false)
	last.follow(&input.Input{}, replacing(""), true)
	assert.Len(t, last.changed, 1, "making way keeps the patch")

	last.follow(&input.Input{}, replacing("b!"), true)
	assert.Nil(t, last.target, "a patch would have only one of the two taints")
}
