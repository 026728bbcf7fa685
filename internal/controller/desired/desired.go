// Package desired holds what the driver and its administrators want: the input
// and taints of each pool, the whole set of pools, and the rules.
package desired

import (
	"maps"
	"slices"
	"time"

	"github.com/slicekeeper/slicekeeper/internal/controller/filtering"
	"github.com/slicekeeper/slicekeeper/internal/duty"
	"github.com/slicekeeper/slicekeeper/internal/pool/input"
)

// Pool is an immutable snapshot of what is wanted of one pool.
type Pool struct {
	Name string
	// Revision numbers the changes to what is wanted, over all pools.
	Revision uint64
	// Input is nil if the pool is to be removed.
	Input  *input.Input
	Taints filtering.Taints
	// Raises counts the driver's requests for a new generation.
	Raises int
	// Stray is set if the pool is to be removed because someone else created it.
	Stray bool
	// SubmittedAt is the time of the oldest change that no earlier snapshot had.
	SubmittedAt time.Time

	// Rules is nil without a filter, and while NoRules says why there are none.
	Rules   *filtering.Rules
	NoRules error
	Duty    duty.Duty
}

// Change says that a pool has a new revision.
type Change struct {
	Pool     string
	Revision uint64
	// Before and After are the same if only taints, rules or the duty changed.
	Before, After *input.Input
	// BadNews is set if those may take a device off offer.
	BadNews bool
}

// Store is not safe for concurrent use.
type Store struct {
	pools    map[string]*entry
	revision uint64
	wholeSet

	rules   *filtering.Rules
	noRules error
	duty    duty.Duty
}

type entry struct {
	Pool
	// shared is set while a snapshot has the same map of taints.
	shared bool
}

// New returns an empty store. NoRules is nil unless a filter has yet to load.
func New(noRules error) *Store { return &Store{pools: map[string]*entry{}, noRules: noRules} }

// Len counts the pools, removed ones included until they are forgotten.
func (s *Store) Len() int { return len(s.pools) }

// Has reports whether a pool is submitted or being removed.
func (s *Store) Has(name string) bool { return s.pools[name] != nil }

// Input returns a pool's input, or nil.
func (s *Store) Input(name string) *input.Input {
	if e := s.pools[name]; e != nil {
		return e.Input
	}
	return nil
}

// Snapshot returns what is wanted of a pool, if anything is.
func (s *Store) Snapshot(name string) (Pool, bool) {
	e := s.pools[name]
	if e == nil {
		return Pool{}, false
	}
	pool := e.Pool
	pool.Rules, pool.NoRules, pool.Duty = s.rules, s.noRules, s.duty
	e.shared, e.SubmittedAt = true, time.Time{}
	return pool, true
}

// Submit installs an input. It returns no change if that is the one there is.
func (s *Store) Submit(name string, in *input.Input) []Change {
	e := s.entry(name)
	before := e.Input
	revived := e.pruneTaints(in)
	if in == before && !revived {
		return nil
	}
	// The stored generation may be well ahead of the driver's, so a raise
	// counts even if it does not overtake it.
	if before != nil && !before.Unread && in.Generation > before.Generation {
		e.Raises++
	}
	e.Input, e.Stray = in, false
	return []Change{s.revise(e, before, revived)}
}

// Remove asks for a pool's slices to be deleted, whether or not it was submitted.
func (s *Store) Remove(name string, stray bool) []Change {
	s.spared.Delete(name)
	if s.Has(name) && s.pools[name].Input == nil {
		return nil
	}
	e := s.entry(name)
	before := e.Input
	e.Input, e.Taints, e.Stray = nil, nil, stray
	return []Change{s.revise(e, before, false)}
}

// Forget drops a removed pool, unless it has changed since a revision.
func (s *Store) Forget(name string, revision uint64) bool {
	if e := s.pools[name]; e == nil || e.Input != nil || e.Revision != revision {
		return false
	}
	delete(s.pools, name)
	return true
}

// SetRules replaces the rules. If there are none, noRules says why.
func (s *Store) SetRules(rules *filtering.Rules, noRules error) []Change {
	s.rules, s.noRules = rules, noRules
	return s.reviseAll()
}

// SetDuty replaces the duty.
func (s *Store) SetDuty(d duty.Duty) []Change {
	if d.StandBy == s.duty.StandBy && d.Withdrawn == nil && s.duty.Withdrawn == nil {
		return nil
	}
	s.duty = d
	return s.reviseAll()
}

// All describes every pool as if it had just been submitted or removed, in name order.
func (s *Store) All() (changes []Change) {
	for _, name := range slices.Sorted(maps.Keys(s.pools)) {
		changes = append(changes, Change{Pool: name, Revision: s.pools[name].Revision, After: s.pools[name].Input})
	}
	return changes
}

func (s *Store) reviseAll() (changes []Change) {
	for _, name := range slices.Sorted(maps.Keys(s.pools)) {
		changes = append(changes, s.revise(s.pools[name], s.pools[name].Input, true))
	}
	return changes
}

func (s *Store) entry(name string) *entry {
	if s.pools[name] == nil {
		s.pools[name] = &entry{Pool: Pool{Name: name}}
	}
	return s.pools[name]
}

func (s *Store) revise(e *entry, before *input.Input, badNews bool) Change {
	s.revision++
	if e.Revision = s.revision; e.SubmittedAt.IsZero() {
		e.SubmittedAt = time.Now()
	}
	return Change{Pool: e.Name, Revision: e.Revision, Before: before, After: e.Input, BadNews: badNews}
}
