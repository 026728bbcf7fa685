package desired

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/slicekeeper/slicekeeper/internal/pool/body"
	"github.com/slicekeeper/slicekeeper/internal/pool/input"
	"github.com/slicekeeper/slicekeeper/internal/pool/validate"
	"github.com/slicekeeper/slicekeeper/internal/testcluster/fixture"
)

func submit(s *Store, words string, generation int64) []Change {
	draft := input.Draft{Pool: "p", Specs: []body.Spec{fixture.Sketch(words)}, Settings: input.Settings{Generation: generation}}
	return s.Submit("p", draft.Seal(validate.Rules{NodeLocal: true}, s.Submitted("p")))
}

func edit(t *testing.T, s *Store, device string, taint *resourceapi.DeviceTaint) []Change {
	changes, err := s.EditTaint("p", device, fixture.Unhealthy.Key, taint)
	require.Nil(t, err)
	return changes
}

func snapshot(s *Store) Pool {
	pool, _ := s.Snapshot("p")
	return pool
}

func TestOnlyAChangeMakesARevision(t *testing.T) {
	s := New(validate.Rules{}, nil)
	assert.Len(t, submit(s, "a b!", 0), 1)
	assert.Empty(t, submit(s, "a b!", 0))
	assert.Empty(t, edit(t, s, "a", nil), "a has no such taint")
	assert.True(t, edit(t, s, "a", &fixture.Unhealthy)[0].BadNews)
	assert.Empty(t, edit(t, s, "a", &fixture.Unhealthy))
	assert.Empty(t, submit(s, "a b!", 0))
	assert.False(t, edit(t, s, "a", nil)[0].BadNews)
	assert.Empty(t, snapshot(s).Taints)

	assert.Len(t, edit(t, s, "b", nil), 1)
	assert.Empty(t, edit(t, s, "b", nil))
	assert.True(t, submit(s, "a b!", 0)[0].BadNews, "the submitted taint is back")
}

func TestASnapshotNeverChanges(t *testing.T) {
	s := New(validate.Rules{}, nil)
	submit(s, "a b", 0)
	edit(t, s, "a", &fixture.Unhealthy)
	before := snapshot(s)
	edit(t, s, "a", nil)
	edit(t, s, "b", &fixture.Unhealthy)
	assert.Equal(t, []string{"a"}, sets.List(sets.KeySet(before.Taints)))
	assert.Equal(t, []string{"b"}, sets.List(sets.KeySet(snapshot(s).Taints)))
}

func TestATaintGoesWithItsDeviceOnlyIfTheInputIsValid(t *testing.T) {
	s := New(validate.Rules{}, nil)
	submit(s, "a b", 0)
	edit(t, s, "a", &fixture.Unhealthy)
	submit(s, "b b", 0)
	assert.Len(t, snapshot(s).Taints, 1)
	submit(s, "b", 0)
	assert.Empty(t, snapshot(s).Taints)
}

func TestEachRaiseOfTheGenerationCounts(t *testing.T) {
	s := New(validate.Rules{}, nil)
	for _, generation := range []int64{5, 5, 6, 2, 3} {
		submit(s, "a", generation)
	}
	assert.Equal(t, 2, snapshot(s).Raises)
}

func TestALeftoverIsAPoolOutsideAStatedSet(t *testing.T) {
	s := New(validate.Rules{}, nil)
	submit(s, "a", 0)
	assert.False(t, s.IsLeftover("q"))

	removed := s.StateWholeSet(sets.New("named"))
	require.Len(t, removed, 1)
	assert.True(t, s.IsLeftover("q"))
	assert.False(t, s.IsLeftover("named"))
	assert.False(t, s.IsLeftover("p"), "it is being removed already")

	assert.False(t, s.Forget("p", removed[0].Revision-1))
	assert.True(t, s.Forget("p", removed[0].Revision))
	assert.True(t, s.IsLeftover("p"))
}
