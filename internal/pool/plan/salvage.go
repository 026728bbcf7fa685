package plan

import (
	"slices"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/slicekeeper/slicekeeper/internal/pool/body"
)

// Salvage makes consistent content out of an incomplete pool when nothing better
// is known. It keeps the slice count where it can, so that a half-written
// generation is finished, and prefers newer slices where two disagree.
//
// The result lacks whatever the missing slices held, which may be in use.
func Salvage(observed []*Slice) []body.Body {
	newest := Newest(observed)
	if len(newest) == 0 {
		return nil
	}
	holders, _ := assign(observed, min(newest[0].Count, maxIndex(observed)+1))
	holders = slices.DeleteFunc(holders, func(s *Slice) bool { return s == nil })
	if len(holders) == 0 {
		holders = newest
	}

	headers, counterSets := map[*Slice]body.Spec{}, sets.New[string]()
	var counters []resourceapi.CounterSet
	byAge := slices.SortedFunc(slices.Values(holders), newestFirst)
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

func maxIndex(observed []*Slice) int {
	highest := -1
	for _, slice := range observed {
		highest = max(highest, slice.Index)
	}
	return highest
}
