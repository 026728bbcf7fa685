// Package moves makes a device leave one pool before it arrives in another.
// Nothing else links its two identities, so in between it could be allocated twice.
//
// Pools often use the same names for different devices, so a move is recorded
// only when a name arrives in one pool while it is leaving another. If one update
// does both, the arrival waits however long that takes. If two updates do, it
// stops waiting for a pool that keeps failing: that keeps the order in which the
// driver made them, and costs pools that merely share names little.
package moves

import (
	"cmp"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
)

// patience is how long a move in two updates waits for a pool whose writes fail.
const patience = 30 * time.Second

// Change is what one update does to one pool.
type Change struct {
	Pool string
	// Revision is the first one of the pool that has the change. It is zero for a
	// leftover that is spared for now, and so gets no pass.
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
	leaving  map[string]*departure
	arriving map[string]arrival
	// spared is set for a leftover that is not being removed yet.
	spared, gaveUp bool
	// waiters holds the pools to wake when this one gets further.
	waiters sets.Set[string]
}

type departure struct {
	update, revision uint64
	at               time.Time
	// overdue is set once only a move in one update still waits for it.
	overdue bool
}

// arrival has the update that recorded it, and the one in which the move began:
// a device can be dropped or sent on before it has arrived.
type arrival struct{ update, since uint64 }

// New returns an empty ledger.
func New() *Ledger { return &Ledger{pools: map[string]*pool{}, sources: map[string]sets.Set[string]{}} }

// Record notes the changes of one update, and returns the pools to wake.
func (l *Ledger) Record(changes []Change) (woken []string) {
	l.update++
	began := map[string]uint64{}
	for _, change := range changes {
		p := l.pool(change.Pool)
		p.spared, p.gaveUp = change.Revision == 0, false
		for _, device := range change.Left {
			if earlier, sentOn := p.arriving[device]; sentOn {
				began[device] = earlier.since
			}
			if p.leaving[device] == nil {
				p.leaving[device] = &departure{update: l.update, at: time.Now()}
			}
			p.leaving[device].revision = change.Revision
			if l.sources[device] == nil {
				l.sources[device] = sets.New[string]()
			}
			l.sources[device].Insert(change.Pool)
		}
		woken = append(woken, l.release(change.Pool, func(device string, _ *departure) bool { return change.Wants(device) })...)
	}
	for _, change := range changes {
		for _, device := range change.Arrived {
			if len(l.sources[device]) > 0 {
				p := l.pool(change.Pool)
				p.arriving[device] = arrival{update: l.update, since: cmp.Or(p.arriving[device].since, began[device], l.update)}
			}
		}
		l.tidy(change.Pool)
	}
	return woken
}

// Waiting returns what keeps devices out of a pool, whether or not it still wants
// them. The pool is woken when any of that changes.
func (l *Ledger) Waiting(name string) Wait {
	p := l.pools[name]
	if p == nil || len(p.arriving) == 0 {
		return Wait{}
	}
	wait, last := Wait{From: map[string]string{}, InVain: true}, ""
	for device, a := range p.arriving {
		source, blocked := l.blocker(device, a, last)
		if !blocked {
			delete(p.arriving, device)
			continue
		}
		wait.From[device], last = source, source
		wait.InVain = wait.InVain && l.pools[source].gaveUp
		l.pools[source].waiters.Insert(name)
	}
	l.tidy(name)
	return wait
}

// blocker tries the likely pool first, so that a waiter is woken by few.
func (l *Ledger) blocker(device string, a arrival, likely string) (string, bool) {
	blocks := func(source string) bool {
		d := l.pools[source].leaving[device]
		return d.update <= a.update && (d.update >= a.since || !d.overdue)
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
	woken = l.release(name, func(device string, d *departure) bool { return d.revision <= revision && !mayHave(device) })
	news, gaveUp := false, progress == GaveUp
	for _, d := range p.leaving {
		gaveUp = gaveUp && d.revision <= revision
		if !d.overdue && d.revision <= revision && (progress == GaveUp || progress == Stalled && time.Since(d.at) >= patience) {
			d.overdue, news = true, true
		}
	}
	if news || gaveUp && !p.gaveUp {
		p.gaveUp, woken = gaveUp, append(woken, p.wake()...)
	}
	return woken
}

// Forget drops all about a pool, and returns the pools to wake.
func (l *Ledger) Forget(name string) []string {
	if l.pools[name] == nil {
		return nil
	}
	defer delete(l.pools, name)
	return l.release(name, func(string, *departure) bool { return true })
}

// ForgetSpared forgets the spared leftovers that no longer are, and returns the pools to wake.
func (l *Ledger) ForgetSpared(still func(name string) bool) (woken []string) {
	for name, p := range l.pools {
		if p.spared && !still(name) {
			woken = append(woken, l.Forget(name)...)
		}
	}
	return woken
}

func (l *Ledger) release(name string, over func(device string, d *departure) bool) []string {
	p := l.pools[name]
	before := len(p.leaving)
	for device, d := range p.leaving {
		if over(device, d) {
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
		l.pools[name] = &pool{leaving: map[string]*departure{}, arriving: map[string]arrival{}, waiters: sets.New[string]()}
	}
	return l.pools[name]
}

func (l *Ledger) tidy(name string) {
	if p := l.pools[name]; p != nil && len(p.leaving)+len(p.arriving) == 0 {
		delete(l.pools, name)
	}
}
