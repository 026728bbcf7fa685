package admission

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/validate/content"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/slicekeeper/slicekeeper/internal/pool/validate"
)

// maxTaints134 is the limit of Kubernetes 1.34, for which k8s.io/api no longer has a constant.
const maxTaints134 = 4

func (r Rules) device(device *resourceapi.Device, spec, old *resourceapi.ResourceSliceSpec, path *field.Path) field.ErrorList {
	return slices.Concat(
		invalid(device.Name, path.Child("name"), content.IsDNS1123Label),
		deviceSize(device, path),
		eachEntry(device.Attributes, path.Child("attributes"), r.attribute),
		r.capacities(device, old, path.Child("capacity")),
		r.consumptions(device.ConsumesCounters, spec.SharedCounters, path.Child("consumesCounters")),
		r.taints(device.Taints, path.Child("taints")),
		r.deviceNodeSelection(device, ptr.Deref(spec.PerDeviceNodeSelection, false), path),
		bindingConditions(device, path),
		r.nodeResources(device, path),
	)
}

func deviceSize(device *resourceapi.Device, path *field.Path) field.ErrorList {
	const maxEntries, maxValues = resourceapi.ResourceSliceMaxAttributesAndCapacitiesPerDevice, resourceapi.ResourceSliceMaxAttributeValuesPerDevice
	entries, values := len(device.Attributes)+len(device.Capacity), 0
	for _, a := range device.Attributes {
		values += max(1, len(a.IntValues)+len(a.BoolValues)+len(a.StringValues)+len(a.VersionValues))
	}
	switch {
	case entries > maxEntries:
		return field.ErrorList{field.Invalid(path, entries, fmt.Sprintf("must have at most %d attributes and capacities together", maxEntries))}
	case values > maxValues:
		return field.ErrorList{field.Invalid(path, values, fmt.Sprintf("must have at most %d attribute values, counting each list item", maxValues))}
	}
	return nil
}

func (r Rules) qualifiedName(name resourceapi.QualifiedName, path *field.Path) field.ErrorList {
	// Before 1.38, a second slash gets a name past all checks.
	if r.Minor < 38 && strings.Count(string(name), "/") > 1 {
		return nil
	}
	return validate.QualifiedName(name, path)
}

func (r Rules) attribute(name resourceapi.QualifiedName, a resourceapi.DeviceAttribute, path *field.Path) field.ErrorList {
	errs := slices.Concat(
		r.qualifiedName(name, path),
		eachItem(a.StringValues, path.Child("strings"), text),
		eachItem(a.VersionValues, path.Child("versions"), r.version),
	)
	if a.StringValue != nil {
		errs = append(errs, text(*a.StringValue, path.Child("string"))...)
	}
	if a.VersionValue != nil {
		errs = append(errs, r.version(*a.VersionValue, path.Child("version"))...)
	}
	values := count(a.IntValue != nil, a.BoolValue != nil, a.StringValue != nil, a.VersionValue != nil,
		len(a.IntValues) > 0, len(a.BoolValues) > 0, len(a.StringValues) > 0, len(a.VersionValues) > 0)
	if values != 1 {
		errs = append(errs, field.Invalid(path, field.OmitValueType{}, fmt.Sprintf("must have exactly one value, and has %d", values)))
	}
	return errs
}

func text(value string, path *field.Path) field.ErrorList {
	const limit = resourceapi.DeviceAttributeMaxValueLength
	return unless(len(value) <= limit, field.TooLong(path, "", limit))
}

// semanticVersion is the grammar of semver.org, given that of a number. A parser
// would not do: servers before 1.38 take numbers of any size.
func semanticVersion(number string) *regexp.Regexp {
	return regexp.MustCompile(strings.NewReplacer(
		"NUMBER", "(?:0|"+number+")",
		"WORD", `\d*[A-Za-z-][\dA-Za-z-]*`,
		"BUILD", `[\dA-Za-z-]+`,
	).Replace(`^NUMBER(\.NUMBER){2}(-(NUMBER|WORD)(\.(NUMBER|WORD))*)?(\+BUILD(\.BUILD)*)?$`))
}

var anyVersion, boundedVersion = semanticVersion(`[1-9]\d*`), semanticVersion(`[1-9]\d{0,17}`)

func (r Rules) version(value string, path *field.Path) field.ErrorList {
	switch {
	case !anyVersion.MatchString(value):
		return field.ErrorList{field.Invalid(path, value, "must be a semantic version such as 1.2.3")}
	case r.Minor >= 38 && !boundedVersion.MatchString(value):
		return field.ErrorList{field.Invalid(path, value, "must have no number of more than 18 digits")}
	}
	return text(value, path)
}

func (r Rules) capacities(device *resourceapi.Device, old *resourceapi.ResourceSliceSpec, path *field.Path) field.ErrorList {
	if r.Minor == 37 && slices.ContainsFunc(old.Devices, func(stored resourceapi.Device) bool {
		return stored.Name == device.Name && equality.Semantic.DeepEqual(stored.Capacity, device.Capacity)
	}) {
		return nil // This release alone does not check them again, even if the device is no longer shared.
	}
	return eachEntry(device.Capacity, path, func(name resourceapi.QualifiedName, c resourceapi.DeviceCapacity, path *field.Path) field.ErrorList {
		errs := r.qualifiedName(name, path)
		if c.RequestPolicy != nil && !ptr.Deref(device.AllowMultipleAllocations, false) {
			return append(errs, field.Forbidden(path.Child("requestPolicy"), "needs allowMultipleAllocations"))
		}
		return append(errs, r.policy(c.RequestPolicy, c.Value, path.Child("requestPolicy"))...)
	})
}

func (r Rules) taints(taints []resourceapi.DeviceTaint, path *field.Path) field.ErrorList {
	errs := eachItem(taints, path, validate.Taint)
	if r.Minor > 34 {
		return append(errs, atMost(resourceapi.DeviceTaintsMaxLength, len(taints), path)...)
	}
	effects := []resourceapi.DeviceTaintEffect{resourceapi.DeviceTaintEffectNoSchedule, resourceapi.DeviceTaintEffectNoExecute}
	return slices.Concat(errs, atMost(maxTaints134, len(taints), path),
		eachItem(taints, path, func(taint resourceapi.DeviceTaint, path *field.Path) field.ErrorList {
			return unless(taint.Effect != resourceapi.DeviceTaintEffectNone, field.NotSupported(path.Child("effect"), taint.Effect, effects))
		}))
}

func bindingConditions(device *resourceapi.Device, path *field.Path) field.ErrorList {
	ready, failed := device.BindingConditions, device.BindingFailureConditions
	if len(ready)+len(failed) == 0 {
		return nil
	}
	list := func(conditions []string, limit int, path *field.Path) field.ErrorList {
		return slices.Concat(
			unless(len(conditions) > 0, field.Required(path, "binding conditions and binding failure conditions come together")),
			atMost(limit, len(conditions), path),
			unique(conditions, path, itself),
			eachItem(conditions, path, metavalidation.ValidateLabelName),
		)
	}
	return slices.Concat(
		list(ready, resourceapi.BindingConditionsMaxSize, path.Child("bindingConditions")),
		list(failed, resourceapi.BindingFailureConditionsMaxSize, path.Child("bindingFailureConditions")),
		eachItem(failed, path.Child("bindingFailureConditions"), func(condition string, path *field.Path) field.ErrorList {
			return unless(!slices.Contains(ready, condition), field.Invalid(path, condition, "is a binding condition too"))
		}),
	)
}
