package baseline

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
)

// counter identifies one. Slice is set where a counter set belongs to the slice
// of its devices, as in Kubernetes 1.34.
type counter struct{ slice, set, name string }

type amounts map[counter]resource.Quantity

// budget is what a pool's counters hold, and what each device takes of them.
type budget struct {
	limits  amounts
	demands map[string]amounts
}

// compareCounters looks, for each old counter, for devices that it kept apart and
// that fit together now. Counters may be renamed, rescaled or replaced as long as there are none.
func compareCounters(old, current Pool, successors map[string]resourceapi.Device) []Change {
	before, after := budgetOf(old), budgetOf(current).byOldNames(successors)
	var changes []Change
	reported := map[string]bool{}
	for _, c := range slices.SortedFunc(maps.Keys(before.limits), compareCounter) {
		if reported[c.set] || before.sameAs(after, c) {
			continue
		}
		if group := overcommitted(c, before, after); group != nil {
			reported[c.set] = true
			changes = append(changes, Change{"counters:" + c.set, fmt.Sprintf(
				"the devices %q of pool %q can be allocated together, which counter %q of set %q ruled out: their pods would share hardware",
				group, old.Name, c.name, c.set)})
		}
	}
	return changes
}

func compareCounter(a, b counter) int {
	return cmp.Or(cmp.Compare(a.set, b.set), cmp.Compare(a.name, b.name), cmp.Compare(a.slice, b.slice))
}

// overcommitted returns devices that exceed an old counter and fit into the new ones, or nil.
// It starts a group with each device, and adds the largest others that fit. That finds
// every such pair. Finding every larger group would take exponential time.
func overcommitted(c counter, before, after budget) []string {
	consumers := slices.DeleteFunc(before.consumers(c), func(device string) bool { return after.demands[device] == nil })
	for _, first := range consumers {
		var group []string
		var usedBefore resource.Quantity
		usedAfter := amounts{}
		for _, device := range append([]string{first}, consumers...) {
			if slices.Contains(group, device) || !after.take(usedAfter, device) {
				continue
			}
			group = append(group, device)
			usedBefore.Add(before.demands[device][c])
			if usedBefore.Cmp(before.limits[c]) > 0 {
				return group
			}
		}
	}
	return nil
}

// consumers returns the devices that take from a counter, the largest first. One that
// never fitted even alone was not kept apart from anything.
func (b budget) consumers(c counter) []string {
	var devices []string
	for device, demand := range b.demands {
		if amount := demand[c]; amount.Sign() > 0 && amount.Cmp(b.limits[c]) <= 0 {
			devices = append(devices, device)
		}
	}
	slices.SortFunc(devices, func(x, y string) int {
		amount := b.demands[y][c]
		return cmp.Or(amount.Cmp(b.demands[x][c]), cmp.Compare(x, y))
	})
	return devices
}

// sameAs reports whether a counter and its consumers are unchanged, which saves the search.
func (b budget) sameAs(other budget, c counter) bool {
	return b.limits[c].Equal(other.limits[c]) &&
		!slices.ContainsFunc(b.consumers(c), func(device string) bool { return !b.demands[device][c].Equal(other.demands[device][c]) })
}

// take adds a device's demand to what is used, if it fits.
func (b budget) take(used amounts, device string) bool {
	sums := amounts{}
	for c, amount := range b.demands[device] {
		sum := used[c].DeepCopy()
		sum.Add(amount)
		if sum.Cmp(b.limits[c]) > 0 {
			return false
		}
		sums[c] = sum
	}
	maps.Copy(used, sums)
	return true
}

func budgetOf(pool Pool) budget {
	b := budget{limits: amounts{}, demands: map[string]amounts{}}
	for _, slice := range pool.Slices {
		scope := ""
		if len(slice.Spec.SharedCounters) > 0 && len(slice.Spec.Devices) > 0 {
			scope = slice.Name
		}
		for _, set := range slice.Spec.SharedCounters {
			for name, limit := range set.Counters {
				b.limits[counter{scope, set.Name, name}] = limit.Value
			}
		}
		for _, device := range slice.Spec.Devices {
			b.demands[device.Name] = demandOf(device, scope)
		}
	}
	return b
}

func (b budget) byOldNames(successors map[string]resourceapi.Device) budget {
	demands := map[string]amounts{}
	for name, successor := range successors {
		demands[name] = b.demands[successor.Name]
	}
	return budget{limits: b.limits, demands: demands}
}

func demandOf(device resourceapi.Device, scope string) amounts {
	demand := amounts{}
	for _, consumption := range device.ConsumesCounters {
		// JSON, because the Go type of a consumed counter differs between releases.
		text, err := json.Marshal(consumption.Counters)
		utilruntime.Must(err)
		var counters map[string]resourceapi.Counter
		utilruntime.Must(json.Unmarshal(text, &counters))
		for name, amount := range counters {
			demand[counter{scope, consumption.CounterSet, name}] = amount.Value
		}
	}
	return demand
}
