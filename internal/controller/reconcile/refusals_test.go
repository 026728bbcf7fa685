package reconcile

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/slicekeeper/slicekeeper/internal/kube/writer"
	"github.com/slicekeeper/slicekeeper/internal/pool/body"
	"github.com/slicekeeper/slicekeeper/internal/pool/plan"
	"github.com/slicekeeper/slicekeeper/internal/pool/target"
	"github.com/slicekeeper/slicekeeper/internal/testcluster/fixture"
)

func create(index int, words string) plan.Step {
	return plan.Step{Verb: plan.Create, Index: index, Body: content(words)}
}

func secondDeviceIsInvalid() error {
	return apierrors.NewInvalid(schema.GroupKind{}, "slice", field.ErrorList{field.Forbidden(field.NewPath("spec", "devices").Index(1), "no")})
}

func TestARefusalGoesByContent(t *testing.T) {
	r := newRefusals(time.Minute)
	r.add(writer.Failure{Step: create(0, "a b"), Err: secondDeviceIsInvalid()}, time.Now())
	assert.False(t, r.has(create(0, "a b+")))

	moved := r.in(plan.Plan{Stages: [][]plan.Step{{create(0, "c"), create(1, "a b")}}})
	require.Len(t, moved, 1)
	assert.Equal(t, 1, moved[0].Slice)
	assert.Equal(t, []string{"b"}, moved[0].Devices)

	r.keepOnly(sets.New[body.Key](), func(string) *body.Device { return nil })
	assert.False(t, r.has(create(0, "a b")))
	assert.Empty(t, r.devices)
}

func TestThePauseAfterARefusalDoublesUntilThePoolIsPublished(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, step := newRefusals(time.Minute), create(0, "a")
		expectPause := func(longest time.Duration) {
			r.add(writer.Failure{Step: step, Err: errors.New("no")}, time.Now())
			time.Sleep(longest/2 - 1)
			r.add(writer.Failure{Step: create(1, "b"), Err: errors.New("nor this")}, time.Now())
			assert.False(t, r.due(time.Now()), "before half of %s", longest)
			time.Sleep(longest/2 + 1)
			assert.True(t, r.due(time.Now()), "after %s", longest)
			r.retry()
			assert.False(t, r.has(step))
		}
		for _, minutes := range []time.Duration{1, 2, 4, 8, 8} {
			expectPause(minutes * time.Minute)
		}
		r.reset()
		expectPause(time.Minute)
	})
}

func TestBadNewsShortensThePauseAfterARefusal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRefusals(time.Hour)
		r.add(writer.Failure{Step: create(0, "a"), Err: errors.New("no")}, time.Now())
		r.hurry(0, time.Now())
		time.Sleep(3 * time.Second)
		assert.True(t, r.due(time.Now()))
	})
}

func TestARefusedSliceIsNotMadeAgainWithoutFieldsThatItNeeds(t *testing.T) {
	r, step := newRefusals(time.Hour), create(0, "a")
	assert.Equal(t, target.Unchanged, r.nextLimit(target.NoNewTaints, step, 1, false))
	assert.Equal(t, target.Empty, r.nextLimit(target.NoNewTaints, step, 1, true))
}

func TestASliceThatCannotBeMadeAsItWasLosesItsTaintedDevicesFirst(t *testing.T) {
	r, create := newRefusals(time.Second), plan.Step{Verb: plan.Create, Body: body.Encode(fixture.Sketch("healthy sick!"))}
	assert.Equal(t, target.NoTaints, r.nextLimit(target.NoNewTaints, create, 1, true))
	assert.Equal(t, target.Empty, r.nextLimit(target.NoTaints, create, 1, true))
}

func TestASliceThatCannotGoBackToItsTaintsDoesWithoutThem(t *testing.T) {
	revision := plan.Revision{Generation: 1, Count: 2}
	stored := &plan.Slice{Revision: revision, Body: body.Encode(fixture.Sketch("healthy"))}
	update := plan.Step{Verb: plan.Update, Old: stored, Revision: revision, Body: body.Encode(fixture.Sketch("healthy sick!"))}
	r := newRefusals(time.Second)
	assert.Equal(t, target.NoTaints, r.nextLimit(target.Unchanged, update, 1, false))
}

func TestARefusalThatSpoilsNothingDoesNotChangeTheSuspect(t *testing.T) {
	r := newRefusals(time.Second)
	refuse := func(index int, device string, risky bool) {
		step := plan.Step{Verb: plan.Create, Index: index, Body: body.Encode(fixture.Sketch(device))}
		r.steps[refusalKey(step)] = refusal{}
		r.accuse(plan.Plan{Stages: [][]plan.Step{{step}}, Risky: risky})
	}
	refuse(1, "a", false)
	assert.Equal(t, 1, r.suspect)
	refuse(2, "b", true)
	refuse(1, "a", false)
	assert.Equal(t, 2, r.suspect)
}
