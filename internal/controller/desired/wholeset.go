package desired

import (
	"k8s.io/apimachinery/pkg/util/sets"
)

// wholeSet decides about pools that have slices of ours although the driver has
// not submitted them. "Not known yet" is not "unwanted".
type wholeSet struct {
	// stated is set once the driver has stated its whole set.
	stated bool
	// spared holds pools that are in that set without having been submitted.
	spared sets.Set[string]
	// grace is set while StartController's grace period lasts.
	grace bool
}

// StateWholeSet removes every submitted pool but the named ones.
func (s *Store) StateWholeSet(names sets.Set[string]) (changes []Change) {
	s.stated, s.spared = true, sets.New[string]()
	for name := range names {
		if s.Submitted(name) == nil {
			s.spared.Insert(name)
		}
	}
	for _, name := range sets.List(sets.KeySet(s.pools).Difference(names)) {
		changes = append(changes, s.Remove(name, false)...)
	}
	return append(changes, s.restoreLeftovers()...)
}

// SetGrace starts or ends the period in which leftovers stay.
func (s *Store) SetGrace(grace bool) { s.grace = grace }

// InGrace reports whether leftovers stay for now.
func (s *Store) InGrace() bool { return s.grace }

// IsLeftover reports whether a pool is outside the whole set, and its removal has not been asked for.
func (s *Store) IsLeftover(name string) bool { return s.stated && !s.spared.Has(name) && !s.Has(name) }
