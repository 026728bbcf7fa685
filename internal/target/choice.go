package target

import (
	"maps"
	"slices"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/slicekeeper/slicekeeper/internal/body"
	"github.com/slicekeeper/slicekeeper/internal/feature"
)

// choice picks the partitions to offer on a server that drops counters: ones
// that can all be allocated at the same time.
type choice struct {
	// incumbent tells the partitions that may be in use. They are chosen first,
	// and then the driver's order decides.
	incumbent func(name string) bool
	// invalid holds the devices whose amounts cannot be trusted.
	invalid map[string]string
}

func (c choice) make(devices []body.Device, counterSets []resourceapi.CounterSet) sets.Set[string] {
	whole, defined := budget{}, body.IndexCounters(counterSets)
	for _, set := range counterSets {
		for name, counter := range set.Counters {
			whole[counterID{set.Name, name}] = counter.Value
		}
	}

	// Nothing new is admitted where an invalid partition takes an unknown share.
	chosen, closed, allClosed := sets.New[string](), sets.New[string](), false
	for _, device := range devices {
		if _, invalid := c.invalid[device.Name]; invalid && device.IsPartition() {
			closed.Insert(device.CounterSets()...)
			allClosed = allClosed || !defined.Resolve(device)
			if c.incumbent(device.Name) {
				chosen.Insert(device.Name)
			}
		}
	}

	left := maps.Clone(whole)
	for _, incumbents := range []bool{true, false} {
		for _, device := range devices {
			_, invalid := c.invalid[device.Name]
			if invalid || !device.IsPartition() || c.incumbent(device.Name) != incumbents {
				continue
			}
			if (incumbents || !allClosed && !closed.HasAny(device.CounterSets()...)) && left.take(needs(device, whole)) {
				chosen.Insert(device.Name)
			}
		}
	}
	return chosen
}

type counterID struct{ set, name string }

type budget map[counterID]resource.Quantity

// take subtracts the amounts if all of them are left.
func (b budget) take(amounts budget) bool {
	for id, amount := range amounts {
		if amount.Cmp(b[id]) > 0 {
			return false
		}
	}
	for id, amount := range amounts {
		rest := b[id].DeepCopy()
		rest.Sub(amount)
		b[id] = rest
	}
	return true
}

// needs returns what a partition consumes. Newer APIs have more ways to exclude
// a neighbour (compatibility groups, amounts that depend on the claim); a
// partition that uses one is taken to need its whole counter sets.
func needs(device body.Device, whole budget) budget {
	amounts := budget{}
	if device.Features().Has(feature.CompatibilityGroups | feature.SharedConsumableCapacity) {
		for id, amount := range whole {
			if slices.Contains(device.CounterSets(), id.set) {
				amounts[id] = amount
			}
		}
		return amounts
	}
	for _, consumption := range device.Decode().ConsumesCounters {
		for name, counter := range consumption.Counters {
			amounts[counterID{consumption.CounterSet, name}] = quantity(counter.Value)
		}
	}
	return amounts
}

// quantity reads a consumed amount, which is optional from k8s.io/api v0.38 on.
func quantity[Q resource.Quantity | *resource.Quantity](value Q) (amount resource.Quantity) {
	switch q := any(value).(type) {
	case resource.Quantity:
		return q
	case *resource.Quantity:
		return ptr.Deref(q, amount)
	}
	return amount
}
