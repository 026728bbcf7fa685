package slicetest

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	resourceapi "k8s.io/api/resource/v1"
)

// fault says why the allocator turned a pool down, which it keeps to itself. No
// server checks these things, as they span slices. It is empty if none is found.
func fault(pool []*resourceapi.ResourceSlice) string {
	newest := slices.MaxFunc(pool, func(a, b *resourceapi.ResourceSlice) int {
		return cmp.Compare(a.Spec.Pool.Generation, b.Spec.Pool.Generation)
	}).Spec.Pool
	var stored int64
	var devices []resourceapi.Device
	var sets []resourceapi.CounterSet
	for _, slice := range pool {
		if slice.Spec.Pool.Generation == newest.Generation {
			stored, devices, sets = stored+1, append(devices, slice.Spec.Devices...), append(sets, slice.Spec.SharedCounters...)
		}
	}
	if stored != newest.ResourceSliceCount {
		return fmt.Sprintf("is incomplete: generation %d has %d of %d slices", newest.Generation, stored, newest.ResourceSliceCount)
	}

	counters := map[string]map[string]resourceapi.Counter{}
	for _, set := range sets {
		if _, repeated := counters[set.Name]; repeated {
			return fmt.Sprintf("is invalid: it has counter set %q twice", set.Name)
		}
		counters[set.Name] = set.Counters
	}
	seen := map[string]bool{}
	for _, device := range devices {
		if seen[device.Name] {
			return fmt.Sprintf("is invalid: it has device %q twice", device.Name)
		}
		seen[device.Name] = true
		for i, consumption := range device.ConsumesCounters {
			for _, name := range slices.Sorted(maps.Keys(consumption.Counters)) {
				if _, found := counters[consumption.CounterSet][name]; !found {
					return fmt.Sprintf("is invalid: device %q: consumesCounters[%d]: no slice has counter %q in set %q", device.Name, i, name, consumption.CounterSet)
				}
			}
		}
	}
	return ""
}
