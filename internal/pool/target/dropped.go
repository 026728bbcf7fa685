package target

import (
	"fmt"
	"slices"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/slicekeeper/slicekeeper/internal/pool/body"
	"github.com/slicekeeper/slicekeeper/internal/pool/fault"
	"github.com/slicekeeper/slicekeeper/internal/pool/feature"
)

// Probed holds the gates that are asked about before their fields are written.
// The server refuses an attribute whose list it has dropped.
var Probed = feature.Harmful | feature.ListAttributes

// Unsent returns those of the gates that are off whose fields a target leaves
// out. The server may as well drop the others itself.
func Unsent(dropped feature.Set) feature.Set { return dropped & (Probed | feature.EffectNone) }

// Exposed returns the gates that would do stored content harm by being turned off.
// The scheduler ignores taints and a bare BindsToNode, on 1.36 a list attribute fails
// every claim that looks at its device, and a slice with counters is skipped whole.
// So is a pool with compatibility groups, even if it would be safe without them.
func Exposed(b body.Body) feature.Set {
	gates := b.Features() & (feature.ListAttributes | feature.CompatibilityGroups)
	if b.Features().Has(feature.Taints) && slices.ContainsFunc(b.Devices(), body.Device.Blocked) {
		gates |= feature.Taints
	}
	if b.Features().Has(feature.BindingConditions) && slices.ContainsFunc(b.Devices(), body.Device.BindsAtOnce) {
		gates |= feature.BindingConditions
	}
	if b.Features().Has(feature.PartitionableDevices) && !selectsNodesPerDevice(b) {
		gates |= feature.PartitionableDevices
	}
	return gates
}

// losses is what the gates that are off do to a pool.
type losses struct {
	// gates holds those that the pool needs, and unsafe the devices that each one endangers.
	gates  feature.Set
	unsafe map[feature.Set][]string
	// reserved and lost are for [Target].
	reserved, lost sets.Set[string]
}

// chooser is called only if the server drops counters that the pool has.
type chooser func(devices []body.Device, counterSets []resourceapi.CounterSet) choice

// withholdUnsafe withholds the devices that are unsafe without the fields that the
// server drops. Headers has the pool's counter sets.
func withholdUnsafe(sliced [][]body.Device, headers []body.Body, dropped feature.Set, choose chooser, why causes) losses {
	l := losses{unsafe: map[feature.Set][]string{}}
	if dropped = Unsent(dropped); dropped == 0 {
		return l
	}
	devices := slices.Concat(sliced...)
	var counterSets []resourceapi.CounterSet
	for _, b := range headers {
		header := b.Header()
		l.gates, counterSets = l.gates|feature.OfSpec(&header)&dropped, append(counterSets, header.SharedCounters...)
	}
	for _, device := range devices {
		l.gates |= device.Features() & dropped
	}

	for gate, name := range (l.gates & feature.Harmful).All() {
		// Unless a case knows better, a device is unsafe if it has one of the gate's fields.
		unsafe, mustGo := func(d body.Device) bool { return d.Features().Has(gate) }, false
		switch {
		case gate == feature.Taints:
			unsafe = body.Device.Blocked
		case gate == feature.PartitionableDevices:
			c := choose(devices, counterSets)
			chosen, reserved := c.make(devices, counterSets)
			l.reserved, l.lost = reserved, c.lost
			withholdLost(devices, c.lost, why)
			unsafe = func(d body.Device) bool { return d.Features().Has(gate) && !chosen.Has(d.Name) }
		case gate == feature.CompatibilityGroups:
			unsafe = consumesAny(contestedSets(devices))
		case gate.Has(feature.OfCounters): // Published without the field, a partition would be charged wrongly.
			unsafe, mustGo = consumesAny(setsUsing(gate, devices, counterSets)), true
		}
		for _, device := range devices {
			if unsafe(device) {
				l.unsafe[gate] = append(l.unsafe[gate], device.Name)
				why.add(device.Name, cause{reason: fmt.Sprintf("unsafe while the feature gate %s is off", name), mustGo: mustGo})
			}
		}
	}
	return l
}

// faults names each gate. Linked is what had to go for want of the library's taint, among other reasons.
func (l losses) faults(dropped feature.Set, linked []string) (faults []fault.Fault) {
	if dropped.Has(feature.Taints) && len(linked) > 0 {
		l.gates, l.unsafe[feature.Taints] = l.gates|feature.Taints, append(l.unsafe[feature.Taints], linked...)
	}
	for gate, name := range l.gates.All() {
		faults = append(faults, fault.FeatureGate{Gate: name, Withheld: l.unsafe[gate]})
	}
	return faults
}

func consumesAny(counterSets sets.Set[string]) func(body.Device) bool {
	return func(device body.Device) bool { return counterSets.HasAny(device.CounterSets()...) }
}

// setsUsing returns the counter sets that need a gate, or have a consumer that does.
func setsUsing(gate feature.Set, devices []body.Device, counterSets []resourceapi.CounterSet) sets.Set[string] {
	using := sets.New[string]()
	for i, set := range counterSets {
		if feature.OfSpec(&body.Spec{SharedCounters: counterSets[i : i+1]}).Has(gate) {
			using.Insert(set.Name)
		}
	}
	for _, device := range devices {
		if device.Features().Has(gate) {
			using.Insert(device.CounterSets()...)
		}
	}
	return using
}
