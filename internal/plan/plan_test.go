package plan

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/slicekeeper/slicekeeper/internal/body"
	"github.com/slicekeeper/slicekeeper/internal/fixture"
)

// content reads words: "a" is a device, "a!" a tainted one, "a+" one with other
// capacity, "a:S" one that consumes S, and "S" a counter set.
func content(words string) body.Body {
	var spec body.Spec
	for word := range strings.FieldsSeq(words) {
		device := fixture.Device(word[:1])
		switch suffix := word[1:]; {
		case word[0] < 'a':
			spec.SharedCounters = append(spec.SharedCounters, fixture.CounterSet(word, 1, 1))
			continue
		case suffix == "!":
			device.Taints = []resourceapi.DeviceTaint{fixture.Unhealthy}
		case suffix == "+":
			device = fixture.Widen(device, 0, 2)
		case suffix != "":
			device = fixture.Partition(word[:1], suffix[1:], 1, 1)
		}
		spec.Devices = append(spec.Devices, device)
	}
	return body.Encode(spec)
}

// generation reads slices separated by "|", of which "_" is a missing one.
func generation(number int64, text string) []*Slice {
	var result []*Slice
	parts := strings.Split(text, "|")
	for i, part := range parts {
		if strings.TrimSpace(part) != "_" {
			meta := metav1.ObjectMeta{Name: fmt.Sprintf("%05x-%d", i, number)}
			result = append(result, &Slice{Meta: meta, Revision: Revision{number, len(parts)}, Index: i, Body: content(part)})
		}
	}
	return result
}

func TestPool(t *testing.T) {
	const bump = "[[update #0@2] [update #1@2]] risky"
	for name, test := range map[string]struct {
		old, stored, desired string
		want                 string
	}{
		"nothing to do":         {"", "a|b", "a|b", "[]"},
		"anything in one slice": {"", "a b|c", "d+ a|c", "[[update #0@1]]"},
		"taints":                {"", "a|b", "a!|b!", "[[update #0@1 update #1@1]]"},
		"removals and taints":   {"", "a b|c", "a|c!", "[[update #0@1 update #1@1]]"},
		"sets arrive first":     {"", "a|S", "a b:T|S T", "[[update #1@1] [update #0@1]] risky"},
		"sets leave last":       {"", "S T|a b:T", "S|a", "[[update #1@1] [update #0@1]]"},
		"a move":                {"", "a b|c", "a|b c", bump},
		"a replacement":         {"", "a b|c", "a|c d", bump},
		"capacities":            {"", "a|b", "a+|b+", bump},
		"order":                 {"", "a b|c", "b a|c!", bump},
		"growing":               {"", "a|b", "a|b|c", "[[update #0@2] [update #1@2 create #2@2]] risky"},
		"shrinking":             {"", "a|b", "a", "[[update #0@2] [delete #1]]"},
		"gaps close last":       {"", "a b|_", "a|b", "[[update #0@1] [create #1@1]] risky"},
		"half-written":          {"_|b", "a|_|_", "a|b|c", "[[update #1@1 create #2@1]] risky"},
		"half-written, moved":   {"", "a|b|_", "b|a|c", "[[update #0@2] [update #1@2 create #2@2]] risky"},
		"removal":               {"_|b", "a", "", "[[delete #1] [delete #0]]"},
	} {
		in := Input{Observed: generation(1, test.stored)}
		if test.old != "" {
			in.Observed = append(in.Observed, generation(0, test.old)...)
		}
		for _, slice := range generation(0, test.desired) {
			if test.desired != "" {
				in.Targets = append(in.Targets, Target{Body: slice.Body})
			}
		}
		p := Pool(in)
		assert.Equal(t, test.want, fmt.Sprint(p.Stages)+map[bool]string{true: " risky"}[p.Risky], name)
	}
}

func TestGenerationsNeverGoBackAfterAWipe(t *testing.T) {
	in := Input{Targets: []Target{{Body: content("a")}}, Highest: Revision{Generation: 7, Count: 1}}
	assert.EqualValues(t, 7, Pool(in).Revision.Generation)
	in.Highest.Count = 2
	assert.EqualValues(t, 8, Pool(in).Revision.Generation)
}

func TestHoldOnlyOffersLess(t *testing.T) {
	held := Hold([]body.Body{content("a b!"), content("c d")}, map[string][]resourceapi.DeviceTaint{"b": nil, "c": {fixture.Unhealthy}, "d": nil, "e": nil})
	assert.Equal(t, []body.Body{content("b!"), content("c! d")}, held)
}

func TestVacateLeavesNoPartitionThatCouldOverlapUnseen(t *testing.T) {
	const pool = "S|T|a:S b|c:S d:T e"
	for position, want := range []string{"|T|b|d:T e", "S||a:S b|c:S e", "S|T||d:T e", "S|T|b|"} {
		got := Vacate(Bodies(generation(1, pool)), sets.New(position))
		assert.True(t, slices.EqualFunc(Bodies(generation(1, want)), got, body.Body.Identical), "without slice %d", position)
	}
}

func TestVacateFollowsPartitionsThatSpanCounterSets(t *testing.T) {
	spanning := content("b:S").Decode()
	spanning.Devices[0].ConsumesCounters = append(spanning.Devices[0].ConsumesCounters, content("b:T").Decode().Devices[0].ConsumesCounters...)
	got := Vacate([]body.Body{content("S T"), content("c:T d"), body.Encode(spanning), content("a:S")}, sets.New(3))
	assert.Equal(t, []string{"d"}, slices.Concat(got[1].Devices(), got[2].Devices(), got[3].Devices()))
}
