package cache

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/slicekeeper/slicekeeper/internal/kube/ownership"
	"github.com/slicekeeper/slicekeeper/internal/pool/plan"
)

func slice(uid, version int) *resourceapi.ResourceSlice {
	return &resourceapi.ResourceSlice{
		ObjectMeta: metav1.ObjectMeta{Name: "s", UID: types.UID(strconv.Itoa(uid)), ResourceVersion: strconv.Itoa(version)},
		Spec:       resourceapi.ResourceSliceSpec{Driver: "d", Pool: resourceapi.ResourcePool{Name: "p", Generation: int64(version)}},
	}
}

// state is a slice's history: what was written, and whether that deleted it.
type state struct {
	*resourceapi.ResourceSlice
	deleted bool
}

func (s state) items() []resourceapi.ResourceSlice {
	if s.deleted {
		return nil
	}
	return []resourceapi.ResourceSlice{*s.ResourceSlice}
}

func TestASharedCopyNeverReplacesAnotherVersion(t *testing.T) {
	v := New(ownership.NewScope("d", nil, nil))
	v.replace(allPools, []resourceapi.ResourceSlice{*slice(0, 2)}, "2")
	v.Share("p", plan.Observe(slice(0, 9)))
	assert.Equal(t, "2", v.pools["p"]["s"].Meta.ResourceVersion)
}

func TestTheViewIsNeverOlderThanOurWritesAndEndsUpCurrent(t *testing.T) {
	for seed := range uint64(500) {
		r := rand.New(rand.NewPCG(seed, 0))
		v := New(ownership.NewScope("d", nil, nil))
		// The index is the resource version.
		history := []state{{}, {slice(0, 1), true}}
		v.replace(allPools, nil, "1")
		delivered, ours := 1, 1
		deliver := func() {
			delivered++
			v.event(allPools, history[delivered].ResourceSlice, history[delivered].deleted)
		}
		shows := func(s state) bool {
			seen, _ := v.Pool("p")
			return s.deleted && len(seen) == 0 || !s.deleted && len(seen) == 1 && seen[0].Meta.ResourceVersion == s.ResourceVersion
		}

		for range 40 {
			now := len(history) - 1
			switch last := history[now]; r.IntN(6) {
			case 0, 1, 2:
				next := state{slice(now+1, now+1), !last.deleted && r.IntN(2) == 0}
				if !last.deleted {
					next.UID = last.UID
				}
				history = append(history, next)
				if !shows(last) || r.IntN(2) == 0 {
					break // Someone else's write.
				}
				for delivered <= now && r.IntN(2) == 0 { // The echo may outrun the reply.
					deliver()
				}
				if ours = now + 1; next.deleted {
					v.Deleted("p", plan.Observe(last.ResourceSlice))
				} else {
					v.Stored("p", plan.Observe(next.ResourceSlice))
				}
			case 3:
				for delivered < now && r.IntN(3) > 0 {
					deliver()
				}
			case 4: // A list of the stream, which may have been on its way for a while.
				delivered += r.IntN(now - delivered + 1)
				v.replace(allPools, history[delivered].items(), fmt.Sprint(delivered))
			case 5:
				v.refreshed("p", &resourceapi.ResourceSliceList{ListMeta: metav1.ListMeta{ResourceVersion: fmt.Sprint(now)}, Items: last.items()}, 0)
				ours = now
			}
			require.True(t, slices.ContainsFunc(history[ours:], shows), "seed %d", seed)
		}

		for delivered < len(history)-1 {
			deliver()
		}
		require.True(t, shows(history[delivered]), "seed %d", seed)
		require.Empty(t, v.listed, "seed %d", seed)
		require.Equal(t, history[delivered].deleted, len(v.pools) == 0, "seed %d", seed)
	}
}

func TestARestoredEtcdIsBelieved(t *testing.T) {
	v := New(ownership.NewScope("d", nil, nil))
	v.replace(allPools, nil, "100")
	v.Stored("p", plan.Observe(slice(1, 101)))
	assert.Len(t, v.replace(allPools, nil, "50"), 1)
	assert.Empty(t, v.Pools())
}

func TestOnlyTheChangeThatOurWriteIsMakingIsAnEcho(t *testing.T) {
	v := New(ownership.NewScope("d", nil, nil))
	isEcho := func(version int, deleted bool) bool {
		changes := v.event(allPools, slice(1, version), deleted)
		require.Len(t, changes, 1)
		return changes[0].Echo
	}
	done := v.Writing("s", plan.Step{Verb: plan.Update, Revision: plan.Revision{Generation: 2}, Body: plan.Observe(slice(1, 2)).Body})
	assert.False(t, isEcho(1, false), "another write")
	assert.True(t, isEcho(2, false))
	assert.False(t, isEcho(3, true), "another's delete")
	done()

	done = v.Writing("s", plan.Step{Verb: plan.Delete})
	assert.False(t, isEcho(4, false), "another's create")
	done()
	assert.False(t, isEcho(5, true), "after the reply")
}

func TestAListMendsOnlyWhatWasStaleBeforeIt(t *testing.T) {
	v := New(ownership.NewScope("d", nil, nil))
	v.MarkStale("p")
	_, askedAt := v.Pool("p")
	v.MarkStale("q")
	v.refreshed(allPools, &resourceapi.ResourceSliceList{ListMeta: metav1.ListMeta{ResourceVersion: "1"}}, askedAt)
	assert.False(t, v.Stale("p"))
	assert.True(t, v.Stale("q"))
}

func TestOurDeleteDoesNotHideASuccessorOfTheSameName(t *testing.T) {
	v := New(ownership.NewScope("d", nil, nil))
	v.event(allPools, slice(2, 3), false)
	v.Deleted("p", plan.Observe(slice(1, 1)))
	seen, _ := v.Pool("p")
	assert.Len(t, seen, 1)
}
