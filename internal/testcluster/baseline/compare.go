package baseline

import (
	"fmt"
	"maps"
	"slices"

	resourceapi "k8s.io/api/resource/v1"
)

// Change is one harm to the users of a driver.
type Change struct {
	// Name is what a test accepts it by, such as "attribute:model". Changes can share one.
	Name string
	// Harm names the device, and says what goes wrong.
	Harm string
}

// Comparison is the result of [Compare].
type Comparison struct {
	Changes []Change
	// UncheckedTaints holds the saved keys that no device has now, while no key is
	// new. The devices may just be healthy.
	UncheckedTaints []string
}

// Compare finds the harmful changes from saved to published pools. Identity is the
// attribute that tells hardware apart, if there is one.
func Compare(saved, published []Pool, identity string) (Comparison, error) {
	if identity != "" && len(saved) > 0 && !anyHas(saved, identity) {
		return Comparison{}, fmt.Errorf("none of its devices has the IdentityAttribute %q", identity)
	}
	var result Comparison
	for _, old := range saved {
		result.Changes = append(result.Changes, comparePool(old, saved, published, unqualified(old.Driver, identity))...)
	}
	taints, unchecked := compareTaints(saved, published)
	result.Changes, result.UncheckedTaints = append(result.Changes, taints...), unchecked
	return result, nil
}

const (
	harmOfRemoval  = "claims that are allocated keep the old name, and the scheduler no longer counts what they hold"
	harmOfRenaming = "claims that are allocated keep the old name, so hardware in use can be allocated again"
)

// comparePool follows a pool or a device that is renamed, so that accepting the new name hides no other change.
func comparePool(old Pool, saved, published []Pool, identity string) []Change {
	if i := slices.IndexFunc(published, old.is); i >= 0 {
		successors := successorsOf(old, published[i], identity)
		return slices.Concat(compareNames(old, successors, identity), compareProperties(old, successors), compareCounters(old, published[i], successors))
	}
	current, moved := renamedPool(old, saved, published)
	if moved == "" {
		return []Change{{"pool:" + old.Name, fmt.Sprintf("pool %q is gone: %s", old.Name, harmOfRemoval)}}
	}
	renaming := Change{"pool:" + old.Name, fmt.Sprintf("pool %q is gone, and its device %q is now in pool %q: %s", old.Name, moved, current.Name, harmOfRenaming)}
	successors := successorsOf(old, current, identity)
	return slices.Concat([]Change{renaming}, compareProperties(old, successors), compareCounters(old, current, successors))
}

// renamedPool returns a new pool that has a device of the old one, and that device's name, which is empty if there is none.
func renamedPool(old Pool, saved, published []Pool) (Pool, string) {
	devices := byName(old)
	for _, pool := range published {
		if pool.Driver != old.Driver || slices.ContainsFunc(saved, pool.is) {
			continue
		}
		for _, device := range pool.devices() {
			if _, moved := devices[device.Name]; moved {
				return pool, device.Name
			}
		}
	}
	return Pool{}, ""
}

// successorsOf returns what each old name has become: the device of that name, or else the only new one with its identity.
func successorsOf(old, current Pool, identity string) map[string]resourceapi.Device {
	before, after := byName(old), byName(current)
	added := map[property][]resourceapi.Device{}
	for name, device := range after {
		id, identified := properties(old.Driver, device)[identity]
		if _, isOld := before[name]; identified && !isOld {
			added[id] = append(added[id], device)
		}
	}
	successors := map[string]resourceapi.Device{}
	for name, device := range before {
		if same, found := after[name]; found {
			successors[name] = same
		} else if candidates := added[properties(old.Driver, device)[identity]]; len(candidates) == 1 {
			successors[name] = candidates[0]
		}
	}
	return successors
}

func compareNames(old Pool, successors map[string]resourceapi.Device, identity string) []Change {
	var changes []Change
	for _, device := range old.devices() {
		subject := old.describe(device)
		successor, found := successors[device.Name]
		was, is := properties(old.Driver, device)[identity], properties(old.Driver, successor)[identity]
		switch {
		case !found:
			changes = append(changes, Change{"device:" + device.Name, subject + " is gone or renamed: " + harmOfRemoval})
		case successor.Name != device.Name:
			changes = append(changes, Change{"device:" + device.Name, fmt.Sprintf(
				"%s is gone, and the new %q has its %s: %s", subject, successor.Name, identity, harmOfRenaming)})
		case was.kind == is.kind && was.value != is.value:
			changes = append(changes, Change{"identity:" + device.Name, fmt.Sprintf(
				"%s stands for other hardware, as its %s was %s and is %s: a claim that has it now holds the wrong one, and its own can be allocated again",
				subject, identity, was.value, is.value)})
		}
	}
	return changes
}

func compareProperties(old Pool, successors map[string]resourceapi.Device) []Change {
	var changes []Change
	for _, device := range old.devices() {
		successor, found := successors[device.Name]
		if !found {
			continue
		}
		before, after := properties(old.Driver, device), properties(old.Driver, successor)
		for _, name := range slices.Sorted(maps.Keys(before)) {
			was := before[name]
			is, kept := after[name]
			switch {
			case !kept:
				changes = append(changes, Change{was.changeName(), fmt.Sprintf(
					"%s has lost %q, which was %s: selectors that read it fail", old.describe(device), was.name, was.kind)})
			case was.kind != is.kind:
				changes = append(changes, Change{was.changeName(), fmt.Sprintf(
					"%s has %q as %s, which was %s: selectors that read it fail or stop matching", old.describe(device), was.name, is.kind, was.kind)})
			}
		}
	}
	return changes
}

func byName(pool Pool) map[string]resourceapi.Device {
	devices := map[string]resourceapi.Device{}
	for _, device := range pool.devices() {
		devices[device.Name] = device
	}
	return devices
}

func anyHas(pools []Pool, attribute string) bool {
	for _, pool := range pools {
		for _, device := range pool.devices() {
			if _, has := properties(pool.Driver, device)[unqualified(pool.Driver, attribute)]; has {
				return true
			}
		}
	}
	return false
}
