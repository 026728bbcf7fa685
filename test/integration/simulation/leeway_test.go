package simulation

import (
	"sync"
	"time"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/slicekeeper/slicekeeper/internal/testcluster/memserver"
)

// deadline is how long bad news may take once a write is possible.
const deadline = 5 * time.Second

// leeway keeps track of what no publisher can help: times at which no write is
// possible, and writes that nothing can stop.
type leeway struct {
	mu sync.Mutex
	// hindrances counts what keeps a write from being possible, and possibleSince
	// is when there last was any.
	hindrances    int
	possibleSince time.Time
	// unstoppable names the slice of such a write while it arrives, and
	// excusedUntil is when what it did must have been repaired.
	unstoppable  string
	excusedUntil time.Time
	// deleted holds the slices that are gone, and removedAt is when the driver last removed each pool.
	deleted   sets.Set[string]
	removedAt map[string]time.Time
	// slices holds each slice, and unfencedAt when admission last refused to take it again as it is.
	slices     map[string]*resourceapi.ResourceSlice
	unfencedAt map[string]time.Time
}

func newLeeway() *leeway {
	return &leeway{
		deleted: sets.New[string](), removedAt: map[string]time.Time{},
		slices: map[string]*resourceapi.ResourceSlice{}, unfencedAt: map[string]time.Time{},
	}
}

// hinder notes that no write is possible until the returned function is called.
func (l *leeway) hinder() (over func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.hindrances++
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.hindrances--
		l.possibleSince = time.Now()
		if time.Now().Before(l.excusedUntil) {
			l.extend(time.Now().Add(deadline))
		}
	}
}

func (l *leeway) hindered() { l.hinder()() }

// overdue reports whether bad news of some age has had its time.
func (l *leeway) overdue(since time.Time) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.hindrances == 0 && min(time.Since(since), time.Since(l.possibleSince)) > deadline
}

// excuseWrite is for a write whose sender has crashed, for an update whose fence was
// refused, and for a create, which has no precondition, once its pool has been deleted under it.
func (l *leeway) excuseWrite(slice string) (arrived func()) {
	set := func(name string) {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.unstoppable = name
	}
	set(slice)
	return func() { set("") }
}

// stored starts the time for a repair if the slice is that of such a write.
func (l *leeway) stored(event watch.EventType, slice *resourceapi.ResourceSlice) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if event == watch.Deleted {
		l.deleted.Insert(slice.Name)
	} else {
		l.deleted.Delete(slice.Name)
	}
	l.slices[slice.Name] = slice
	if slice.Name == l.unstoppable {
		l.possibleSince = time.Now()
		l.extend(time.Now().Add(deadline))
	}
}

func (l *leeway) poolRemoved(pool string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.removedAt[pool] = time.Now()
}

// wasDeleted reports whether a late create would bring back what was deleted. A
// slice that never came to exist goes with its pool.
func (l *leeway) wasDeleted(create memserver.Request) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.deleted.Has(create.Name) || l.removedAt[create.Slice.Spec.Pool.Name].After(create.At)
}

// refused takes note of a request that admission has refused, if it is a fence.
func (l *leeway) refused(r memserver.Request) {
	l.mu.Lock()
	defer l.mu.Unlock()
	old := l.slices[r.Name]
	if r.Verb == "update" && !r.DryRun && old != nil && equality.Semantic.DeepEqual(old.Spec, r.Slice.Spec) {
		l.unfencedAt[r.Name] = time.Now()
	}
}

func (l *leeway) fenceWasRefused(update memserver.Request) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.unfencedAt[update.Name].After(update.At)
}

func (l *leeway) excuseUntil(until time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.extend(until)
}

func (l *leeway) extend(until time.Time) {
	if until.After(l.excusedUntil) {
		l.excusedUntil = until
	}
}

// excused reports whether the stored slices may be wrong for now.
func (l *leeway) excused() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return time.Now().Before(l.excusedUntil)
}
