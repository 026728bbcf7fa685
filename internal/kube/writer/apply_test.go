package writer

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/slicekeeper/slicekeeper/internal/pool/body"
	"github.com/slicekeeper/slicekeeper/internal/pool/plan"
	"github.com/slicekeeper/slicekeeper/internal/testcluster/fixture"
)

var first = plan.Revision{Generation: 1, Count: 2}

func slice(index int, version string) *plan.Slice {
	return &plan.Slice{Meta: metav1.ObjectMeta{Name: fmt.Sprint(index), ResourceVersion: version}, Index: index, Revision: first}
}

func write(index int, old *plan.Slice, words string) plan.Step {
	step := plan.Step{Verb: plan.Update, Index: index, Old: old, Revision: first, Body: body.Encode(fixture.Sketch(words))}
	if old == nil {
		step.Verb = plan.Create
	}
	return step
}

func byIndex(step plan.Step) string { return fmt.Sprint(step.Index) }

func stages(steps ...[]plan.Step) plan.Plan { return plan.Plan{Stages: steps, Revision: first} }

func TestALostUpdateIsFencedUnlessThePlanSettlesIt(t *testing.T) {
	own := []*plan.Slice{slice(0, "1"), slice(1, "2")}
	lost, changed, other := write(0, own[0], "x"), write(0, own[0], "y"), write(1, own[1], "x")
	for name, test := range map[string]struct {
		plan   plan.Plan
		fenced bool
	}{
		"no plan":                    {stages(), true},
		"another slice":              {stages([]plan.Step{other}), true},
		"the same write again":       {stages([]plan.Step{lost, other}), false},
		"the same write, but later":  {stages([]plan.Step{other}, []plan.Step{lost}), true},
		"another content, alone":     {stages([]plan.Step{changed}, []plan.Step{other}), false},
		"another content, with more": {stages([]plan.Step{changed, other}), true},
	} {
		u := Unanswered{}
		u.add("0", lost)
		assert.Equal(t, test.fenced, len(u.Fences(test.plan, own, byIndex)) == 1, name)
	}
}

func TestALostUpdateIsRememberedUntilItsSliceChanges(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		u, own := Unanswered{}, []*plan.Slice{slice(0, "1")}
		u.add("0", write(0, own[0], "x"))
		u.add("0", write(0, own[0], "y"))
		time.Sleep(24 * time.Hour)
		u.Prune(own)
		devices, _ := u.Devices(own)
		assert.Equal(t, sets.New("x", "y"), devices)

		u.Prune([]*plan.Slice{slice(0, "2")})
		assert.Empty(t, u)
	})
}

func TestALostCreateIsNeverFencedButLeftBehind(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		u, own := Unanswered{}, []*plan.Slice{slice(0, "1")}
		lost, edit := write(1, nil, "x"), write(0, own[0], "x")
		u.add("1", lost)
		assert.Empty(t, u.Fences(stages(), own, byIndex))
		assert.False(t, u.Collide(stages([]plan.Step{lost}), own, byIndex))
		assert.True(t, u.Collide(stages([]plan.Step{edit}, []plan.Step{write(1, nil, "y")}), own, byIndex))
		assert.EqualValues(t, 2, u.Spare(0))

		time.Sleep(lifetime)
		u.Prune(own)
		assert.True(t, u.NeedList(own), "it may have landed unseen")
		u.Prune(own)
		assert.Empty(t, u)
	})
}

func TestOnlyFailuresBetweenSuccessesOfOthersAmountToARefusal(t *testing.T) {
	s := strikes{}
	for range 100 {
		assert.False(t, s.add(attempt{slice: "outage"}, 7))
	}
	for passed := range uint64(maxStrikes) {
		assert.False(t, s.add(attempt{slice: "bad"}, passed))
	}
	assert.True(t, s.add(attempt{slice: "bad"}, maxStrikes))
	assert.False(t, s.add(attempt{slice: "bad"}, maxStrikes+1))
	assert.True(t, s.add(attempt{slice: "bad"}, maxStrikes+2), "the next refusal takes fewer")
}

func TestOnlyNewContentThatCouldSpoilAUsablePoolGetsADryRun(t *testing.T) {
	own := []*plan.Slice{slice(0, "1"), slice(1, "2")}
	own[1].Body = body.Encode(fixture.Sketch("same"))
	lock, same, passed, added := write(0, own[0], "x"), write(1, own[1], "same"), write(2, nil, "y"), write(3, nil, "z")
	renewal, a := plan.Plan{Stages: [][]plan.Step{{lock}, {same, passed, added}}, Risky: true}, Answers{}
	a.learn(passed.Body, passed.Body)
	assert.Equal(t, []plan.Step{added}, a.DryRuns(renewal, own, false))
	assert.Empty(t, a.DryRuns(renewal, own[:1], false), "an incomplete pool")
	assert.Empty(t, a.DryRuns(renewal, nil, false), "a new pool")

	a.KeepOnly(sets.New(added.Body.Key()))
	assert.Empty(t, a, "content that is no longer wanted")
}
