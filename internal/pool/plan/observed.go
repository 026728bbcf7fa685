package plan

import (
	"cmp"
	"slices"

	"github.com/slicekeeper/slicekeeper/internal/pool/body"
)

// Newest returns the slices of the highest generation in name order, which is
// all that a scheduler looks at.
func Newest(observed []*Slice) []*Slice {
	var newest []*Slice
	for _, slice := range observed {
		switch {
		case len(newest) == 0 || slice.Generation > newest[0].Generation:
			newest = append(newest[:0], slice)
		case slice.Generation == newest[0].Generation:
			newest = append(newest, slice)
		}
	}
	slices.SortFunc(newest, byName)
	return newest
}

// Complete reports whether a scheduler can allocate from the result of [Newest].
func Complete(newest []*Slice) bool {
	return len(newest) > 0 && !slices.ContainsFunc(newest, func(s *Slice) bool { return s.Count != len(newest) })
}

// Bodies returns the contents of the slices.
func Bodies(observed []*Slice) []body.Body {
	bodies := make([]body.Body, len(observed))
	for i, slice := range observed {
		bodies[i] = slice.Body
	}
	return bodies
}

// Ranked returns count slices whose names have no index, as upstream's had before
// v0.36, in the order of their names. They can be kept for as long as no slice has
// to be added among them, since its name could not be given a place.
func Ranked(observed []*Slice, count int) ([]*Slice, bool) {
	if slices.ContainsFunc(observed, func(s *Slice) bool { return s.Index >= 0 && s.Index < max(s.Count, count) }) {
		return nil, false
	}
	if newest := Newest(observed); len(newest) == count {
		return newest, count > 0
	}
	// Some of them may have been moved to a new generation.
	return slices.SortedFunc(slices.Values(observed), byName), len(observed) == count
}

// Match returns the contents in the order of the ranked slices that have them,
// or are most like them. It leaves them as they are where order is priority,
// which is where more than one has devices.
func Match(bodies []body.Body, newest []*Slice) []body.Body {
	hasDevices := func(b body.Body) bool { return len(b.Devices()) > 0 }
	ranked, ok := Ranked(newest, len(bodies))
	if first := slices.IndexFunc(bodies, hasDevices); !ok || slices.ContainsFunc(bodies[first+1:], hasDevices) {
		return bodies
	}
	matched, left := make([]*body.Body, len(bodies)), slices.Clone(bodies)
	for _, alike := range []func(a, b body.Body) bool{
		body.Body.Equivalent,
		func(a, b body.Body) bool { return hasDevices(a) == hasDevices(b) },
		func(_, _ body.Body) bool { return true },
	} {
		for i, slice := range ranked {
			if j := slices.IndexFunc(left, func(b body.Body) bool { return matched[i] == nil && alike(b, slice.Body) }); j >= 0 {
				matched[i] = new(left[j])
				left = slices.Delete(left, j, j+1)
			}
		}
	}
	for _, b := range matched {
		left = append(left, *b)
	}
	return left
}

// assign picks the slice to reuse for each of count positions, or nil. The
// newest candidate wins, and the others are surplus.
func assign(observed []*Slice, count int) (holders, surplus []*Slice) {
	if ranked, ok := Ranked(observed, count); ok {
		return ranked, slices.DeleteFunc(slices.Clone(observed), func(s *Slice) bool { return slices.Contains(ranked, s) })
	}
	holders = make([]*Slice, count)
	for _, slice := range slices.SortedFunc(slices.Values(observed), newestFirst) {
		if slice.Index >= 0 && slice.Index < count && holders[slice.Index] == nil {
			holders[slice.Index] = slice
		} else {
			surplus = append(surplus, slice)
		}
	}
	return holders, surplus
}

func newestFirst(a, b *Slice) int {
	return cmp.Or(cmp.Compare(b.Generation, a.Generation), byName(a, b))
}

func byName(a, b *Slice) int { return cmp.Compare(a.Meta.Name, b.Meta.Name) }
