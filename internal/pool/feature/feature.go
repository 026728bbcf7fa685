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

// OfCounters holds the gates whose fields go with the counters that they are part of.
const OfCounters = CompatibilityGroups | SharedConsumableCapacity | PartitionTypes

// Harmful holds the gates whose loss lets the scheduler hand out a device that
// it should not. Package target holds such devices back.
var Harmful = func() (harmful Set) {
	for _, g := range gates {
		if g.harmful {
			harmful |= g.set
		}
	}
	return harmful
}()

// gates classes every gated field. Fields are given by name, as Type.Field,
// because no single release of k8s.io/api has them all.
var gates = []struct {
	set     Set
	name    string
	harmful bool
	fields  []string
}{
	// A sick device looks healthy.
	{Taints, "DRADeviceTaints", true, []string{"Device.Taints"}},
	// Partitions that overlap look independent, and devices lose their nodes.
	{PartitionableDevices, "DRAPartitionableDevices", true, []string{
		"ResourceSliceSpec.SharedCounters", "ResourceSliceSpec.PerDeviceNodeSelection",
		"Device.ConsumesCounters", "Device.NodeName", "Device.NodeSelector", "Device.AllNodes",
	}},
	// A pod starts before its device is attached, or on another node.
	{BindingConditions, "DRADeviceBindingConditions", true, []string{"Device.BindsToNode", "Device.BindingConditions", "Device.BindingFailureConditions"}},
	// Partitions that exclude each other look compatible.
	{CompatibilityGroups, "DRADeviceCompatibilityGroups", true, []string{"DeviceCounterConsumption.CompatibilityGroups"}},
	// A partition is charged less than it takes.
	{SharedConsumableCapacity, "DRASharedConsumableCapacity", true, []string{"Counter.ConsumptionPolicy", "CounterRequirement.ValueFrom"}},

	// A shared device goes to one claim only.
	{ConsumableCapacity, "DRAConsumableCapacity", false, []string{"Device.AllowMultipleAllocations", "DeviceCapacity.RequestPolicy"}},
	// Claims cannot select by those attributes.
	{ListAttributes, "DRAListTypeAttributes", false, []string{
		"DeviceAttribute.IntValues", "DeviceAttribute.BoolValues", "DeviceAttribute.StringValues", "DeviceAttribute.VersionValues",
	}},
	// The device is not counted against its node's CPU or memory. It still goes to one claim.
	{NodeAllocatableResources, "DRANodeAllocatableResources", false, []string{"Device.NodeAllocatableResourceMappings", "Device.NodeAllocatableResources"}},
	// The pool's status has no summary by type.
	{PartitionTypes, "DRAPartitionableDevicesType", false, []string{"ResourceSliceSpec.PartitionTypeAttribute"}},
	// The kubelet makes calls that it could have skipped.
	{OptionalNodeOperations, "DRAOptionalNodeOperations", false, []string{"ResourceSliceSpec.SkipNodeOperations"}},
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
