package desired

import (
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/slicekeeper/slicekeeper/internal/controller/filtering"
	"github.com/slicekeeper/slicekeeper/internal/pool/body"
	"github.com/slicekeeper/slicekeeper/internal/pool/input"
	"github.com/slicekeeper/slicekeeper/internal/pool/kept"
	"github.com/slicekeeper/slicekeeper/internal/pool/validate"
)

// Role is what a controller does with its submissions. The zero value publishes
// them. At most one field is set.
type Role struct {
	// StandBy forbids all writes, because another instance makes them. Valid
	// pools count as published.
	StandBy bool
	// Waiting is why nothing new may be offered yet. Only bad news is written.
	Waiting error
	// Withdrawn is why no device may be on offer. All slices are deleted.
	Withdrawn error
}

// facts is what a kubelet plugin has reported. The maps go by pool.
type facts struct {
	role    Role
	health  map[string]filtering.Health
	claimed map[string]kept.Copies
	// keep says whether claimed devices stay published. Abandoned suspends that,
	// from a withdrawal until the next submission.
	keep, abandoned bool
	checks          validate.Rules
}

// Role returns the role.
func (s *Store) Role() Role { return s.role }

// SetRole replaces the role.
func (s *Store) SetRole(role Role) []Change {
	if fmt.Sprint(role) == fmt.Sprint(s.role) {
		return nil
	}
	s.role = role
	return s.reviseAll()
}

// SetHealth replaces the health taints of all pools.
func (s *Store) SetHealth(health map[string]filtering.Health) (changes []Change) {
	before := s.health
	s.health = health
	for _, name := range sets.List(sets.KeySet(before).Union(sets.KeySet(health))) {
		if e := s.pools[name]; e != nil && e.Input != nil && !health[name].Equal(before[name]) {
			changes = append(changes, s.revise(e, e.Input, health[name].Worsens(before[name])))
		}
	}
	return changes
}

// HasBadNews reports whether a pool's slices need a write even if the driver says nothing about it.
func (s *Store) HasBadNews(name string) bool {
	return s.role.Withdrawn != nil || !s.health[name].Empty()
}

// IsUnsubmitted reports whether a pool is here only for such bad news.
func (s *Store) IsUnsubmitted(name string) bool { return s.Has(name) && s.pools[name].Unsubmitted }

// AddUnsubmitted adds a pool about which the driver has said nothing.
func (s *Store) AddUnsubmitted(name string) []Change {
	e := s.entry(name)
	e.Input, e.Unsubmitted = input.Unsubmitted(), true
	return []Change{s.revise(e, e.Input, true)}
}

// Claimed returns the devices that claims have, each as it was last seen.
func (s *Store) Claimed() map[string]kept.Copies { return maps.Clone(s.claimed) }

// SetClaimed replaces the devices that claims have. Their copies count only where
// the store has none. Keep says whether a device stays when an input lacks it.
func (s *Store) SetClaimed(claimed map[string]kept.Copies, keep bool) (changes []Change) {
	before := s.claimed
	s.claimed, s.keep = map[string]kept.Copies{}, keep
	for name, copies := range claimed {
		s.claimed[name] = maps.Clone(copies)
		for device := range copies {
			if own := before[name][device]; own != nil {
				s.claimed[name][device] = own
			}
		}
	}
	for _, name := range sets.List(sets.KeySet(before).Union(sets.KeySet(claimed))) {
		if !s.claimed[name].Equal(before[name]) {
			changes = append(changes, s.remerge(name)...)
		}
	}
	return append(changes, s.restoreLeftovers()...)
}

// CompleteClaimed takes the copies that a pool's claimed devices lack from its stored slices.
func (s *Store) CompleteClaimed(name string, stored []body.Body) []Change {
	completed := s.claimed[name].Completed(stored)
	if completed.Equal(s.claimed[name]) {
		return nil
	}
	s.claimed[name] = completed
	return s.remerge(name)
}

// AbandonClaimed lets all kept devices go, until the next submission.
func (s *Store) AbandonClaimed() (changes []Change) {
	s.abandoned = true
	for _, name := range slices.Sorted(maps.Keys(s.claimed)) {
		changes = append(changes, s.remerge(name)...)
	}
	return changes
}

// merge returns an input with the kept devices, and brings the copies up to date.
func (s *Store) merge(name string, in *input.Input) *input.Input {
	if len(s.claimed[name]) == 0 {
		return in
	}
	merged, copies := kept.Merge(in, s.claimed[name], s.checks)
	s.claimed[name] = copies
	if !s.keep || s.abandoned {
		return in
	}
	return merged
}

func (s *Store) remerge(name string) []Change {
	e := s.pools[name]
	if e == nil || e.Unsubmitted {
		return nil
	}
	before, after := e.Input, s.merge(name, e.submitted)
	if (before == nil) == (after == nil) && slices.EqualFunc(before.Content(), after.Content(), body.Body.Identical) {
		return nil
	}
	e.setInput(after)
	return []Change{s.revise(e, before, false)}
}

// restoreLeftovers publishes the kept devices of pools outside the whole set, which may have lost their slices.
func (s *Store) restoreLeftovers() (changes []Change) {
	for _, name := range slices.Sorted(maps.Keys(s.claimed)) {
		if s.IsLeftover(name) && s.merge(name, nil) != nil {
			changes = append(changes, s.Remove(name, false)...)
		}
	}
	return changes
}
