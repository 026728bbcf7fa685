package reconcile

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/slicekeeper/slicekeeper/internal/kube/apiclient"
	"github.com/slicekeeper/slicekeeper/internal/kube/writer"
	"github.com/slicekeeper/slicekeeper/internal/pool/body"
	"github.com/slicekeeper/slicekeeper/internal/pool/plan"
	"github.com/slicekeeper/slicekeeper/internal/testcluster/fixture"
)

func content(words string) body.Body { return body.Encode(fixture.Sketch(words)) }

// generation returns the slices of a sketch such as "a|-|c", where "-" is one that is missing.
func generation(number int64, sketch string) (stored []*plan.Slice) {
	parts := strings.Split(sketch, "|")
	for i, words := range parts {
		if words != "-" {
			stored = append(stored, &plan.Slice{
				Meta: metav1.ObjectMeta{Name: fmt.Sprint(i)}, Index: i,
				Revision: plan.Revision{Generation: number, Count: len(parts)}, Body: content(words),
			})
		}
	}
	return stored
}

func names(bodies ...body.Body) []string { return sets.List(body.Names(bodies)) }

func TestTheBaseIsTheLastCompleteContent(t *testing.T) {
	type sighting struct {
		slices   []*plan.Slice
		unwanted bool
	}
	complete := sighting{slices: generation(1, "a:S|S")}
	for name, test := range map[string]struct {
		sightings     []sighting
		base, lacking []string
		salvaged      bool
	}{
		"a new pool":                 {sightings: []sighting{{}}},
		"complete":                   {sightings: []sighting{complete}, base: []string{"a"}},
		"wiped":                      {sightings: []sighting{complete, {}}, base: []string{"a"}},
		"replaced":                   {sightings: []sighting{complete, {slices: generation(2, "b")}}, base: []string{"b"}},
		"removed, and then wiped":    {sightings: []sighting{{slices: complete.slices, unwanted: true}, {}}},
		"half of a new generation":   {sightings: []sighting{complete, {slices: generation(2, "a:S b:S c|-")}}, base: []string{"a"}, lacking: []string{"b"}},
		"incomplete since the start": {sightings: []sighting{{slices: generation(1, "a|-")}}, base: []string{"a"}, salvaged: true},
	} {
		t.Run(name, func(t *testing.T) {
			var h history
			for _, s := range test.sightings {
				h.observe(s.slices, s.slices, s.unwanted)
			}
			base := h.base(test.sightings[len(test.sightings)-1].slices)
			assert.ElementsMatch(t, test.base, names(base.Bodies...))
			assert.ElementsMatch(t, test.lacking, names(body.Body{}.WithDevices(base.Lacking)))
			assert.Equal(t, test.salvaged, base.Salvaged)
		})
	}
}

func TestARaiseIsAnsweredOnlyByAGenerationWithItsContent(t *testing.T) {
	var h history
	stored := generation(7, "a")
	h.observe(stored, stored, false)
	h.observe(nil, nil, false)
	h.noteRaises(1)
	assert.EqualValues(t, 8, h.minGeneration, "a wipe does not lower it")

	h.noteDetour(plan.Plan{Revision: plan.Revision{Generation: 8}})
	h.noteRaises(1)
	assert.EqualValues(t, 9, h.minGeneration)
}

func TestPlacementRemembersDeletedSlicesOfTheSameGeneration(t *testing.T) {
	var h history
	stored := generation(1, "a|b")
	h.observe(stored, stored, false)
	placed := func(newest []*plan.Slice) (sketch []string) {
		for _, b := range h.placement(newest) {
			if b == nil {
				sketch = append(sketch, "-")
			} else {
				sketch = append(sketch, names(*b)...)
			}
		}
		return sketch
	}
	assert.Equal(t, []string{"a", "b"}, placed(nil))
	assert.Equal(t, []string{"c", "b"}, placed(generation(1, "c|-")))
	assert.Equal(t, []string{"c", "-"}, placed(generation(2, "c|-")))
}

func TestAPartitionInALostWriteMayBeInUse(t *testing.T) {
	stored := generation(1, "a:S|S")
	var h history
	h.observe(stored, stored, false)
	h.noteWrites(writer.Report{Failures: []writer.Failure{{Step: create(0, "a:S b:S"), Outcome: apiclient.Unknown}}})
	assert.Equal(t, content("b:S").Devices(), h.base(stored).Lacking)
}
