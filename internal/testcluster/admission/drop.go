package admission

import (
	"fmt"

	resourceapi "k8s.io/api/resource/v1"

	"github.com/slicekeeper/slicekeeper/internal/pool/feature"
)

// dropUnknown removes the fields that the release cannot decode.
func (r Rules) dropUnknown(spec *resourceapi.ResourceSliceSpec) (losses []string) {
	losses = r.drop(spec, without(r.Knows), "it has no such feature")
	// The field was replaced in 1.37, and neither side knows that of the other.
	if hasResourceMappings != (r.Minor == 36) {
		losses = append(losses, r.drop(spec, feature.NodeAllocatableResources, "they are not those of the k8s.io/api in this build")...)
	}
	if r.Minor < 38 {
		for i := range spec.Devices {
			requireAmounts(&spec.Devices[i])
		}
	}
	return losses
}

// dropDisabled removes the fields of gates that are off, unless the old spec used them.
func (r Rules) dropDisabled(spec, old *resourceapi.ResourceSliceSpec) (losses []string) {
	off := without(r.Enabled)
	if old != nil {
		off &^= usedBy(old)
	}
	return r.drop(spec, off, "the gate is off")
}

// without returns the gates that lack a property.
func without(property func(gate string) bool) (gates feature.Set) {
	for gate, name := range feature.All.All() {
		if !property(name) {
			gates |= gate
		}
	}
	return gates
}

func (r Rules) drop(spec *resourceapi.ResourceSliceSpec, gates feature.Set, why string) (losses []string) {
	gates &= usedBy(spec)
	if gates == 0 {
		return nil
	}
	for gate, name := range gates.All() {
		losses = append(losses, fmt.Sprintf("%s drops the fields of %s from %s, because %s", r, name, firstUse(spec, gate), why))
	}
	feature.DropFromSpec(spec, gates)
	if gates.Has(feature.PartitionableDevices) {
		spec.PerDeviceNodeSelection = nil
	}
	for i := range spec.Devices {
		dropFromDevice(&spec.Devices[i], gates)
	}
	return losses
}

// dropFromDevice differs from the library's own drop where the server does: it
// leaves a list attribute behind without a value, and removes false too.
func dropFromDevice(device *resourceapi.Device, off feature.Set) {
	feature.DropFromDevice(device, off&^feature.ListAttributes)
	for name, a := range device.Attributes {
		if off.Has(feature.ListAttributes) && feature.IsList(a) {
			a.IntValues, a.BoolValues, a.StringValues, a.VersionValues = nil, nil, nil, nil
			device.Attributes[name] = a
		}
	}
	for gate, value := range booleans(device) {
		if off.Has(gate) {
			*value = nil
		}
	}
}

// booleans returns the gated fields that package feature takes for unset when false.
func booleans(device *resourceapi.Device) map[feature.Set]**bool {
	return map[feature.Set]**bool{
		feature.PartitionableDevices: &device.AllNodes,
		feature.BindingConditions:    &device.BindsToNode,
		feature.ConsumableCapacity:   &device.AllowMultipleAllocations,
	}
}

func usedBy(spec *resourceapi.ResourceSliceSpec) feature.Set {
	used := feature.OfSpec(spec)
	if spec.PerDeviceNodeSelection != nil {
		used |= feature.PartitionableDevices
	}
	for i := range spec.Devices {
		used |= usedByDevice(&spec.Devices[i])
	}
	return used
}

func usedByDevice(device *resourceapi.Device) feature.Set {
	used := feature.OfDevice(device)
	for gate, value := range booleans(device) {
		if *value != nil {
			used |= gate
		}
	}
	return used
}

// firstUse says where a spec uses a gate.
func firstUse(spec *resourceapi.ResourceSliceSpec, gate feature.Set) string {
	for i := range spec.Devices {
		if usedByDevice(&spec.Devices[i]).Has(gate) {
			return fmt.Sprintf("pool %q, first from device %q", spec.Pool.Name, spec.Devices[i].Name)
		}
	}
	return fmt.Sprintf("pool %q", spec.Pool.Name)
}
