package simulation

import (
	"cmp"
	"slices"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/slicekeeper/slicekeeper/resourceslice"
)

// maxChanges is more than a round's actions and all retries take. A publisher that
// keeps undoing its own writes gets there in a few minutes.
const maxChanges = 1000

// auditor judges the offer at each settle point.
type auditor struct {
	*meter
	holds map[string]*hold
	// lastComplete holds, by name, each slice as it was when its pool was last complete.
	lastComplete map[string]*resourceapi.ResourceSlice
}

func newAuditor(s *story) *auditor {
	a := &auditor{meter: newMeter(s), holds: map[string]*hold{}, lastComplete: map[string]*resourceapi.ResourceSlice{}}
	for _, name := range poolNames {
		a.holds[name] = newHold()
	}
	return a
}

// told implements witness.
func (a *auditor) told() {
	a.meter.told()
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, name := range poolNames {
		a.holds[name].note(a.facts(name))
	}
}

// stored implements witness. Slices are also gone once a newer generation hides
// them, but only a publisher that had no warning may let that happen.
func (a *auditor) stored(event watch.EventType, slice *resourceapi.ResourceSlice) {
	a.mu.Lock()
	before, hold := a.pool(slice.Spec.Pool.Name), a.holds[slice.Spec.Pool.Name]
	if before.Complete() {
		for _, member := range before.Newest() {
			a.lastComplete[member.Name] = member
		}
	}
	switch {
	case event == watch.Deleted: // It is made again as the scheduler last had it.
		hold.noteGone(slice, cmp.Or(a.lastComplete[slice.Name], slice))
	case slice.Spec.Pool.Generation > before.Generation() && a.network.current().unforeseeable():
		hold.noteGone(before.Newest()...)
	}
	a.mu.Unlock()
	a.meter.stored(event, slice)

	a.mu.Lock()
	defer a.mu.Unlock()
	f := facts{auditor: a, name: slice.Spec.Pool.Name}
	hold.noteUncharged(f.storedSlices().Devices(), f.everKnown())
}

func (a *auditor) facts(pool string) facts {
	return facts{auditor: a, name: pool, pool: a.driver.pools[pool], conditions: a.network.current()}
}

// check expects all that is healthy to be on offer and nothing else, or an excuse.
func (a *auditor) check(twin offer) {
	if changes := a.takeChanges(); changes > maxChanges {
		a.trace.failf("slices have changed %d times since the last settle point", changes)
	}
	for _, name := range poolNames {
		status := a.publisher.status(name)
		a.mu.Lock()
		f := a.facts(name)
		a.holds[name].note(f)
		a.checkMissing(f, status, twin[name])
		a.checkHarmful(f, status)
		if !f.obstructed() {
			a.holds[name] = newHold()
		}
		a.mu.Unlock()
	}
}

func (a *auditor) checkMissing(f facts, status resourceslice.PoolStatus, twin sets.Set[string]) {
	for _, d := range f.present() {
		id := id{f.name, d.name}
		healthy := a.wanted.Has(id) || a.ruledOut.Has(id)
		if a.offer[f.name].Has(d.name) || !healthy || f.tooLarge(d) || f.gateOffUnnoticed(d.name) {
			continue
		}
		if f.obstructed() && poolIsHeld(status, d.name) && !twin.Has(d.name) {
			continue // Upstream does no better with that input.
		}
		if !slices.ContainsFunc(excuses, func(e excuse) bool { return e.named(status, d.name) && e.holds(f, d) }) {
			a.trace.failf("%s is healthy and not on offer (upstream offers it: %t); the status is %+v", id, twin.Has(d.name), status)
		}
	}
}

// checkHarmful looks for devices that had to go, and for partitions that overlap.
func (a *auditor) checkHarmful(f facts, status resourceslice.PoolStatus) {
	for _, name := range sets.List(a.offer[f.name]) {
		if id := (id{f.name, name}); !a.wanted.Has(id) && !f.cannotGo(name, status) && !f.gateOffUnnoticed(name) {
			a.trace.failf("%s had to go and is on offer; the status is %+v", id, status)
		}
	}
	inUse := a.fill(f.name, nil)
	stuck := func(d device) bool { return f.cannotGo(d.name, status) || f.gateOffUnnoticed(d.name) }
	if problem := clash(slices.DeleteFunc(inUse, stuck), fullSizes()); problem != "" {
		a.trace.failf("pods can overcommit pool %s: %s; the status is %+v", f.name, problem, status)
	}
}

// compareWithFresh expects the past to have left no trace, except on a card
// without counters, where a pod may still have what was on offer.
func (a *auditor) compareWithFresh(fresh offer) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, name := range poolNames {
		f := a.facts(name)
		var contested []string
		if !a.cluster.Enabled(countersGate) {
			contested = overbooked(f.those(func(d device) bool { return f.wasOffered(d) || fresh[name].Has(d.name) }), f.sizes)
		}
		for _, device := range sets.List(a.offer[name].SymmetricDifference(fresh[name])) {
			id := id{name, device}
			// A new instance has to assume that a pod has a bad partition, where this one knows better.
			incumbent := a.offer[name].Has(device) && f.needsCounters(a.known[id])
			if !incumbent && !a.known[id].drawsOn(contested...) {
				a.trace.failf("%s is on offer: %t, unlike on a fresh cluster; the status is %+v", id, !fresh[name].Has(device), a.publisher.status(name))
			}
		}
	}
}
