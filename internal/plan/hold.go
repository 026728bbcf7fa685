package plan

import (
	"slices"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/slicekeeper/slicekeeper/internal/body"
)

// Hold returns what to publish instead of an update that cannot be published:
// the last usable content, changed only in ways that offer less. Wanted maps each
// device that the update names to its valid taints. Other devices leave, those
// taints arrive, and no taint is lifted.
func Hold(usable []body.Body, wanted map[string][]resourceapi.DeviceTaint) []body.Body {
	var held []body.Body
	for _, b := range usable {
		b = b.Without(func(name string) bool {
			_, ok := wanted[name]
			return !ok
		})
		if !slices.ContainsFunc(b.Devices(), func(name string) bool { return len(wanted[name]) > 0 }) {
			held = append(held, b)
			continue
		}

		spec := b.Decode()
		for i := range spec.Devices {
			device := &spec.Devices[i]
			for _, taint := range wanted[device.Name] {
				device.Taints = body.SetTaint(device.Taints, taint)
			}
		}
		if tainted := body.Encode(spec); tainted.Equivalent(b) {
			held = append(held, b)
		} else {
			held = append(held, body.EncodeAll(body.SplitForTaints(spec))...)
		}
	}
	return held
}

// Vacate empties the slices at the given positions, so that a pool can become
// complete without content that the server no longer takes. Partitions that
// share counters with that content go too: the scheduler would not see them overlap.
func Vacate(bodies []body.Body, positions sets.Set[int]) []body.Body {
	if len(positions) == 0 {
		return bodies
	}
	specs, lost := make([]body.Spec, len(bodies)), sets.New[string]()
	for i, b := range bodies {
		if specs[i] = b.Decode(); !positions.Has(i) {
			continue
		}
		for _, set := range specs[i].SharedCounters {
			lost.Insert(set.Name)
		}
		for _, device := range specs[i].Devices {
			lost.Insert(consumedSets(device)...)
		}
		specs[i].Devices, specs[i].SharedCounters = nil, nil
	}
	// A partition that goes may be in use, and takes its other counter sets along.
	for known := 0; known < len(lost); {
		known = len(lost)
		for i, spec := range specs {
			specs[i] = body.WithDevices(spec, slices.DeleteFunc(spec.Devices, func(device resourceapi.Device) bool {
				consumed := consumedSets(device)
				goes := lost.HasAny(consumed...)
				if goes {
					lost.Insert(consumed...)
				}
				return goes
			}))
		}
	}
	return body.EncodeAll(specs)
}

func consumedSets(device resourceapi.Device) []string {
	var names []string
	for _, consumption := range device.ConsumesCounters {
		names = append(names, consumption.CounterSet)
	}
	return names
}

// Salvage makes usable content out of an incomplete pool when nothing better is
// known. It keeps the slice count where it can, so that a half-written
// generation is finished, and prefers newer slices where two disagree.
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

	specs := map[*Slice]body.Spec{}
	counters := map[string]resourceapi.CounterSet{}
	byAge := slices.SortedFunc(slices.Values(holders), newestFirst)
	for _, slice := range byAge {
		spec := slice.Body.Decode()
		spec.SharedCounters = slices.DeleteFunc(spec.SharedCounters, func(set resourceapi.CounterSet) bool {
			_, duplicate := counters[set.Name]
			if !duplicate {
				counters[set.Name] = set
			}
			return duplicate
		})
		specs[slice] = spec
	}
	seen := sets.New[string]()
	for _, slice := range byAge {
		spec := specs[slice]
		specs[slice] = body.WithDevices(spec, slices.DeleteFunc(spec.Devices, func(device resourceapi.Device) bool {
			duplicate := seen.Has(device.Name)
			seen.Insert(device.Name)
			return duplicate || !resolves(device, counters)
		}))
	}

	bodies := make([]body.Body, len(holders))
	for i, slice := range holders {
		bodies[i] = body.Encode(specs[slice])
	}
	return bodies
}

func maxIndex(observed []*Slice) int {
	highest := -1
	for _, slice := range observed {
		highest = max(highest, slice.Index)
	}
	return highest
}

func resolves(device resourceapi.Device, counters map[string]resourceapi.CounterSet) bool {
	for _, consumption := range device.ConsumesCounters {
		for name := range consumption.Counters {
			if _, ok := counters[consumption.CounterSet].Counters[name]; !ok {
				return false
			}
		}
	}
	return true
}
