package target

import (
	"maps"
	"slices"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/slicekeeper/slicekeeper/internal/pool/body"
	"github.com/slicekeeper/slicekeeper/internal/pool/feature"
	"github.com/slicekeeper/slicekeeper/internal/pool/validate"
)

type counterID struct{ set, name string }

// budget is an amount for each of some counters.
type budget map[counterID]resource.Quantity

func newBudget(counterSets []resourceapi.CounterSet) budget {
	b := budget{}
	for _, set := range counterSets {
		for name, counter := range set.Counters {
			b[counterID{set.Name, name}] = counter.Value
		}
	}
	return b
}

// sound reports whether the amounts are fit to compute with. Those of invalid input may not be.
func (b budget) sound() bool {
	for _, amount := range b {
		if !validate.IsAmount(amount) {
			return false
		}
	}
	return true
}

// covers reports whether all of the amounts are left.
func (b budget) covers(amounts budget) bool {
	for id, amount := range amounts {
		if amount.Cmp(b[id]) > 0 {
			return false
		}
	}
	return true
}

// charge subtracts the amounts, even if that leaves less than nothing.
func (b budget) charge(amounts budget) {
	for id, amount := range amounts {
		rest := b[id].DeepCopy()
		rest.Sub(amount)
		b[id] = rest
	}
}

// overbooked returns the counter sets that cannot serve all of their partitions at once.
func overbooked(devices []body.Device, whole budget) sets.Set[string] {
	left, consumers := maps.Clone(whole), map[string]int{}
	for _, device := range devices {
		if !device.IsPartition() {
			continue
		}
		left.charge(needs(device, whole))
		for _, set := range device.CounterSets() {
			consumers[set]++
		}
	}
	result := contestedSets(devices)
	for id, rest := range left {
		if rest.Sign() < 0 && consumers[id.set] > 1 {
			result.Insert(id.set)
		}
	}
	return result
}

// needs returns what a partition consumes. One whose amounts depend on the claim
// is taken to need its whole counter sets.
func needs(device body.Device, whole budget) budget {
	amounts := budget{}
	if device.Features().Has(feature.Harmful & feature.OfCounters &^ feature.CompatibilityGroups) {
		for id, amount := range whole {
			if slices.Contains(device.CounterSets(), id.set) {
				amounts[id] = amount
			}
		}
		return amounts
	}
	for _, consumption := range device.Decode().ConsumesCounters {
		for name, counter := range consumption.Counters {
			amounts[counterID{consumption.CounterSet, name}] = ptr.Deref(body.Amount(&counter.Value), resource.Quantity{})
		}
	}
	return amounts
}
