// Package feature knows which fields of a slice a server drops while a feature
// gate is off, and what their loss does.
package feature

import (
	"iter"
	"math/bits"
)

// Set is a set of feature gates.
type Set uint16

// The feature gates that govern fields of a ResourceSlice.
const (
	Taints Set = 1 << iota
	PartitionableDevices
	BindingConditions
	ConsumableCapacity
	ListAttributes
	NodeAllocatableResources
	CompatibilityGroups
	PartitionTypes
	OptionalNodeOperations
	SharedConsumableCapacity

	// EffectNone has no gate, but is treated like one. It stands for taints with
	// that effect, which Kubernetes 1.34 refuses.
	EffectNone
)

// gate describes a feature gate. The rest of the library works from these descriptions.
type gate struct {
	set  Set
	name string
	// fields are given as Type.Field, because no single release of k8s.io/api has them all.
	fields []string
	// harmful is set if their loss lets the scheduler hand out a device that it should not.
	harmful bool
	// ofCounters is set if they describe counters, and so are dropped along with those.
	ofCounters bool
}

// gates classes every gated field. Each comment says what happens without the fields.
var gates = []gate{
	{ // A sick device looks healthy.
		set: Taints, name: "DRADeviceTaints", harmful: true,
		fields: []string{"Device.Taints"},
	},
	{ // Partitions that overlap look independent, and devices lose their nodes.
		set: PartitionableDevices, name: "DRAPartitionableDevices", harmful: true,
		fields: []string{
			"ResourceSliceSpec.SharedCounters", "ResourceSliceSpec.PerDeviceNodeSelection",
			"Device.ConsumesCounters", "Device.NodeName", "Device.NodeSelector", "Device.AllNodes",
		},
	},
	{ // A pod starts before its device is attached, or on another node.
		set: BindingConditions, name: "DRADeviceBindingConditions", harmful: true,
		fields: []string{"Device.BindsToNode", "Device.BindingConditions", "Device.BindingFailureConditions"},
	},
	{ // Partitions that exclude each other look compatible.
		set: CompatibilityGroups, name: "DRADeviceCompatibilityGroups", harmful: true, ofCounters: true,
		fields: []string{"DeviceCounterConsumption.CompatibilityGroups"},
	},
	{ // A partition is charged less than it takes.
		set: SharedConsumableCapacity, name: "DRASharedConsumableCapacity", harmful: true, ofCounters: true,
		fields: []string{"Counter.ConsumptionPolicy", "CounterRequirement.ValueFrom"},
	},
	{ // A shared device goes to one claim only.
		set: ConsumableCapacity, name: "DRAConsumableCapacity",
		fields: []string{"Device.AllowMultipleAllocations", "DeviceCapacity.RequestPolicy"},
	},
	{ // Claims cannot select by those attributes.
		set: ListAttributes, name: "DRAListTypeAttributes",
		fields: []string{
			"DeviceAttribute.IntValues", "DeviceAttribute.BoolValues",
			"DeviceAttribute.StringValues", "DeviceAttribute.VersionValues",
		},
	},
	{ // The device is not counted against its node's CPU or memory. It still goes to one claim.
		set: NodeAllocatableResources, name: "DRANodeAllocatableResources",
		fields: []string{"Device.NodeAllocatableResourceMappings", "Device.NodeAllocatableResources"},
	},
	{ // The pool's status has no summary by type.
		set: PartitionTypes, name: "DRAPartitionableDevicesType", ofCounters: true,
		fields: []string{"ResourceSliceSpec.PartitionTypeAttribute"},
	},
	{ // The kubelet makes calls that it could have skipped.
		set: OptionalNodeOperations, name: "DRAOptionalNodeOperations",
		fields: []string{"ResourceSliceSpec.SkipNodeOperations"},
	},
}

var (
	// All holds every feature gate.
	All = where(func(gate) bool { return true })
	// Harmful holds the gates without which package target withholds devices.
	Harmful = where(func(g gate) bool { return g.harmful })
	// OfCounters holds the gates whose fields go with the counters that they are part of.
	OfCounters = where(func(g gate) bool { return g.ofCounters })
)

func where(include func(gate) bool) (set Set) {
	for _, g := range gates {
		if include(g) {
			set |= g.set
		}
	}
	return set
}

// Has reports whether the sets have a gate in common.
func (s Set) Has(other Set) bool { return s&other != 0 }

// Len counts the gates.
func (s Set) Len() int { return bits.OnesCount16(uint16(s)) }

// All yields each gate of the set with its name.
func (s Set) All() iter.Seq2[Set, string] {
	return func(yield func(Set, string) bool) {
		for _, g := range gates {
			if s.Has(g.set) && !yield(g.set, g.name) {
				return
			}
		}
	}
}

// Name returns the name of the first gate of the set.
func (s Set) Name() string {
	for _, name := range s.All() {
		return name
	}
	return ""
}
