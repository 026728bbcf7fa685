package baseline

import (
	"fmt"
	"maps"
	"slices"

	"github.com/slicekeeper/slicekeeper/internal/pool/fault"
	"github.com/slicekeeper/slicekeeper/internal/pool/target"
)

// compareTaints looks at keys across all devices, since taints come and go with their health.
func compareTaints(saved, published []Pool) (changes []Change, unchecked []string) {
	before, after := taintKeys(saved), taintKeys(published)
	added := missingFrom(before, after)
	for _, key := range missingFrom(after, before) {
		if len(added) == 0 {
			unchecked = append(unchecked, key)
			continue
		}
		changes = append(changes, Change{"taint:" + key, fmt.Sprintf(
			"%s had the taint key %s, which no device has now, while %s is new: tolerations and alerts for the old key stop matching",
			before[key], key, fault.List(added))})
	}
	return changes, unchecked
}

// taintKeys returns the driver's own keys, each with a device that has it.
func taintKeys(pools []Pool) map[string]string {
	keys := map[string]string{}
	for _, pool := range pools {
		for _, device := range pool.devices() {
			for _, taint := range device.Taints {
				if keys[taint.Key] == "" && taint.Key != target.Taint.Key {
					keys[taint.Key] = fmt.Sprintf("device %q of pool %q", device.Name, pool.Name)
				}
			}
		}
	}
	return keys
}

// missingFrom returns the keys of others that keys lacks, in order.
func missingFrom(keys, others map[string]string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(others)), func(key string) bool { return keys[key] != "" })
}
