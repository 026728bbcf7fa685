// Package moves makes a device leave one pool before it arrives in another.
// Nothing else links its two identities, so in between it could be allocated twice.
//
// Pools often use the same names for different devices, so a move is recorded
// only when a name arrives in one pool while it is leaving another. If one update
// does both, the arrival waits however long that takes. If two updates do, it
// waits only until the other pool has had its try: that keeps the order in which
// the driver made them, and costs pools that merely share names next to nothing.
package moves

import (
	"cmp"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"
)

// Change is what one update does to one pool.
type Change struct {
	Pool string
	// Revision is the first one of the pool that has the change.
	Revision      uint64
	Left, Arrived []string
	// Wants reports whether the pool has a device after the change.
	Wants func(device string) bool
}

// Progress is how a pool is getting on with giving up its devices.
type Progress int

const (
	// Trying means that nothing has gone wrong yet.
	Trying Progress = iota
	// Stalled means that a write has failed.
	Stalled
	// GaveUp means that the pool stays as it is until something changes.
	GaveUp
)

// Wait is what keeps devices out of a pool.
type Wait struct {
	// From holds, for each such device, a pool that it has yet to leave.
	From map[string]string
	// InVain is set if all those pools have given up.
	InVain bool
}

// Ledger holds the moves that are under way. It is not safe for concurrent use.
type Ledger struct {
	update uint64
	pools  map[string]*pool
	// sources holds the pools that a device is leaving.
	sources map[string]sets.Set[string]
}

type pool struct {
	leaving, arriving map[string]record
	progress          Progress
	// waiters holds the pools to wake when this one gets further.
	waiters sets.Set[string]
}

type record struct {
	// update is the one that recorded it, and since the one in which the move
	// began: a device can be sent on before it has arrived.
	update, since uint64
	revision      uint64
}

// New returns an empty ledger.
func New() *Ledger { return &Ledger{pools: map[string]*pool{}, sources: map[string]sets.Set[string]{}} }

// Record notes the changes of one update, and returns the pools to wake.
func (l *Ledger) Record(changes []Change) (woken []string) {
	l.update++
	began := map[string]uint64{}
	for _, change := range changes {
		p := l.pool(change.Pool)
		p.progress = Trying
		for _, device := range change.Left {
			if arrival, sentOn := p.arriving[device]; sentOn {
				began[device] = arrival.since
				delete(p.arriving, device)
			}
			p.leaving[device] = record{update: l.update, revision: change.Revision}
			if l.sources[device] == nil {
				l.sources[device] = sets.New[string]()
			}
			l.sources[device].Insert(change.Pool)
		}
		woken = append(woken, l.release(change.Pool, func(device string, _ record) bool { return change.Wants(device) })...)
	}
	for _, change := range changes {
		for _, device := range change.Arrived {
			if len(l.sources[device]) > 0 {
				l.pool(change.Pool).arriving[device] = record{update: l.update, since: cmp.Or(began[device], l.update)}
			}
		}
		l.tidy(change.Pool)
	}
	return woken
}

// Waiting returns what keeps devices out of a pool, which is woken when any of that changes.
func (l *Ledger) Waiting(name string) Wait {
	p := l.pools[name]
	if p == nil || len(p.arriving) == 0 {
		return Wait{}
	}
	wait, last := Wait{From: map[string]string{}, InVain: true}, ""
	for device, arrival := range p.arriving {
		source, blocked := l.blocker(device, arrival, last)
		if !blocked {
			delete(p.arriving, device)
			continue
		}
		wait.From[device], last = source, source
		wait.InVain = wait.InVain && l.pools[source].progress == GaveUp
		l.pools[source].waiters.Insert(name)
	}
	l.tidy(name)
	return wait
}

// blocker tries the likely pool first, so that a waiter is woken by few.
func (l *Ledger) blocker(device string, arrival record, likely string) (string, bool) {
	blocks := func(source string) bool {
		departure := l.pools[source].leaving[device]
		return departure.update <= arrival.update && (departure.update >= arrival.since || l.pools[source].progress == Trying)
	}
	if l.sources[device].Has(likely) && blocks(likely) {
		return likely, true
	}
	for source := range l.sources[device] {
		if blocks(source) {
			return source, true
		}
	}
	return "", false
}

// Passed notes what a pass over one revision of a pool achieved, and returns the
// pools to wake. MayHave reports whether a device is, or may yet be, stored there.
func (l *Ledger) Passed(name string, revision uint64, progress Progress, mayHave func(device string) bool) (woken []string) {
	p := l.pools[name]
	if p == nil {
		return nil
	}
	defer l.tidy(name)
	woken = l.release(name, func(device string, departure record) bool { return departure.revision <= revision && !mayHave(device) })
	untried := func(departure record) bool { return departure.revision > revision }
	if progress > p.progress && !slices.ContainsFunc(slices.Collect(maps.Values(p.leaving)), untried) {
		p.progress, woken = progress, append(woken, p.wake()...)
	}
	return woken
}

func (l *Ledger) release(name string, over func(device string, departure record) bool) []string {
	p := l.pools[name]
	before := len(p.leaving)
	for device, departure := range p.leaving {
		if over(device, departure) {
			if delete(p.leaving, device); l.sources[device].Delete(name).Len() == 0 {
				delete(l.sources, device)
			}
		}
	}
	if len(p.leaving) == before {
		return nil
	}
	return p.wake()
}

func (p *pool) wake() []string {
	defer clear(p.waiters)
	return sets.List(p.waiters)
}

func (l *Ledger) pool(name string) *pool {
	if l.pools[name] == nil {
		l.pools[name] = &pool{leaving: map[string]record{}, arriving: map[string]record{}, waiters: sets.New[string]()}
	}
	return l.pools[name]
}

func (l *Ledger) tidy(name string) {
	if p := l.pools[name]; p != nil && len(p.leaving)+len(p.arriving) == 0 {
		delete(l.pools, name)
	}
}
