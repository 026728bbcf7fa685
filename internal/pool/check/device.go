package check

import (
	"fmt"
	"slices"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

var taintEffects = []resourceapi.DeviceTaintEffect{
	resourceapi.DeviceTaintEffectNone, resourceapi.DeviceTaintEffectNoSchedule, resourceapi.DeviceTaintEffectNoExecute,
}

// Taint checks one taint.
func Taint(taint resourceapi.DeviceTaint, path *field.Path) field.ErrorList {
	errs := append(LabelKey(taint.Key, path.Child("key")), LabelValue(taint.Value, path.Child("value"))...)
	if !slices.Contains(taintEffects, taint.Effect) {
		errs = append(errs, field.NotSupported(path.Child("effect"), taint.Effect, taintEffects))
	}
	return errs
}

// DeviceSize checks how many attributes, capacities and values a device has.
func DeviceSize(device *resourceapi.Device, path *field.Path) field.ErrorList {
	const (
		maxEntries = resourceapi.ResourceSliceMaxAttributesAndCapacitiesPerDevice
		maxValues  = resourceapi.ResourceSliceMaxAttributeValuesPerDevice
	)
	var errs field.ErrorList
	if entries := len(device.Attributes) + len(device.Capacity); entries > maxEntries {
		detail := fmt.Sprintf("at most %d attributes and capacities together", maxEntries)
		errs = append(errs, field.Invalid(path.Child("attributes"), entries, detail))
	}
	values := 0
	for _, a := range device.Attributes {
		values += max(1, len(a.IntValues)+len(a.BoolValues)+len(a.StringValues)+len(a.VersionValues))
	}
	if values > maxValues {
		detail := fmt.Sprintf("at most %d values, counting each list item", maxValues)
		errs = append(errs, field.Invalid(path.Child("attributes"), values, detail))
	}
	return errs
}

// Attribute checks the value of an attribute. The caller checks each version,
// since servers and schedulers differ over those.
func Attribute(a resourceapi.DeviceAttribute, path *field.Path, version func(string, *field.Path) field.ErrorList) field.ErrorList {
	var errs field.ErrorList
	values := Count(a.IntValue != nil, a.BoolValue != nil, a.StringValue != nil, a.VersionValue != nil,
		len(a.IntValues) > 0, len(a.BoolValues) > 0, len(a.StringValues) > 0, len(a.VersionValues) > 0)
	if values != 1 {
		detail := fmt.Sprintf("must have exactly one value or non-empty list, and has %d", values)
		errs = append(errs, field.Invalid(path, field.OmitValueType{}, detail))
	}
	if a.StringValue != nil {
		errs = append(errs, Text(*a.StringValue, path.Child("string"))...)
	}
	if a.VersionValue != nil {
		errs = append(errs, version(*a.VersionValue, path.Child("version"))...)
	}
	if len(a.StringValues) > 0 {
		errs = append(errs, EachItem(a.StringValues, path.Child("strings"), Text)...)
	}
	if len(a.VersionValues) > 0 {
		errs = append(errs, EachItem(a.VersionValues, path.Child("versions"), version)...)
	}
	return errs
}

// Text checks the length of a string or a version in an attribute.
func Text(value string, path *field.Path) field.ErrorList {
	if len(value) > resourceapi.DeviceAttributeMaxValueLength {
		return field.ErrorList{field.TooLong(path, "", resourceapi.DeviceAttributeMaxValueLength)}
	}
	return nil
}

// BindingConditions checks both lists of conditions of a device.
func BindingConditions(device *resourceapi.Device, path *field.Path) field.ErrorList {
	if len(device.BindingConditions) == 0 && len(device.BindingFailureConditions) == 0 {
		return nil
	}
	failurePath := path.Child("bindingFailureConditions")
	errs := slices.Concat(
		conditions(device.BindingConditions, resourceapi.BindingConditionsMaxSize, path.Child("bindingConditions")),
		conditions(device.BindingFailureConditions, resourceapi.BindingFailureConditionsMaxSize, failurePath),
	)
	ready := sets.New(device.BindingConditions...)
	for i, condition := range device.BindingFailureConditions {
		if ready.Has(condition) {
			errs = append(errs, field.Duplicate(failurePath.Index(i), condition))
		}
	}
	return errs
}

func conditions(list []string, limit int, path *field.Path) field.ErrorList {
	if len(list) == 0 {
		return field.ErrorList{field.Required(path, "binding conditions and binding failure conditions come together")}
	}
	return slices.Concat(AtMost(limit, len(list), path), EachItem(list, path, LabelKey), Distinct(list, path))
}
