package kubectl

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/slicekeeper/slicekeeper/internal/testcluster/fixture"
)

type spec = resourceapi.ResourceSliceSpec

func slice(node string, generation, count int64, devices ...resourceapi.Device) spec {
	return spec{NodeName: &node, Pool: resourceapi.ResourcePool{Generation: generation, ResourceSliceCount: count}, Devices: devices}
}

func TestEachProblemOfAPoolHasItsCause(t *testing.T) {
	id, x, y, sick := poolID{"d.example", "p"}, fixture.Device("x"), fixture.Device("y"), fixture.Device("sick")
	sick.Taints = []resourceapi.DeviceTaint{fixture.Unhealthy}
	y.Taints = []resourceapi.DeviceTaint{{Key: "note", Effect: "None"}}
	counterSet := func(count int64, devices ...resourceapi.Device) spec {
		s := slice("a", 1, count, devices...)
		s.SharedCounters = []resourceapi.CounterSet{fixture.CounterSet("gpu", 2, 1)}
		return s
	}
	selecting := func(generation int64, operator corev1.NodeSelectorOperator) spec {
		s := slice("", generation, 1, x)
		s.NodeName, s.NodeSelector = nil, fixture.Selector("rack", "r1")
		s.NodeSelector.NodeSelectorTerms[0].MatchExpressions[0].Operator = operator
		return s
	}
	twoTerms := fixture.Device("x")
	twoTerms.NodeSelector = &corev1.NodeSelector{NodeSelectorTerms: make([]corev1.NodeSelectorTerm, 2)}
	part := fixture.Partition("x", "gpu", 2, 1)

	for name, test := range map[string]struct {
		slices      []spec
		cause, text string
		offered     int
	}{
		"well":                     {slices: []spec{slice("a", 2, 2, x), slice("a", 2, 2, y, sick), slice("a", 1, 1, x)}, offered: 2},
		"partitions":               {slices: []spec{counterSet(2), slice("a", 1, 2, part)}, offered: 1},
		"partitions on 1.34":       {slices: []spec{counterSet(2, part), counterSet(2, fixture.Partition("y", "gpu", 1, 1))}, offered: 2},
		"one pool over two nodes":  {slices: []spec{slice("a", 1, 2, x), slice("b", 1, 2, y)}, offered: 2},
		"a selector":               {slices: []spec{selecting(1, corev1.NodeSelectorOpIn)}, offered: 1},
		"a slice is missing":       {[]spec{slice("a", 2, 2, y), slice("a", 1, 1, x)}, causeIncomplete, "generation 2 should have 2 slices, and has 1", 0},
		"a slice too many":         {[]spec{slice("a", 1, 1, x), slice("a", 1, 1, y)}, causeIncomplete, "should have 1 slices, and has 2", 0},
		"counts disagree":          {[]spec{slice("a", 1, 2, x), slice("a", 1, 3, y)}, causeIncomplete, "whether there are 2 or 3", 0},
		"a duplicate device":       {[]spec{slice("a", 1, 2, x), slice("a", 1, 2, x)}, causeDuplicateDevice, "x (in s0 and s1)", 0},
		"a duplicate counter set":  {[]spec{counterSet(3), counterSet(3), slice("a", 1, 3, part)}, causeDuplicateCounterSet, "gpu", 0},
		"a missing counter set":    {[]spec{slice("a", 1, 1, part)}, causeMissingCounterSet, "gpu", 0},
		"a missing counter":        {[]spec{counterSet(2), slice("a", 1, 2, fixture.Partition("x", "gpu", 3, 1))}, causeMissingCounter, "c2 of gpu", 0},
		"one name on two nodes":    {[]spec{slice("a", 1, 1, x), slice("b", 1, 1, x)}, causeSharedName, "the nodes a, b", 0},
		"and in two generations":   {[]spec{slice("a", 1, 1, x), slice("b", 7, 1, y)}, causeSharedName, "the nodes a, b", 0},
		"Gt without an integer":    {[]spec{selecting(1, corev1.NodeSelectorOpGt)}, causeBadSelector, "must be an integer", 0},
		"and in an old generation": {[]spec{selecting(1, corev1.NodeSelectorOpGt), selecting(2, corev1.NodeSelectorOpIn)}, causeBadSelector, "slice s0", 0},
		"two terms for a device":   {[]spec{slice("", 1, 1, twoTerms)}, causeBadSelector, "device x", 0},
		"an allocated device left": {[]spec{slice("a", 1, 1, y)}, causeUnpublished, "x (claim ns/c)", 1},
		"and its pool with it":     {nil, causeUnpublished, "x (claim ns/c)", 0},
	} {
		var digests []digest
		for i, s := range test.slices {
			object := &resourceapi.ResourceSlice{Spec: s}
			object.Name = fmt.Sprint("s", i)
			digests = append(digests, digestOf(object))
		}
		r := diagnose(id, digests, usage{id: {"x": "ns/c"}}, taintRules{})
		assert.Equal(t, test.offered, r.Offered, name)
		if test.cause == "" {
			assert.Empty(t, r.Problems, name)
		} else if assert.Len(t, r.Problems, 1, name) {
			assert.Equal(t, test.cause, r.Problems[0].Cause, name)
			assert.Contains(t, r.Problems[0].Message, test.text, name)
		}
	}
}

func TestDeviceTaintRulesCountAsTaints(t *testing.T) {
	digests := []digest{digestOf(&resourceapi.ResourceSlice{Spec: slice("a", 1, 1, fixture.Devices("d", 3)...)})}
	for selector, want := range map[deviceSelector]int{{}: 3, {Driver: "d.example"}: 3, {Pool: "p", Device: "d-1"}: 1, {Driver: "other", Device: "d-1"}: 0} {
		r := diagnose(poolID{"d.example", "p"}, digests, nil, taintRules{Set: sets.New(selector)})
		assert.Equal(t, []int{want, 3 - want}, []int{r.Tainted, r.Offered}, selector)
		assert.Nil(t, r.InUse)
	}
}
