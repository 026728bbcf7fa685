package target

import (
	"maps"
	"slices"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/slicekeeper/slicekeeper/internal/pool/body"
)

// choice picks the partitions to offer on a server that drops counters: ones
// that can all be allocated at the same time.
type choice struct {
	// offered holds the partitions that are on offer without counters already, and
	// reserved others that may be in use. They are chosen in that order, and then
	// the driver's order decides.
	offered, reserved sets.Set[string]
	// withheld holds those that are published without counters, and with [Taint]. One may
	// be in use, or may never have been on offer and be there only to evict.
	withheld sets.Set[string]
	// invalid holds the devices whose amounts cannot be trusted.
	invalid map[string]string
	// lost holds the counter sets that are lost.
	lost sets.Set[string]
}

// make returns the partitions to offer, and those to count as reserved from now on.
// A newcomer has to be safe whether or not the withheld ones are in use.
func (c choice) make(devices []body.Device, counterSets []resourceapi.CounterSet) (chosen, reserved sets.Set[string]) {
	chosen, reserved = c.pick(devices, counterSets)
	if len(c.withheld) == 0 {
		return chosen, reserved
	}
	incumbents := c.reserved.Union(c.offered)
	c.offered = c.offered.Union(c.withheld)
	besideWithheld, _ := c.pick(devices, counterSets)
	doubtful := chosen.Difference(besideWithheld).Difference(incumbents)
	return chosen.Difference(doubtful), reserved.Difference(doubtful)
}

func (c choice) pick(devices []body.Device, counterSets []resourceapi.CounterSet) (chosen, reserved sets.Set[string]) {
	lost := consumesAny(c.lost)
	mayBeInUse := func(d body.Device) bool { return c.offered.Has(d.Name) || c.reserved.Has(d.Name) || lost(d) }
	chosen, reserved = sets.New[string](), sets.New[string]()

	// Nothing new is admitted where an invalid partition takes an unknown share.
	closed, allClosed, defined := sets.New[string](), false, body.IndexCounters(counterSets)
	var offered, others, newcomers []body.Device
	for _, device := range devices {
		_, invalid := c.invalid[device.Name]
		switch {
		case !device.IsPartition():
		case invalid:
			closed.Insert(device.CounterSets()...)
			allClosed = allClosed || !defined.Resolve(device)
			if mayBeInUse(device) && !lost(device) {
				chosen.Insert(device.Name)
			}
		case c.offered.Has(device.Name):
			offered = append(offered, device)
		case mayBeInUse(device):
			others = append(others, device)
		default:
			newcomers = append(newcomers, device)
		}
	}

	whole := newBudget(counterSets)
	left, groups := maps.Clone(whole), commonGroups{}
	for _, device := range slices.Concat(offered, others) {
		amounts := needs(device, whole)
		if left.covers(amounts) && groups.admits(device) && !lost(device) {
			chosen.Insert(device.Name)
		}
		// One that no longer fits, as its counter has shrunk, keeps newcomers out all the same.
		left.charge(amounts)
		groups.add(device)
		if !lost(device) {
			reserved.Insert(device.Name)
		}
	}
	for _, device := range newcomers {
		amounts := needs(device, whole)
		if !left.covers(amounts) || !groups.admits(device) {
			continue
		}
		// One that is shut out keeps its share: an earlier instance may have offered it.
		left.charge(amounts)
		groups.add(device)
		if !allClosed && !closed.HasAny(device.CounterSets()...) {
			chosen.Insert(device.Name)
		}
	}
	return chosen, reserved.Union(chosen)
}

// newChoice sorts what is or was published by whether the scheduler had its counters.
func newChoice(r Request, published []body.Body, submitted []resourceapi.CounterSet, invalid map[string]string) choice {
	c := choice{
		offered: sets.New[string](), reserved: r.Reserved.Clone(), withheld: sets.New[string](),
		invalid: invalid, lost: r.Lost.Union(overlapping(published, submitted)),
	}
	for device := range body.AllDevices(published) {
		switch {
		case device.IsPartition():
			c.reserved.Insert(device.Name)
		case IsWithheld(device):
			c.withheld.Insert(device.Name)
		default:
			c.offered.Insert(device.Name)
		}
	}
	return c
}
