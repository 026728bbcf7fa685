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
	// reserved holds the partitions that may be in use and that nothing has
	// overlapped so far. Offered holds those that are on offer without counters
	// already. Both are chosen first, and then the driver's order decides.
	reserved, offered sets.Set[string]
	// held holds those that are published without counters but held back. One may
	// be in use, or may never have been on offer and be there only to evict.
	held sets.Set[string]
	// invalid holds the devices whose amounts cannot be trusted.
	invalid map[string]string
	// countersLost is that of the request.
	countersLost bool
}

// make returns the partitions to offer, and those to count as reserved from now on.
// A newcomer has to be safe whether or not the held ones are in use.
func (c choice) make(devices []body.Device, counterSets []resourceapi.CounterSet) (chosen, reserved sets.Set[string]) {
	if c.countersLost {
		c.reserved = c.reserved.Union(c.vanished(devices))
	}
	chosen, reserved = c.pick(devices, counterSets)
	if len(c.held) == 0 {
		return chosen, reserved
	}
	incumbents := c.reserved.Union(c.offered)
	c.offered = c.offered.Union(c.held)
	besideHeld, _ := c.pick(devices, counterSets)
	doubtful := chosen.Difference(besideHeld).Difference(incumbents)
	return chosen.Difference(doubtful), reserved.Difference(doubtful)
}

// vanished returns the partitions of those counter sets which have none on offer.
func (c choice) vanished(devices []body.Device) sets.Set[string] {
	served, vanished := sets.New[string](), sets.New[string]()
	for _, device := range devices {
		if c.offered.Has(device.Name) {
			served.Insert(device.CounterSets()...)
		}
	}
	for _, device := range devices {
		if device.IsPartition() && !served.HasAny(device.CounterSets()...) {
			vanished.Insert(device.Name)
		}
	}
	return vanished
}

func (c choice) pick(devices []body.Device, counterSets []resourceapi.CounterSet) (chosen, reserved sets.Set[string]) {
	incumbent := func(device body.Device) bool { return c.reserved.Has(device.Name) || c.offered.Has(device.Name) }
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
			if incumbent(device) {
				chosen.Insert(device.Name)
			}
		}
	}

	left, contested := maps.Clone(whole), links{}
	for _, incumbents := range []bool{true, false} {
		for _, device := range devices {
			_, invalid := c.invalid[device.Name]
			switch {
			case invalid || !device.IsPartition() || incumbent(device) != incumbents:
			case (incumbents || !allClosed && !closed.HasAny(device.CounterSets()...)) && left.take(needs(device, whole)):
				chosen.Insert(device.Name)
			case c.reserved.Has(device.Name):
				contested.add(device.CounterSets(), device.Name)
			}
		}
	}

	// Partitions that overlap were all safely on offer until the gate went off.
	// Any of them may be in use, so none is safe now.
	contested.spread([][]body.Device{devices})
	reserved = chosen.Clone()
	for _, device := range devices {
		if _, unsafe := contested.reach(device); unsafe {
			chosen.Delete(device.Name)
			reserved.Insert(device.Name)
		}
	}
	return chosen, reserved
}

// newChoice sorts what is or was published by whether the scheduler had its counters.
func newChoice(r Request, published []body.Body, invalid map[string]string) choice {
	c := choice{reserved: r.Reserved.Clone(), offered: sets.New[string](), held: sets.New[string](), invalid: invalid, countersLost: r.CountersLost}
	for device := range body.AllDevices(published) {
		switch {
		case device.IsPartition():
			c.reserved.Insert(device.Name)
		case IsHeld(device):
			c.held.Insert(device.Name)
		default:
			c.offered.Insert(device.Name)
		}
	}
	return c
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
