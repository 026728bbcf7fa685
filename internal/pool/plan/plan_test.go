package plan

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slicekeeper/slicekeeper/internal/pool/body"
	"github.com/slicekeeper/slicekeeper/internal/testcluster/fixture"
)

// generation reads slices separated by "|", of which "_" is a missing one.
func generation(number int64, text string) []*Slice {
	var result []*Slice
	parts := strings.Split(text, "|")
	for i, part := range parts {
		if strings.TrimSpace(part) != "_" {
			meta := metav1.ObjectMeta{Name: fmt.Sprintf("%05x-%d", i, number)}
			result = append(result, &Slice{Meta: meta, Revision: Revision{number, len(parts)}, Index: i, Body: body.Encode(fixture.Sketch(part))})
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
		"incomplete, replaced":  {"", "a|b|_", "|b c|d", "[[update #0@2] [update #1@2 create #2@2]] risky"},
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
	in := Input{Targets: []Target{{Body: body.Encode(fixture.Sketch("a"))}}, Highest: Revision{Generation: 7, Count: 1}}
	assert.EqualValues(t, 7, Pool(in).Revision.Generation)
	in.Highest.Count = 2
	assert.EqualValues(t, 8, Pool(in).Revision.Generation)
}

func TestPartitionsOfOneSetChangeInPlaceOnlyIfEveryMixIsSafe(t *testing.T) {
	for name, test := range map[string]struct {
		stored, desired string
		inPlace         bool
	}{
		"leaving one slice":                {"S|a:S b:S|c:S", "S|a:S|c:S", true},
		"leaving two slices":               {"S|a:S|b:S", "S||", false},
		"leaving two slices, when tainted": {"S|a:S! c:S|b:S!", "S|c:S|", true},
		"leaving, of different sets":       {"S T|a:S|b:T", "S T||", true},
		"leaving while another is tainted": {"S|a:S|b:S", "S||b:S!", false},
		"arriving in two slices":           {"S||", "S|a:S|b:S", false},
		"arriving in two slices, tainted":  {"S||", "S|a:S!|b:S!", true},
		"arriving while another recovers":  {"S||b:S!", "S|a:S|b:S", false},
		"one sickens, one recovers":        {"S|a:S|b:S!", "S|a:S!|b:S", true},
	} {
		in := Input{Observed: generation(1, test.stored), Targets: targets(test.desired)}
		assert.Equal(t, test.inPlace, Pool(in).Revision.Generation == 1, name)
		assert.Equal(t, test.inPlace, Reduce(in.Observed, in.Targets, 2).Revision.Generation == 1, name)
	}
}

func TestTaintsThatTheSchedulerIgnoresDoNotMakeARemovalSafe(t *testing.T) {
	in := Input{Observed: generation(1, "S|a:S!|b:S!"), Targets: targets("S||")}
	for i := range in.Targets {
		in.Targets[i].TaintsIgnored = true
	}
	assert.EqualValues(t, 2, Pool(in).Revision.Generation)
	assert.EqualValues(t, 2, Reduce(in.Observed, in.Targets, 2).Revision.Generation)
}

func targets(text string) (result []Target) {
	for _, slice := range generation(0, text) {
		result = append(result, Target{Body: slice.Body})
	}
	return result
}

func TestReducingAnIncompletePoolLeavesItIncomplete(t *testing.T) {
	stored := generation(1, "a|_|b c")
	assert.Equal(t, "[[update #2@1]]", fmt.Sprint(Reduce(stored, targets("a|b"), 2).Stages))
	renewed := Renew(stored, targets("a|b"), 2)
	assert.Equal(t, "[[update #2@2] [update #0@2]]", fmt.Sprint(renewed.Stages))
	assert.Equal(t, 3, renewed.Revision.Count)
}

func TestASuspectSliceIsWrittenFirst(t *testing.T) {
	in := Input{Observed: generation(1, "a|b"), Targets: targets("a|b|c")}
	in.Targets[2].Suspect = true
	assert.Equal(t, "[[create #2@2] [update #0@2 update #1@2]]", fmt.Sprint(Pool(in).Stages))
}

func TestSlicesThatFinalizersHoldLoseTheirPartitionsAtOnce(t *testing.T) {
	stored := generation(1, "S|a:S|b:S")
	for _, slice := range stored {
		slice.Meta.Finalizers, slice.Meta.DeletionTimestamp = []string{"hold"}, &metav1.Time{}
	}
	assert.Equal(t, "[[update #1@2 update #2@2]]", fmt.Sprint(Pool(Input{Observed: stored}).Stages))
}

func TestASliceTooManyCostsANewGeneration(t *testing.T) {
	stored := append(generation(1, "a|b"), generation(1, "_|_|c")...)
	p := Pool(Input{Observed: stored, Targets: targets("a|b")})
	assert.Equal(t, "[[update #0@2] [update #1@2] [delete #2]]", fmt.Sprint(p.Stages))
}

func TestAnOlderGenerationComesBackOnlyWithItsNewContent(t *testing.T) {
	stored := append(generation(2, "a|_|_"), generation(1, "_|b")...)
	p, ok := Revert(stored, targets("a|b!"), Revision{Generation: 1, Count: 2})
	assert.True(t, ok)
	assert.Equal(t, "[[update #1@1] [update #0@1]]", fmt.Sprint(p.Stages))
}
