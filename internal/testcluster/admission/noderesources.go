package admission

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/slicekeeper/slicekeeper/internal/pool/check"
)

// resourceMapping is how a device stands for a resource of its node in 1.36.
type resourceMapping struct {
	CapacityKey          *resourceapi.QualifiedName
	AllocationMultiplier *resource.Quantity
}

// nodeResource replaces resourceMapping from 1.37 on.
type nodeResource struct {
	Mapping *struct {
		CapacityKey                          *resourceapi.QualifiedName
		CapacityMultiplier, DeviceMultiplier *resource.Quantity
	}
	Overhead *struct{ PerPod, PerContainer *resource.Quantity }
}

// nodeResources checks what a device takes from its node's own resources.
func (r Rules) nodeResources(device *resourceapi.Device, path *field.Path) field.ErrorList {
	return slices.Concat(
		check.EachEntry(optional[map[string]resourceMapping](device, mappingsField), path.Child("nodeAllocatableResourceMappings"),
			func(name string, m resourceMapping, path *field.Path) field.ErrorList {
				return slices.Concat(
					unless(!strings.Contains(name, "/") || strings.Contains(name, corev1.ResourceDefaultNamespacePrefix), field.Invalid(path, name, "must not be an extended resource")),
					unless(m.CapacityKey != nil || m.AllocationMultiplier != nil, field.Required(path, "set capacityKey or allocationMultiplier")),
					r.capacityKey(m.CapacityKey, device, path.Child("capacityKey")),
					positive(m.AllocationMultiplier, path.Child("allocationMultiplier")),
				)
			}),
		check.EachEntry(optional[map[corev1.ResourceName]nodeResource](device, "NodeAllocatableResources"), path.Child("nodeAllocatableResources"),
			func(name corev1.ResourceName, n nodeResource, path *field.Path) field.ErrorList {
				return r.nodeResource(name, n, device, path)
			}),
	)
}

func (r Rules) nodeResource(name corev1.ResourceName, n nodeResource, device *resourceapi.Device, path *field.Path) field.ErrorList {
	errs := slices.Concat(
		unless(name == corev1.ResourceCPU || name == corev1.ResourceMemory || strings.HasPrefix(string(name), corev1.ResourceHugePagesPrefix),
			field.Invalid(path, name, "must be cpu, memory or a size of huge pages")),
		unless(n.Mapping != nil || n.Overhead != nil, field.Required(path, "set mapping or overhead")),
	)
	if m, path := n.Mapping, path.Child("mapping"); m != nil {
		errs = slices.Concat(errs,
			unless((m.CapacityKey == nil) == (m.CapacityMultiplier == nil) && (m.CapacityKey == nil) != (m.DeviceMultiplier == nil),
				field.Invalid(path, field.OmitValueType{}, "must have either capacityKey and capacityMultiplier, or deviceMultiplier")),
			r.capacityKey(m.CapacityKey, device, path.Child("capacityKey")),
			positive(m.CapacityMultiplier, path.Child("capacityMultiplier")),
			positive(m.DeviceMultiplier, path.Child("deviceMultiplier")),
		)
	}
	if o, path := n.Overhead, path.Child("overhead"); o != nil {
		errs = slices.Concat(errs,
			unless(o.PerPod != nil || o.PerContainer != nil, field.Required(path, "set perPod or perContainer")),
			notNegative(o.PerPod, path.Child("perPod")),
			notNegative(o.PerContainer, path.Child("perContainer")),
		)
	}
	return errs
}

func (r Rules) capacityKey(key *resourceapi.QualifiedName, device *resourceapi.Device, path *field.Path) field.ErrorList {
	if key == nil {
		return nil
	}
	_, found := device.Capacity[*key]
	return append(r.qualifiedName(*key, path), unless(found, field.NotFound(path, *key))...)
}
