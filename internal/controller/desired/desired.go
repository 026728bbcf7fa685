// Package desired holds what the driver and its administrators want: the input
// and taints of each pool, the whole set of pools, and the rules. It adds the
// facts that a kubelet plugin reports: its role, health taints and kept devices.
package desired

import (
	"maps"
	"slices"
	"time"

	"github.com/slicekeeper/slicekeeper/internal/controller/filtering"
	"github.com/slicekeeper/slicekeeper/internal/pool/input"
	"github.com/slicekeeper/slicekeeper/internal/pool/validate"
)

// Pool is an immutable snapshot of what is wanted of one pool.
type Pool struct {
	Name string
	// Revision numbers the changes to what is wanted, over all pools.
	Revision uint64
	// Input is what the driver has submitted, with the kept devices. It is nil if
	// the pool is to be removed.
	Input *input.Input
	// Unsubmitted is set if the pool is here only to bring bad news to its slices.
	Unsubmitted bool
	Taints      filtering.Taints
	// Raises counts the driver's requests for a new generation.
	Raises int
	// Stray is set if the pool is to be removed because someone else created it.
	Stray bool
	// SubmittedAt is the time of the oldest change that no earlier snapshot had.
	SubmittedAt time.Time

	// Rules is nil without a filter, and while NoRules says why there are none.
	Rules   *filtering.Rules
	NoRules error
	Role    Role
	Health  filtering.Health
}

// Change says that a pool has a new revision.
type Change struct {
	Pool     string
	Revision uint64
	// Before and After are the same if only taints, rules or the role changed.
	Before, After *input.Input
	Unsubmitted   bool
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
	facts
}

type entry struct {
	Pool
	// submitted is the driver's own input, or nil if it has removed the pool or has yet to submit it.
	submitted *input.Input
	// shared is set while a snapshot has the same map of taints.
	shared bool
}

// New returns an empty store. NoRules is nil unless a filter has yet to load.
func New(checks validate.Rules, noRules error) *Store {
	return &Store{pools: map[string]*entry{}, noRules: noRules, facts: facts{checks: checks}}
}

// Len counts the pools, removed ones included until they are forgotten.
func (s *Store) Len() int { return len(s.pools) }

// Has reports whether a pool is submitted or being removed.
func (s *Store) Has(name string) bool { return s.pools[name] != nil }

// Submitted returns the driver's input for a pool, or nil.
func (s *Store) Submitted(name string) *input.Input {
	if e := s.pools[name]; e != nil {
		return e.submitted
	}
	return nil
}

// AllSubmitted returns the driver's inputs, by pool.
func (s *Store) AllSubmitted() map[string]*input.Input {
	inputs := map[string]*input.Input{}
	for name, e := range s.pools {
		if e.submitted != nil {
			inputs[name] = e.submitted
		}
	}
	return inputs
}

// Input returns a pool's input with its kept devices, or nil.
func (s *Store) Input(name string) *input.Input {
	if e := s.pools[name]; e != nil && !e.Unsubmitted {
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
	pool.Role, pool.Health = s.role, s.health[name]
	if !e.Unsubmitted { // The rules have seen what is stored.
		pool.Rules, pool.NoRules = s.rules, s.noRules
	}
	e.shared, e.SubmittedAt = true, time.Time{}
	return pool, true
}

// Submit installs an input. It returns no change if that is the one there is.
func (s *Store) Submit(name string, in *input.Input) []Change {
	e := s.entry(name)
	// The stored generation may be well ahead of the driver's, so a raise
	// counts even if it does not overtake it.
	if e.submitted != nil && !e.submitted.Unread && in.Generation > e.submitted.Generation {
		e.Raises++
	}
	before, revived := e.Input, !in.Unread && e.reviveTaints()
	if in == e.submitted && !revived {
		return nil
	}
	s.abandoned = false
	e.submitted, e.Stray, e.Unsubmitted = in, false, false
	e.setInput(s.merge(name, in))
	return []Change{s.revise(e, before, revived)}
}

// Remove asks for a pool's slices to be deleted, whether or not it was submitted.
// Its kept devices stay.
func (s *Store) Remove(name string, stray bool) []Change {
	s.spared.Delete(name)
	if s.Has(name) && s.pools[name].submitted == nil && !s.pools[name].Unsubmitted {
		return nil
	}
	e := s.entry(name)
	before := e.Input
	e.submitted, e.Stray, e.Unsubmitted = nil, stray, false
	e.setInput(s.merge(name, nil))
	return []Change{s.revise(e, before, false)}
}

// Forget drops a removed or unsubmitted pool, unless it has changed since a revision.
func (s *Store) Forget(name string, revision uint64) bool {
	if e := s.pools[name]; e == nil || s.Input(name) != nil || e.Revision != revision {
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
	e.Revision = s.revision
	if e.SubmittedAt.IsZero() {
		e.SubmittedAt = time.Now()
	}
	keeps := e.Input != nil && e.Input.Kept.Any() && e.Input != before // A device may just have gone missing.
	return Change{Pool: e.Name, Revision: e.Revision, Before: before, After: e.Input, Unsubmitted: e.Unsubmitted, BadNews: badNews || keeps}
}
