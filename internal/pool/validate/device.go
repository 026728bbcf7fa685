package validate

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/blang/semver/v4"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/slicekeeper/slicekeeper/internal/pool/check"
)

func (r Rules) device(device *resourceapi.Device, perDevice bool, counterSets map[string]counters, path *field.Path) field.ErrorList {
	return slices.Concat(
		check.DNSLabel(device.Name, path.Child("name")),
		r.attributesAndCapacity(device, path),
		check.DeviceSize(device, path),
		consumptions(device.ConsumesCounters, counterSets, path.Child("consumesCounters")),
		nodeSelector(device.NodeSelector, path.Child("nodeSelector")),
		check.DeviceNodes(device, perDevice, path),
		check.BindingConditions(device, path),
		nodeAllocatable(device, path),
		check.AtMost(resourceapi.DeviceTaintsMaxLength, len(device.Taints), path.Child("taints")),
		check.EachItem(device.Taints, path.Child("taints"), check.Taint),
	)
}

func (r Rules) attributesAndCapacity(device *resourceapi.Device, path *field.Path) field.ErrorList {
	var errs field.ErrorList
	for _, name := range slices.Sorted(maps.Keys(device.Attributes)) {
		at := path.Child("attributes").Key(string(name))
		errs = append(errs, key(r, device.Attributes, name, at)...)
		errs = append(errs, check.Attribute(device.Attributes[name], at, version)...)
	}
	for _, name := range slices.Sorted(maps.Keys(device.Capacity)) {
		at := path.Child("capacity").Key(string(name))
		errs = append(errs, key(r, device.Capacity, name, at)...)
		errs = append(errs, capacity(device.Capacity[name], ptr.Deref(device.AllowMultipleAllocations, false), at)...)
	}
	return errs
}

// key checks one name in a map of attributes or capacities.
func key[V any](r Rules, entries map[resourceapi.QualifiedName]V, name resourceapi.QualifiedName, path *field.Path) field.ErrorList {
	errs := check.QualifiedName(name, path)
	if domain, id, qualified := strings.Cut(string(name), "/"); qualified && domain == r.Driver {
		if _, both := entries[resourceapi.QualifiedName(id)]; both {
			errs = append(errs, field.Invalid(path, string(name), fmt.Sprintf("means the same as %q, so selectors would see either", id)))
		} else if r.ForbidOwnDomain {
			errs = append(errs, field.Invalid(path, string(name), "repeats the driver's name, which Options.ValidateQualifiedNames forbids"))
		}
	}
	return errs
}

func capacity(c resourceapi.DeviceCapacity, shared bool, path *field.Path) field.ErrorList {
	var errs field.ErrorList
	if !IsAmount(c.Value) {
		errs = amount(c.Value, path.Child("value"))
	}
	switch {
	case c.RequestPolicy == nil:
		return errs
	case !shared:
		return append(errs, field.Forbidden(path.Child("requestPolicy"), "needs allowMultipleAllocations"))
	default:
		return append(errs, requestPolicy(c.RequestPolicy, path.Child("requestPolicy"))...)
	}
}

// version uses the scheduler's parser, which also refuses numbers beyond 64 bits.
func version(value string, path *field.Path) field.ErrorList {
	errs := check.Text(value, path)
	if _, err := semver.Parse(value); err != nil {
		errs = append(errs, field.Invalid(path, value, "must be a semantic version such as 1.2.3: "+err.Error()))
	}
	return errs
}
