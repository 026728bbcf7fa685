package listwatch_test

import (
	"context"
	"slices"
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
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"

	"github.com/slicekeeper/slicekeeper/internal/kube/listwatch"
	"github.com/slicekeeper/slicekeeper/internal/testcluster/memserver"
)

// follower follows the slices of an in-memory server on a fake clock.
type follower struct {
	*testing.T
	*memserver.Server

	mu sync.Mutex
	// seen has the driver of each slice at the last call of Changed.
	seen    map[string]string
	failure error
}

func simulate(t *testing.T, test func(f *follower)) {
	synctest.Test(t, func(t *testing.T) { test(&follower{T: t, Server: memserver.New()}) })
}

func (f *follower) start(fieldSelector string) {
	client := f.Client(-1, 0).ResourceV1().ResourceSlices()
	source := listwatch.Source{
		Type: &resourceapi.ResourceSlice{}, FieldSelector: fieldSelector, Watch: client.Watch,
		List: func(ctx context.Context, fieldSelector string) (runtime.Object, error) {
			return client.List(ctx, metav1.ListOptions{FieldSelector: fieldSelector})
		},
	}
	go listwatch.Run(f.Context(), source, listwatch.Handlers{
		Changed:  f.record,
		Failed:   func(err error, _ bool) { f.setFailure(err) },
		Watching: func() { f.setFailure(nil) },
	})
	pass(time.Minute)
}

func (f *follower) record(store cache.Store) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.seen = map[string]string{}
	for _, object := range store.List() {
		slice := object.(*resourceapi.ResourceSlice)
		f.seen[slice.Name] = slice.Spec.Driver
	}
}

func (f *follower) setFailure(err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.failure = err
}

func (f *follower) state() (seen map[string]string, failure error) {
	synctest.Wait()
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.seen, f.failure
}

func (f *follower) shows(want map[string]string) {
	f.Helper()
	seen, failure := f.state()
	assert.NoError(f, failure)
	assert.Equal(f, want, seen)
}

func (f *follower) create(name, driver string) {
	slice := &resourceapi.ResourceSlice{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: resourceapi.ResourceSliceSpec{Driver: driver}}
	_, err := f.Apply(memserver.Request{Verb: "create", Name: name, Slice: slice})
	require.NoError(f, err)
}

func (f *follower) takeFullLists() []memserver.Request {
	synctest.Wait()
	return slices.DeleteFunc(f.TakeRequests(), func(r memserver.Request) bool { return !r.IsFullList() })
}

func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func TestAServerThatWentBackIsListedAgain(t *testing.T) {
	simulate(t, func(f *follower) {
		backup := f.Backup()
		f.create("a", "lost")
		f.start("")
		f.Restore(backup)
		pass(time.Second)
		f.shows(map[string]string{})
		f.create("b", "new")
		f.shows(map[string]string{"b": "new"})
	})
}

func TestAnObjectThatComesBackWithTheSameResourceVersionIsAChange(t *testing.T) {
	simulate(t, func(f *follower) {
		backup := f.Backup()
		f.create("a", "lost")
		f.start("")
		f.Admit(func(memserver.Request) error { return syscall.ECONNREFUSED })
		f.Restore(backup)
		f.create("a", "new")
		pass(time.Hour)
		_, failure := f.state()
		require.ErrorIs(f, failure, syscall.ECONNREFUSED)

		f.Admit(nil)
		pass(30 * time.Second)
		f.shows(map[string]string{"a": "new"})
	})
}

func TestARestoreBetweenAListAndItsWatchIsNoticed(t *testing.T) {
	for name, outage := range map[string]func() error{
		"the watch is refused": func() error { return syscall.ECONNREFUSED },
		"the watch is held":    func() error { time.Sleep(20 * time.Second); return nil },
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(f *follower) {
				backup := f.Backup()
				f.create("a", "lost")
				f.Admit(func(r memserver.Request) error {
					if r.Verb != "watch" {
						return nil
					}
					f.Admit(nil)
					f.Restore(backup)
					f.create("b", "new")
					return outage()
				})
				f.start("")
				f.shows(map[string]string{"b": "new"})
			})
		})
	}
}

func TestAServerThatIsAlwaysSlowIsStillWatched(t *testing.T) {
	simulate(t, func(f *follower) {
		f.Admit(func(memserver.Request) error { time.Sleep(8 * time.Second); return nil })
		f.start("")
		assert.Len(f, f.takeFullLists(), 2)
		f.create("a", "new")
		f.shows(map[string]string{"a": "new"})
		pass(time.Hour)
		assert.Empty(f, f.TakeRequests())
	})
}

func TestACheckThatIsNeverAnsweredIsGivenUp(t *testing.T) {
	simulate(t, func(f *follower) {
		f.start("")
		f.Admit(func(r memserver.Request) error {
			f.Admit(nil)
			<-r.Cancelled()
			return context.Canceled
		})
		f.BreakWatches()
		f.create("a", "new")
		pass(10 * time.Second)
		f.shows(map[string]string{"a": "new"})
	})
}

func TestResumingAsksForNothingWithinTheSameRights(t *testing.T) {
	for selector, want := range map[string]string{
		"":                    "metadata.name!=none,metadata.name=none",
		"spec.nodeName=":      "metadata.name!=none,metadata.name=none,spec.nodeName=",
		"metadata.name=rules": "metadata.name!=rules,metadata.name=rules",
	} {
		simulate(t, func(f *follower) {
			f.start(selector)
			f.TakeRequests()
			f.BreakWatches()
			pass(time.Hour)

			var got []string
			for _, r := range f.TakeRequests() {
				got = append(got, r.Verb+" "+r.FieldSelector)
			}
			assert.Equal(f, []string{"list " + want, "watch " + selector}, got)
		})
	}
}

func TestListsBackOffUntilAWatchDelivers(t *testing.T) {
	simulate(t, func(f *follower) {
		refuseWatches := func(r memserver.Request) error {
			if r.Verb == "watch" {
				return apierrors.NewTooManyRequests("busy", 0)
			}
			return nil
		}
		f.Admit(refuseWatches)
		f.start("")
		f.TakeRequests()
		pass(10 * time.Minute)
		assert.InDelta(f, 30, len(f.takeFullLists()), 10, "one every 15 to 30 seconds")

		f.Admit(nil)
		pass(time.Minute)
		f.create("a", "new")
		f.takeFullLists()
		f.Admit(refuseWatches)
		f.BreakWatches()
		pass(time.Second)
		assert.NotEmpty(f, f.takeFullLists())
	})
}

func TestTheServerMayAskForALongerPause(t *testing.T) {
	simulate(t, func(f *follower) {
		f.Admit(func(memserver.Request) error { return apierrors.NewTooManyRequests("busy", 100) })
		f.start("")
		assert.Len(f, f.takeFullLists(), 1)
		pass(time.Minute)
		assert.Len(f, f.takeFullLists(), 1)
	})
}
