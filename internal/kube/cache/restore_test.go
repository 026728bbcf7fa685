package cache_test

import (
	"errors"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	resourceapi "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slicekeeper/slicekeeper/internal/kube/apiclient"
	"github.com/slicekeeper/slicekeeper/internal/kube/cache"
	"github.com/slicekeeper/slicekeeper/internal/kube/ownership"
	"github.com/slicekeeper/slicekeeper/internal/pool/plan"
	"github.com/slicekeeper/slicekeeper/internal/testcluster/memserver"
)

// restorable is a watched server with a backup that holds the slice "old".
type restorable struct {
	*testing.T
	*memserver.Server
	view    *cache.View
	watcher *cache.Watcher
	backup  memserver.Backup

	mu        sync.Mutex
	health    error
	connected []bool
}

func withBackup(t *testing.T, test func(r *restorable), pools ...string) {
	synctest.Test(t, func(t *testing.T) {
		r := &restorable{T: t, Server: memserver.New(), view: cache.New(ownership.NewScope("d", nil, pools))}
		r.TimeOutWatches()
		r.create("old")
		r.backup = r.Backup()
		r.watcher = cache.NewWatcher(r.view, apiclient.New(r.Client(-1, 0), 1), cache.Handlers{
			Synced: func() {}, Changed: func(cache.Change) {}, Event: func(string) {},
			Health: func(err error) {
				r.mu.Lock()
				defer r.mu.Unlock()
				r.health = err
			},
			Connected: func(connected bool) {
				r.mu.Lock()
				defer r.mu.Unlock()
				r.connected = append(r.connected, connected)
			},
		})
		go func() { assert.NoError(t, r.watcher.Run(t.Context())) }()
		pass(time.Minute)
		r.TakeRequests()
		test(r)
	})
}

func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func (r *restorable) create(name string) *resourceapi.ResourceSlice {
	created, err := r.Apply(memserver.Request{Verb: "create", Name: name, Slice: &resourceapi.ResourceSlice{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       resourceapi.ResourceSliceSpec{Driver: "d", Pool: resourceapi.ResourcePool{Name: "p"}},
	}})
	require.NoError(r, err)
	require.IsType(r, &resourceapi.ResourceSlice{}, created)
	return created.(*resourceapi.ResourceSlice)
}

func (r *restorable) shown() (names []string) {
	synctest.Wait()
	seen, _ := r.view.Pool("p")
	for _, slice := range seen {
		names = append(names, slice.Meta.Name)
	}
	return names
}

func (r *restorable) reports() (connected []bool, health error) {
	synctest.Wait()
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.connected), r.health
}

// recovers checks that the view catches up within a minute, and then follows.
func (r *restorable) recovers(names ...string) {
	r.Helper()
	pass(time.Minute)
	assert.ElementsMatch(r, names, r.shown())
	r.create("next")
	assert.ElementsMatch(r, append(names, "next"), r.shown())
	connected, health := r.reports()
	assert.NoError(r, health)
	assert.Equal(r, []bool{false, true}, connected)
}

func TestARestoreIsNoticedThoughNoRequestFails(t *testing.T) {
	withBackup(t, func(r *restorable) {
		r.create("lost")
		require.Len(r, r.shown(), 2)
		r.Restore(r.backup)
		r.recovers("old")
	})
}

func TestARestoreIsNoticedJustAsTheWatchTimesOut(t *testing.T) {
	withBackup(t, func(r *restorable) {
		r.create("lost")
		restored := make(chan struct{})
		r.Admit(func(memserver.Request) error {
			r.Admit(nil)
			r.Restore(r.backup)
			close(restored)
			return nil
		})
		<-restored
		r.recovers("old")
	})
}

func TestARestoreIsNoticedThoughTheResourceVersionHasCaughtUp(t *testing.T) {
	fail := func(err error) func(<-chan struct{}) error { return func(<-chan struct{}) error { return err } }
	for name, outage := range map[string]func(over <-chan struct{}) error{
		"connections are refused": fail(syscall.ECONNREFUSED),
		"connections are reset":   fail(syscall.ECONNRESET),
		"a proxy answers 503":     fail(apierrors.NewServiceUnavailable("no backend")),
		"the server answers 429":  fail(apierrors.NewTooManyRequests("starting", 0)),
		"a proxy holds requests":  func(over <-chan struct{}) error { <-over; return nil },
	} {
		for _, length := range []time.Duration{6 * time.Second, time.Hour} {
			t.Run(name+" for "+length.String(), func(t *testing.T) {
				withBackup(t, func(r *restorable) {
					r.create("lost")
					require.Len(r, r.shown(), 2)
					over := make(chan struct{})
					r.Admit(func(memserver.Request) error { return outage(over) })
					r.Restore(r.backup)
					r.create("new")
					pass(length)
					r.Admit(nil)
					close(over)
					r.recovers("old", "new")
				})
			})
		}
	}
}

func TestARestoreUndoesWhatTheViewKnewAheadOfTheWatch(t *testing.T) {
	for name, getAhead := range map[string]func(*restorable){
		"our create": func(r *restorable) { r.view.Stored("p", plan.Observe(r.create("lost"))) },
		"our delete": func(r *restorable) {
			old, _ := r.view.Pool("p")
			_, err := r.Apply(memserver.Request{Verb: "delete", Name: "old"})
			require.NoError(r, err)
			r.view.Deleted("p", old[0])
		},
		"a list of the pool": func(r *restorable) {
			r.create("lost")
			require.NoError(r, r.watcher.Refresh(r.Context(), "p"))
		},
	} {
		t.Run(name, func(t *testing.T) {
			withBackup(t, func(r *restorable) {
				r.StallWatches(true)
				getAhead(r)
				r.Admit(func(memserver.Request) error { return errors.New("down") })
				r.Restore(r.backup)
				r.StallWatches(false)
				pass(time.Second)
				r.Admit(nil)
				r.recovers("old")
			})
		})
	}
}

func TestARestoreMayComeWithADowngrade(t *testing.T) {
	withBackup(t, func(r *restorable) {
		r.create("lost")
		require.Len(r, r.shown(), 2)
		r.Admit(func(request memserver.Request) error {
			if strings.Contains(request.FieldSelector, "spec.pool.name") {
				return apierrors.NewBadRequest("field label not supported")
			}
			return nil
		})
		r.Restore(r.backup)
		r.recovers("old")
	}, "p")
}

func TestAWatchThatTimesOutOrIsClosedResumesWithoutAList(t *testing.T) {
	withBackup(t, func(r *restorable) {
		pass(time.Hour)
		connected, _ := r.reports()
		assert.Empty(r, connected, "a timeout is no break")

		r.create("seen")
		require.Len(r, r.shown(), 2)
		r.StallWatches(true)
		r.create("missed")
		r.BreakWatches()
		r.StallWatches(false)
		assert.Len(r, r.shown(), 3)

		requests := r.TakeRequests()
		assert.False(r, slices.ContainsFunc(requests, memserver.Request.IsFullList))
		assert.LessOrEqual(r, len(requests), 2*(12+1), "two requests for each watch, which lasts five minutes or more")
	})
}
