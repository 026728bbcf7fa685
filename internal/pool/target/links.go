package target

import (
	"maps"
	"slices"

	"github.com/slicekeeper/slicekeeper/internal/pool/body"
)

// links is some counter sets, each with the name of a partition that leads to it.
type links map[string]string

func (l links) add(counterSets []string, partition string) {
	for _, set := range counterSets {
		if _, already := l[set]; !already {
			l[set] = partition
		}
	}
}

// spread adds every counter set that partitions link to one of these, directly or not.
func (l links) spread(sliced [][]body.Device) {
	if len(l) == 0 {
		return
	}
	neighbours := map[string][]string{}
	for _, device := range slices.Concat(sliced...) {
		if sets := device.CounterSets(); len(sets) > 1 {
			for _, set := range sets {
				neighbours[set] = append(neighbours[set], sets...)
			}
		}
	}
	for pending := slices.Sorted(maps.Keys(l)); len(pending) > 0; pending = pending[1:] {
		for _, set := range neighbours[pending[0]] {
			if _, already := l[set]; !already {
				l[set], pending = l[pending[0]], append(pending, set)
			}
		}
	}
}

// reach reports whether a device draws on one of the counter sets, and which partition leads there.
func (l links) reach(device body.Device) (partition string, ok bool) {
	for _, set := range device.CounterSets() {
		if partition, ok := l[set]; ok {
			return partition, true
		}
	}
	return "", false
}

// touch reports whether a slice defines one of the counter sets, or has a device that draws on one.
func (l links) touch(b body.Body) bool {
	used := slices.Clone(b.CounterSets())
	for _, device := range b.Devices() {
		used = append(used, device.CounterSets()...)
	}
	return slices.ContainsFunc(used, func(set string) bool { return l[set] != "" })
}
