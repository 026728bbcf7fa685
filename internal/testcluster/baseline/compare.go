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
		i := slices.IndexFunc(published, old.is)
		if i < 0 {
			result.Changes = append(result.Changes, lostPool(old, saved, published))
			continue
		}
		result.Changes = append(result.Changes, compareDevices(old, published[i], identity)...)
		result.Changes = append(result.Changes, compareCounters(old, published[i])...)
	}
	taints, unchecked := compareTaints(saved, published)
	result.Changes, result.UncheckedTaints = append(result.Changes, taints...), unchecked
	return result, nil
}

const (
	harmOfRemoval  = "claims that are allocated keep the old name, and the scheduler no longer counts what they hold"
	harmOfRenaming = "claims that are allocated keep the old name, so hardware in use can be allocated again"
)

func lostPool(old Pool, saved, published []Pool) Change {
	change := Change{Name: "pool:" + old.Name, Harm: fmt.Sprintf("pool %q is gone: %s", old.Name, harmOfRemoval)}
	devices := byName(old)
	for _, pool := range published {
		if pool.Driver != old.Driver || slices.ContainsFunc(saved, pool.is) {
			continue
		}
		for _, device := range pool.devices() {
			if _, moved := devices[device.Name]; moved {
				change.Harm = fmt.Sprintf("pool %q is gone, and its device %q is now in pool %q: %s", old.Name, device.Name, pool.Name, harmOfRenaming)
				return change
			}
		}
	}
	return change
}

func compareDevices(old, current Pool, identity string) []Change {
	var changes []Change
	identity = unqualified(old.Driver, identity)
	devices := byName(current)
	for _, device := range old.devices() {
		subject := fmt.Sprintf("device %q of pool %q", device.Name, old.Name)
		successor, found := devices[device.Name]
		if !found {
			changes = append(changes, Change{"device:" + device.Name, subject + fateOf(device, old, current, identity)})
			continue
		}

		before, after := properties(old.Driver, device), properties(old.Driver, successor)
		for _, name := range slices.Sorted(maps.Keys(before)) {
			was := before[name]
			is, kept := after[name]
			switch {
			case !kept:
				changes = append(changes, Change{was.changeName(), fmt.Sprintf("%s has lost %q, which was %s: selectors that read it fail", subject, was.name, was.kind)})
			case was.kind != is.kind:
				changes = append(changes, Change{was.changeName(), fmt.Sprintf("%s has %q as %s, which was %s: selectors that read it fail or stop matching", subject, was.name, is.kind, was.kind)})
			case name == identity && was.value != is.value:
				changes = append(changes, Change{"identity:" + device.Name, fmt.Sprintf(
					"%s stands for other hardware, as its %s was %s and is %s: a claim that has it now holds the wrong one, and its own can be allocated again",
					subject, identity, was.value, is.value)})
			}
		}
	}
	return changes
}

// fateOf says what has become of a device whose name is gone.
func fateOf(device resourceapi.Device, old, current Pool, identity string) string {
	if was, identified := properties(old.Driver, device)[identity]; identified {
		known := byName(old)
		for _, candidate := range current.devices() {
			if _, isOld := known[candidate.Name]; !isOld && properties(old.Driver, candidate)[identity] == was {
				return fmt.Sprintf(" is gone, and the new %q has its %s: %s", candidate.Name, identity, harmOfRenaming)
			}
		}
	}
	return " is gone or renamed: " + harmOfRemoval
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
