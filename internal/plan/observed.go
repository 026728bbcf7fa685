package plan

import (
	"cmp"
	"slices"

	"github.com/slicekeeper/slicekeeper/internal/body"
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
	slices.SortFunc(newest, func(a, b *Slice) int { return cmp.Compare(a.Meta.Name, b.Meta.Name) })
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

// assign picks the slice to reuse for each of count positions, or nil. The
// newest candidate wins, and the others are surplus.
func assign(observed []*Slice, count int) (holders, surplus []*Slice) {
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
	return cmp.Or(cmp.Compare(b.Generation, a.Generation), cmp.Compare(a.Meta.Name, b.Meta.Name))
}
