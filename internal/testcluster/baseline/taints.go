package baseline

import (
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/slicekeeper/slicekeeper/internal/pool/fault"
	"github.com/slicekeeper/slicekeeper/internal/pool/kept"
	"github.com/slicekeeper/slicekeeper/internal/pool/target"
)

// taintKeys holds, for each of a driver's own keys, the devices that have it.
type taintKeys map[string]sets.Set[string]

// compareTaints looks at keys across all devices, since taints come and go with their health.
func compareTaints(saved, published []Pool) (changes []Change, unchecked []string) {
	before, after := taintKeysOf(saved), taintKeysOf(published)
	for _, key := range slices.Sorted(maps.Keys(before)) {
		if after[key] != nil {
			continue
		}
		replacements := replacementsOf(key, before, after)
		if len(replacements) == 0 {
			unchecked = append(unchecked, key)
			continue
		}
		changes = append(changes, Change{"taint:" + key, fmt.Sprintf(
			"%s had the taint key %s, which no device has now, while %s is new: tolerations and alerts for the old key stop matching",
			sets.List(before[key])[0], key, fault.List(replacements))})
	}
	return changes, unchecked
}

// replacementsOf returns the keys that are new altogether, or new to a device that had the lost one.
func replacementsOf(lost string, before, after taintKeys) []string {
	var keys []string
	for _, key := range slices.Sorted(maps.Keys(after)) {
		gained := after[key].Difference(before[key])
		if before[key] == nil || gained.Intersection(before[lost]).Len() > 0 {
			keys = append(keys, key)
		}
	}
	return keys
}

func taintKeysOf(pools []Pool) taintKeys {
	keys := taintKeys{}
	for _, pool := range pools {
		for _, device := range pool.devices() {
			for _, taint := range device.Taints {
				if taint.Key == target.Taint.Key || taint.Key == kept.Taint(pool.Driver).Key {
					continue
				}
				if keys[taint.Key] == nil {
					keys[taint.Key] = sets.New[string]()
				}
				keys[taint.Key].Insert(pool.describe(device))
			}
		}
	}
	return keys
}
