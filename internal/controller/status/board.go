// Package status holds what has become of each pool, answers Status, Ready and
// Wait from that, and passes each problem to the ErrorHandler once.
package status

import (
	"cmp"
	"errors"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/slicekeeper/slicekeeper/internal/async/workqueue"
	"github.com/slicekeeper/slicekeeper/internal/pool/target"
)

// State is resourceslice.State, which explains each.
type State int

// The states of a pool.
const (
	Pending State = iota
	Published
	Degraded
	Failed
)

func (s State) String() string { return [...]string{"Pending", "Published", "Degraded", "Failed"}[s] }

// Stored reports whether a pool in this state has its input, as far as that is possible.
func (s State) Stored() bool { return s == Published || s == Degraded }

// Outcome is what a pass found.
type Outcome struct {
	// Revision and Version are those of what was wanted and of the view.
	Revision, Version uint64
	State             State
	// Final is set if Wait has its answer.
	Final    bool
	Withheld []target.Withholding
	// BadNews is set if a device may still have to go off offer, and StillOffered if that has failed.
	BadNews, StillOffered bool
	// Incomplete is set if the newest generation has some of its slices but not all.
	Incomplete bool
	// ServerBound is set if a reconfigured server may change even a published pool.
	ServerBound bool
}

// Submission is a new revision of a pool.
type Submission struct {
	Revision uint64
	// Removed is set if the pool is to have no slices. Otherwise Devices counts those wanted.
	Removed bool
	Devices int
	// Unsubmitted is set if the driver has said nothing about the pool, which then is in no snapshot.
	Unsubmitted bool
	// BadNews and Unscreened are as in [workqueue.Needs].
	BadNews, Unscreened bool
	// Invalid is what the local checks found, if that rules out the input.
	// Returned is set if a call has told the driver.
	Invalid  *Problem
	Returned bool
}

// pool is the record of one pool.
type pool struct {
	Submission
	// changed is the version of the view at the last change by someone else, and
	// seen the one that the last pass looked at.
	changed, seen uint64
	// badNews is the revision that may have brought some, until a pass over it finds none.
	// Unscreened lasts until any pass over its revision.
	badNews, unscreened uint64
	incomplete          bool

	// answer is the last final outcome, with answerErr as its reasons. Err is the last error of any.
	answer         Outcome
	answerErr, err error

	state    State
	since    time.Time
	reported heard
}

// answered reports whether a revision has a final outcome that no damage has undone.
func (p *pool) answered(revision uint64) bool {
	return p.answer.Final && p.answer.Revision >= revision && (p.answer.Version >= p.changed || !p.answer.State.Stored())
}

// current returns the pool's state: settled only if the answer is to the newest revision and view.
func (p *pool) current() State {
	switch {
	case p.Invalid != nil:
		return Failed
	case p.answered(p.Revision):
		return p.answer.State
	default:
		return Pending
	}
}

// Board is safe for concurrent use, and calls nothing under its lock.
type Board struct {
	*Reporter

	mu    sync.Mutex
	pools map[string]*pool
	// unsettled holds the pools that are not Published.
	unsettled  sets.Set[string]
	conditions Conditions
	waiters    sets.Set[*waiter]
}

// New returns an empty board.
func New(conditions Conditions) *Board {
	return &Board{Reporter: newReporter(), pools: map[string]*pool{}, unsettled: sets.New[string](), conditions: conditions, waiters: sets.New[*waiter]()}
}

// Revised records a new revision.
func (b *Board) Revised(name string, s Submission) {
	b.mu.Lock()
	defer b.mu.Unlock()
	p := b.pools[name]
	if p == nil {
		p = &pool{state: Published}
		b.pools[name] = p
	}
	if p.Submission = s; s.BadNews {
		p.badNews = s.Revision
	}
	if s.Unscreened {
		p.unscreened = s.Revision
	}
	if s.Invalid != nil {
		p.err = s.Invalid.Err
		if p.reported.hear(*s.Invalid) && !s.Returned {
			b.Enqueue(s.Invalid.Err, publishingFailed)
		}
	}
	b.restate(name, p)
}

// Changed records a change of a pool's slices, and reports whether no pass has seen it.
func (b *Board) Changed(name string, version uint64) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	p := b.pools[name]
	if p == nil || version <= p.seen {
		return false
	}
	p.changed = max(p.changed, version)
	b.restate(name, p)
	return true
}

// Record records how a pass ended. It returns the pool's state before and after.
func (b *Board) Record(name string, o Outcome, problems []Problem) (before, after State) {
	b.mu.Lock()
	defer b.mu.Unlock()
	p, err := b.pools[name], Join(problems)
	if p.seen, p.incomplete = o.Version, o.Incomplete; o.BadNews {
		p.badNews = max(p.badNews, o.Revision)
	} else if o.Revision >= p.badNews {
		p.badNews = 0
	}
	if o.Revision >= p.unscreened {
		p.unscreened = 0
	}
	b.reportNew(p, problems, o.Final)

	if o.Withheld != nil { // A pool that waits for a move has no answer yet.
		p.answer.Withheld = o.Withheld
	}
	if o.Final {
		p.answer, p.answerErr = o, err
	} else if p.answer.State != Failed { // A pool that has failed stays so while it is retried.
		p.answer.Final = false
	}
	if current := o.Revision == p.Revision; p.Invalid == nil && (o.Final && current || err != nil && (current || !o.Final)) {
		p.err = err
	} else if p.Invalid != nil && current && err != nil { // Its bad news can fail as well.
		others := slices.DeleteFunc(slices.Clone(problems), func(other Problem) bool { return other.Kind == p.Invalid.Kind })
		p.err = Join(append(others, *p.Invalid))
	}
	if o.State == Published && o.Revision < p.Revision {
		p.since = time.Now() // Busy, but not falling behind.
	}
	before = p.state
	b.restate(name, p)
	for w := range b.waiters {
		w.check(name, p)
	}
	return before, p.state
}

func (b *Board) restate(name string, p *pool) {
	state := p.current()
	if (state == Published) != (p.state == Published) {
		p.since = time.Now()
	}
	if p.state = state; state == Published {
		b.unsettled.Delete(name)
	} else {
		b.unsettled.Insert(name)
	}
}

// Forget drops the record of a pool.
func (b *Board) Forget(name string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.pools, name)
	b.unsettled.Delete(name)
}

// Needs returns what a pool's priority depends on.
func (b *Board) Needs(name string) workqueue.Needs {
	b.mu.Lock()
	defer b.mu.Unlock()
	p := b.pools[name]
	if p == nil {
		return workqueue.Needs{}
	}
	return workqueue.Needs{BadNews: p.badNews > 0, Unscreened: p.unscreened > 0, Incomplete: p.incomplete, Damaged: p.changed > p.answer.Version}
}

// ServerBound returns the pools that a reconfigured server may treat differently.
// That leaves out those which are merely waiting for their turn.
func (b *Board) ServerBound() (names []string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for name, p := range b.pools {
		if p.state != Published && p.err != nil || p.answer.ServerBound {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// Pool is a snapshot of one pool.
type Pool struct {
	State    State
	Since    time.Time
	Err      error
	Removed  bool
	Devices  int
	Withheld []target.Withholding
	// StillOffered is set if the last answer was that some device cannot be taken off offer.
	StillOffered bool
}

// Snapshot returns the conditions, the submitted pools, and removed ones until they are gone.
func (b *Board) Snapshot() (Conditions, map[string]Pool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	pools := map[string]Pool{}
	for name, p := range b.pools {
		if !p.Unsubmitted && (!p.Removed || p.state != Published) {
			pools[name] = Pool{
				State: p.state, Since: p.since, Err: p.err, Removed: p.Removed, Devices: p.Devices,
				Withheld: p.answer.Withheld, StillOffered: p.answer.StillOffered,
			}
		}
	}
	return b.conditions, pools
}

// Ready returns nil if the controller is well, has been given something to publish, and has published it.
func (b *Board) Ready() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	c := b.conditions
	errs := []error{c.Err(), c.Scan}
	if !c.Submitted {
		errs = append(errs, errNotSubmitted)
	}
	// Every pool would repeat these.
	if cmp.Or(c.NoRules, c.Withdrawn) != nil {
		return errors.Join(append(errs, c.NoRules)...)
	}
	return JoinPools(append(errs, b.describe(sets.List(b.unsettled))...)...)
}
