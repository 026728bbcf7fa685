package plan

import (
	"slices"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/slicekeeper/slicekeeper/internal/pool/body"
	"github.com/slicekeeper/slicekeeper/internal/pool/input"
)

// Salvage makes consistent content out of an incomplete pool when nothing better
// is known. It keeps the slice count where it can, with empty slices for the missing
// ones: the server may refuse to write the others again for a new generation. Where
// two slices disagree, it prefers the newer.
//
// The result lacks whatever the missing slices held, which may be in use.
func Salvage(observed []*Slice) []body.Body {
	newest := Newest(observed)
	if len(newest) == 0 {
		return nil
	}
	holders, _ := assign(observed, min(newest[0].Count, input.MaxSlices))
	present := slices.DeleteFunc(slices.Clone(holders), func(s *Slice) bool { return s == nil })
	switch {
	case len(present) == 0:
		holders, present = newest, newest
	case newest[0].Count > input.MaxSlices:
		holders = present
	}

	headers, counterSets := map[*Slice]body.Spec{}, sets.New[string]()
	var counters []resourceapi.CounterSet
	byAge := slices.SortedFunc(slices.Values(present), newestFirst)
	for _, slice := range byAge {
		header := slice.Body.Header()
		header.SharedCounters = slices.DeleteFunc(header.SharedCounters, func(set resourceapi.CounterSet) bool {
			return repeats(counterSets, set.Name)
		})
		headers[slice], counters = header, append(counters, header.SharedCounters...)
	}
	salvaged, seen, defined := map[*Slice]body.Body{}, sets.New[string](), body.IndexCounters(counters)
	for _, slice := range byAge {
		devices := slices.DeleteFunc(slices.Clone(slice.Body.Devices()), func(device body.Device) bool {
			return repeats(seen, device.Name) || !defined.Resolve(device)
		})
		salvaged[slice] = body.Assemble(headers[slice], devices)
	}

	gap := headers[byAge[0]]
	gap.SharedCounters = nil
	salvaged[nil] = body.Assemble(gap, nil)

	bodies := make([]body.Body, len(holders))
	for i, slice := range holders {
		bodies[i] = salvaged[slice]
	}
	return bodies
}

func repeats(seen sets.Set[string], name string) bool {
	defer seen.Insert(name)
	return seen.Has(name)
}
