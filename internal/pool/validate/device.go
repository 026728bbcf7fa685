package validate

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/blang/semver/v4"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
)

var taintEffects = []resourceapi.DeviceTaintEffect{
	resourceapi.DeviceTaintEffectNone, resourceapi.DeviceTaintEffectNoSchedule, resourceapi.DeviceTaintEffectNoExecute,
}

// Taint checks one taint.
func Taint(taint resourceapi.DeviceTaint, path *field.Path) field.ErrorList {
	errs := invalid(path.Child("key"), taint.Key, content.IsLabelKey(taint.Key))
	errs = append(errs, invalid(path.Child("value"), taint.Value, content.IsLabelValue(taint.Value))...)
	if !slices.Contains(taintEffects, taint.Effect) {
		errs = append(errs, field.NotSupported(path.Child("effect"), taint.Effect, taintEffects))
	}
	return errs
}

// QualifiedName checks the name of an attribute or a capacity.
func QualifiedName(name resourceapi.QualifiedName, path *field.Path) field.ErrorList {
	var errs field.ErrorList
	id := string(name)
	if domain, rest, qualified := strings.Cut(id, "/"); qualified {
		if strings.Contains(rest, "/") {
			return field.ErrorList{field.Invalid(path, id, "must have at most one slash, or no selector can refer to it")}
		}
		id, errs = rest, DriverName(domain, path)
	}
	if len(id) > resourceapi.DeviceMaxIDLength {
		errs = append(errs, field.TooLong(path, "", resourceapi.DeviceMaxIDLength))
	}
	return append(errs, invalid(path, id, content.IsCIdentifier(id))...)
}

func (r Rules) device(device *resourceapi.Device, perDevice bool, counterSets map[string]counters, path *field.Path) field.ErrorList {
	errs := slices.Concat(
		invalid(path.Child("name"), device.Name, content.IsDNS1123Label(device.Name)),
		r.attributesAndCapacity(device, path),
		consumptions(device.ConsumesCounters, counterSets, path.Child("consumesCounters")),
		deviceNodeSelection(device, perDevice, path),
		bindingConditions(device, path),
		nodeAllocatable(device, path),
		tooMany(path.Child("taints"), len(device.Taints), resourceapi.DeviceTaintsMaxLength),
	)
	for i, taint := range device.Taints {
		errs = append(errs, Taint(taint, path.Child("taints").Index(i))...)
	}
	return errs
}

func (r Rules) attributesAndCapacity(device *resourceapi.Device, path *field.Path) field.ErrorList {
	var errs field.ErrorList
	values := 0
	for _, name := range slices.Sorted(maps.Keys(device.Attributes)) {
		a, at := device.Attributes[name], path.Child("attributes").Key(string(name))
		values += max(1, len(a.IntValues)+len(a.BoolValues)+len(a.StringValues)+len(a.VersionValues))
		errs = append(append(errs, key(r, device.Attributes, name, at)...), attribute(a, at)...)
	}
	for _, name := range slices.Sorted(maps.Keys(device.Capacity)) {
		at := path.Child("capacity").Key(string(name))
		errs = append(errs, key(r, device.Capacity, name, at)...)
		errs = append(errs, capacity(device.Capacity[name], ptr.Deref(device.AllowMultipleAllocations, false), at)...)
	}

	if n, limit := len(device.Attributes)+len(device.Capacity), resourceapi.ResourceSliceMaxAttributesAndCapacitiesPerDevice; n > limit {
		errs = append(errs, field.Invalid(path.Child("attributes"), n, fmt.Sprintf("at most %d attributes and capacities together", limit)))
	}
	if limit := resourceapi.ResourceSliceMaxAttributeValuesPerDevice; values > limit {
		errs = append(errs, field.Invalid(path.Child("attributes"), values, fmt.Sprintf("at most %d values, counting each list item", limit)))
	}
	return errs
}

// key checks one name in a map of attributes or capacities.
func key[V any](r Rules, entries map[resourceapi.QualifiedName]V, name resourceapi.QualifiedName, path *field.Path) field.ErrorList {
	errs := QualifiedName(name, path)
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
	if !isAmount(c.Value) {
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

func attribute(a resourceapi.DeviceAttribute, path *field.Path) field.ErrorList {
	var errs field.ErrorList
	if n := count(a.IntValue != nil, a.BoolValue != nil, a.StringValue != nil, a.VersionValue != nil,
		len(a.IntValues) > 0, len(a.BoolValues) > 0, len(a.StringValues) > 0, len(a.VersionValues) > 0); n != 1 {
		errs = append(errs, field.Invalid(path, n, "must have exactly one value or non-empty list"))
	}
	if a.StringValue != nil {
		errs = append(errs, text(*a.StringValue, path.Child("string"))...)
	}
	if a.VersionValue != nil {
		errs = append(errs, version(*a.VersionValue, path.Child("version"))...)
	}
	for i, value := range a.StringValues {
		errs = append(errs, text(value, path.Child("strings").Index(i))...)
	}
	for i, value := range a.VersionValues {
		errs = append(errs, version(value, path.Child("versions").Index(i))...)
	}
	return errs
}

func text(value string, path *field.Path) field.ErrorList {
	if len(value) > resourceapi.DeviceAttributeMaxValueLength {
		return field.ErrorList{field.TooLong(path, "", resourceapi.DeviceAttributeMaxValueLength)}
	}
	return nil
}

// version uses the scheduler's parser, which also refuses numbers beyond 64 bits.
func version(value string, path *field.Path) field.ErrorList {
	errs := text(value, path)
	if _, err := semver.Parse(value); err != nil {
		errs = append(errs, field.Invalid(path, value, "must be a semantic version such as 1.2.3: "+err.Error()))
	}
	return errs
}

func deviceNodeSelection(device *resourceapi.Device, perDevice bool, path *field.Path) field.ErrorList {
	errs := nodeSelector(device.NodeSelector, path.Child("nodeSelector"))
	switch chosen := count(device.NodeName != nil, device.NodeSelector != nil, device.AllNodes != nil); {
	case !perDevice && chosen > 0:
		errs = append(errs, field.Forbidden(path, "nodeName, nodeSelector and allNodes need PerDeviceNodeSelection"))
	case perDevice && (chosen != 1 || !ptr.Deref(device.AllNodes, true)):
		errs = append(errs, field.Required(path, "PerDeviceNodeSelection needs exactly one of nodeName, nodeSelector and allNodes: true"))
	}
	if device.NodeName != nil {
		errs = append(errs, invalid(path.Child("nodeName"), *device.NodeName, content.IsDNS1123Subdomain(*device.NodeName))...)
	}
	return errs
}

func bindingConditions(device *resourceapi.Device, path *field.Path) field.ErrorList {
	if len(device.BindingConditions) == 0 && len(device.BindingFailureConditions) == 0 {
		return nil
	}
	var errs field.ErrorList
	seen := sets.New[string]()
	check := func(conditions []string, limit int, path *field.Path) {
		if len(conditions) == 0 {
			errs = append(errs, field.Required(path, "binding conditions and binding failure conditions come together"))
		}
		errs = append(errs, tooMany(path, len(conditions), limit)...)
		for i, condition := range conditions {
			errs = append(errs, invalid(path.Index(i), condition, content.IsLabelKey(condition))...)
			if seen.Has(condition) {
				errs = append(errs, field.Duplicate(path.Index(i), condition))
			}
			seen.Insert(condition)
		}
	}
	check(device.BindingConditions, resourceapi.BindingConditionsMaxSize, path.Child("bindingConditions"))
	check(device.BindingFailureConditions, resourceapi.BindingFailureConditionsMaxSize, path.Child("bindingFailureConditions"))
	return errs
}
