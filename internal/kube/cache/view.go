// Package cache knows the slices in a controller's scope.
//
// It merges three sources: the watch, the replies to our own writes, and lists
// of single pools. Resource versions decide which is newer, so the view is never
// older than our own writes, however far the watch lags, and nothing expires.
package cache

import (
	"cmp"
	"maps"
	"slices"
	"sync"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/resourceversion"

	"github.com/slicekeeper/slicekeeper/internal/kube/ownership"
	"github.com/slicekeeper/slicekeeper/internal/pool/body"
	"github.com/slicekeeper/slicekeeper/internal/pool/plan"
)

// allPools names the stream that covers the whole scope. Any other stream is
// named after its one pool.
const allPools = ""

// Change says that someone else may have changed a pool.
type Change struct {
	Pool string
	// Version tells whether a [View.Pool] call has already seen the change.
	Version uint64
	// Echo is set if it is the very change that a write of ours is making, and so
	// the watch has most likely just outrun the reply.
	Echo bool
}

// View is safe for concurrent use.
type View struct {
	scope ownership.Scope

	mu      sync.Mutex
	version uint64
	pools   map[string]map[string]entry // by pool and slice name
	// streams holds the resource version that each stream has reached.
	streams map[string]string
	// listed holds the resource version of pools that were listed ahead of
	// their stream, until it catches up.
	listed map[string]string
	// stale holds the pools that need a list, each with the version at which that was found.
	stale map[string]uint64
	// writing holds our writes that are in flight, by slice name.
	writing map[string]plan.Step
}

type entry struct {
	*plan.Slice
	// deleted is set from our delete until the watch confirms it.
	deleted bool
	// beforeList is set if the entry is older than its stream's latest request for a list.
	beforeList bool
}

// New returns an empty view.
func New(scope ownership.Scope) *View {
	return &View{
		scope:   scope,
		pools:   map[string]map[string]entry{},
		streams: map[string]string{},
		listed:  map[string]string{},
		stale:   map[string]uint64{},
		writing: map[string]plan.Step{},
	}
}

// Pool returns a pool's slices in name order, whoever owns them, and the view's version.
func (v *View) Pool(name string) ([]*plan.Slice, uint64) {
	v.mu.Lock()
	defer v.mu.Unlock()
	var result []*plan.Slice
	for _, e := range v.pools[name] {
		if !e.deleted {
			result = append(result, e.Slice)
		}
	}
	slices.SortFunc(result, func(a, b *plan.Slice) int { return cmp.Compare(a.Meta.Name, b.Meta.Name) })
	return result, v.version
}

// Pools returns the names of the pools that may have slices, in order.
func (v *View) Pools() []string {
	v.mu.Lock()
	defer v.mu.Unlock()
	return slices.Sorted(maps.Keys(v.pools))
}

// Writing records that we are about to write a slice. The caller calls done once
// it has recorded the reply.
func (v *View) Writing(sliceName string, step plan.Step) (done func()) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.writing[sliceName] = step
	return func() {
		v.mu.Lock()
		defer v.mu.Unlock()
		delete(v.writing, sliceName)
	}
}

// Stored records the reply to our create or update.
func (v *View) Stored(pool string, slice *plan.Slice) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.isNews(pool, slice) {
		v.set(pool, slice.Meta.Name, entry{Slice: slice})
	} else {
		v.share(pool, slice) // The watch was faster.
	}
}

// Share swaps a slice for an equal copy that shares its content with the input.
// The copy is no news: the view may have moved on, or back, since it was made.
func (v *View) Share(pool string, slice *plan.Slice) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.share(pool, slice)
}

func (v *View) share(pool string, slice *plan.Slice) {
	if e := v.pools[pool][slice.Meta.Name]; e.Slice != nil && e.Meta.ResourceVersion == slice.Meta.ResourceVersion {
		e.Slice = slice
		v.pools[pool][slice.Meta.Name] = e
	}
}

// Deleted records that we deleted a slice that had no finalizers.
func (v *View) Deleted(pool string, slice *plan.Slice) {
	v.mu.Lock()
	defer v.mu.Unlock()
	// Otherwise the watch was faster.
	if e, ok := v.pools[pool][slice.Meta.Name]; ok && e.Meta.UID == slice.Meta.UID {
		v.set(pool, slice.Meta.Name, entry{Slice: e.Slice, deleted: true})
	}
}

// MarkStale records that a reply has shown the view of a pool to be behind.
func (v *View) MarkStale(pool string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.version++
	v.stale[pool] = v.version
}

// Stale reports whether a pool needs a list.
func (v *View) Stale(pool string) bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.stale[pool] > 0
}

// refreshed records a list of one pool or of all, which was asked for at a
// version of the view. It brings every pool in it up to date, not only the one
// that needed it.
func (v *View) refreshed(selected string, list *resourceapi.ResourceSliceList, askedAt uint64) (changes []Change) {
	found := v.group(list.Items, selected)
	v.mu.Lock()
	defer v.mu.Unlock()
	v.addMissing(found, selected)
	for _, name := range slices.Sorted(maps.Keys(found)) {
		if !Newer(list.ResourceVersion, v.position(name)) {
			continue
		}
		if v.replacePool(name, found[name], list.ResourceVersion) {
			changes = append(changes, Change{Pool: name, Version: v.version})
		}
		v.listed[name] = list.ResourceVersion
	}
	maps.DeleteFunc(v.stale, func(name string, since uint64) bool {
		return since <= askedAt && (selected == allPools || selected == name)
	})
	return changes
}

// addMissing adds the pools that a list covers but has no slice of.
func (v *View) addMissing(found map[string]map[string]*plan.Slice, selected string) {
	names := []string{selected}
	if selected == allPools {
		names = slices.AppendSeq(slices.Collect(maps.Keys(v.pools)), maps.Keys(v.stale))
	}
	for _, name := range names {
		if _, ok := found[name]; !ok {
			found[name] = nil
		}
	}
}

// listing records that a stream is about to list. The answer is newer than all
// that is known now, which resource versions do not show after a restore of etcd.
func (v *View) listing(stream string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	covers := func(pool string) bool { return stream == allPools || stream == pool }
	maps.DeleteFunc(v.listed, func(pool, _ string) bool { return covers(pool) })
	maps.DeleteFunc(v.streams, func(other, _ string) bool { return other != stream && covers(other) })
	for pool, entries := range v.pools {
		if !covers(pool) {
			continue
		}
		for name, e := range entries {
			e.beforeList = true
			entries[name] = e
		}
	}
}

// replace records the list that a stream starts with.
func (v *View) replace(stream string, items []resourceapi.ResourceSlice, resourceVersion string) []Change {
	found := v.group(items, stream)
	v.mu.Lock()
	defer v.mu.Unlock()

	// Lists are consistent, so only a restored etcd makes one go back in time.
	rewound := Newer(v.streams[stream], resourceVersion)
	v.addMissing(found, stream)
	asOf := resourceVersion
	if rewound {
		asOf = ""
		maps.DeleteFunc(v.listed, func(name, _ string) bool { return stream == allPools || stream == name })
	}
	var changes []Change
	for _, name := range slices.Sorted(maps.Keys(found)) {
		if !Newer(v.listed[name], resourceVersion) && v.replacePool(name, found[name], asOf) {
			changes = append(changes, Change{Pool: name, Version: v.version})
		}
	}
	v.advance(stream, resourceVersion)
	return changes
}

// event records a watch event.
func (v *View) event(stream string, object *resourceapi.ResourceSlice, deleted bool) []Change {
	name := object.Spec.Pool.Name
	if !v.scope.Contains(object) {
		return nil
	}
	slice := v.condense(object)
	update := entry{Slice: slice}
	if deleted {
		update = entry{}
	}

	v.mu.Lock()
	defer v.mu.Unlock()
	old := v.pools[name][slice.Meta.Name]
	defer v.advance(stream, slice.Meta.ResourceVersion)
	if !v.isNews(name, slice) || !deleted && old.buries(slice) {
		return nil
	}
	v.set(name, slice.Meta.Name, update)
	if !differs(old, update) {
		return nil
	}
	return []Change{{Pool: name, Version: v.version, Echo: v.isEcho(slice, deleted)}}
}

// isEcho goes by content, as a lost write may land while a newer one hangs.
func (v *View) isEcho(slice *plan.Slice, deleted bool) bool {
	step, inFlight := v.writing[slice.Meta.Name]
	if !inFlight || deleted != (step.Verb == plan.Delete) {
		return false
	}
	return deleted || step.Revision == slice.Revision && step.Body.Equivalent(slice.Body)
}

// bookmark records that a stream has nothing to say up to a resource version.
func (v *View) bookmark(stream, resourceVersion string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.advance(stream, resourceVersion)
}

// replacePool makes a pool equal to a list, except for our writes since asOf.
// With an empty asOf the list is taken as it is.
func (v *View) replacePool(name string, current map[string]*plan.Slice, asOf string) (changed bool) {
	names := slices.AppendSeq(slices.Collect(maps.Keys(v.pools[name])), maps.Keys(current))
	for _, sliceName := range names {
		old, update := v.pools[name][sliceName], entry{Slice: current[sliceName]}
		if asOf != "" && old.Slice != nil && !old.beforeList && (Newer(old.Meta.ResourceVersion, asOf) || old.buries(update.Slice)) {
			continue
		}
		changed = changed || differs(old, update)
		v.set(name, sliceName, update)
	}
	return changed
}

func (v *View) advance(stream, resourceVersion string) {
	v.streams[stream] = resourceVersion
	maps.DeleteFunc(v.listed, func(name, listed string) bool {
		return (stream == allPools || stream == name) && !Newer(listed, resourceVersion)
	})
}

// position returns the resource version up to which a pool is known.
func (v *View) position(pool string) string {
	position := v.streams[allPools]
	for _, other := range []string{v.streams[pool], v.listed[pool]} {
		if Newer(other, position) {
			position = other
		}
	}
	return position
}

func (v *View) isNews(pool string, slice *plan.Slice) bool {
	old := v.pools[pool][slice.Meta.Name]
	return Newer(slice.Meta.ResourceVersion, v.position(pool)) &&
		(old.Slice == nil || Newer(slice.Meta.ResourceVersion, old.Meta.ResourceVersion))
}

// set stores an entry, or removes it if it has no slice.
func (v *View) set(name, sliceName string, e entry) {
	v.version++
	if e.Slice == nil {
		if delete(v.pools[name], sliceName); len(v.pools[name]) == 0 {
			delete(v.pools, name)
		}
		return
	}
	if v.pools[name] == nil {
		v.pools[name] = map[string]entry{}
	}
	v.pools[name][sliceName] = e
}

// group condenses the stream's items, by pool and name.
func (v *View) group(items []resourceapi.ResourceSlice, stream string) map[string]map[string]*plan.Slice {
	grouped := map[string]map[string]*plan.Slice{}
	for i := range items {
		name := items[i].Spec.Pool.Name
		if !v.scope.Contains(&items[i]) || stream != allPools && stream != name {
			continue
		}
		if grouped[name] == nil {
			grouped[name] = map[string]*plan.Slice{}
		}
		grouped[name][items[i].Name] = v.condense(&items[i])
	}
	return grouped
}

// condense leaves out the content of slices that can never be ours.
func (v *View) condense(object *resourceapi.ResourceSlice) *plan.Slice {
	if !v.scope.Owns(object, true) {
		object = &resourceapi.ResourceSlice{ObjectMeta: object.ObjectMeta}
	}
	return plan.Observe(object)
}

// buries reports whether slice is an outdated sighting of one that we deleted.
func (e entry) buries(slice *plan.Slice) bool {
	return e.deleted && slice != nil && slice.Meta.UID == e.Meta.UID
}

// differs reports whether a plan could tell the two apart.
func differs(a, b entry) bool {
	aGone, bGone := a.Slice == nil || a.deleted, b.Slice == nil || b.deleted
	if aGone || bGone {
		return aGone != bGone
	}
	return a.Meta.UID != b.Meta.UID || a.Revision != b.Revision || !a.Body.Identical(b.Body) ||
		!a.Meta.DeletionTimestamp.Equal(b.Meta.DeletionTimestamp) || !body.Equal(a.Meta.OwnerReferences, b.Meta.OwnerReferences)
}

// Newer compares resource versions, of which the empty one is the oldest.
func Newer(a, b string) bool {
	if a == "" || b == "" {
		return a != ""
	}
	order, err := resourceversion.CompareResourceVersion(a, b)
	return err != nil || order > 0
}
