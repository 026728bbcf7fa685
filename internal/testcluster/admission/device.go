package admission

import (
	"regexp"
	"slices"
	"strings"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/slicekeeper/slicekeeper/internal/pool/check"
)

// maxTaints134 is the limit of Kubernetes 1.34, for which k8s.io/api no longer has a constant.
const maxTaints134 = 4

func (r Rules) device(device *resourceapi.Device, spec, old *resourceapi.ResourceSliceSpec, path *field.Path) field.ErrorList {
	return slices.Concat(
		check.DNSLabel(device.Name, path.Child("name")),
		check.DeviceSize(device, path),
		check.EachEntry(device.Attributes, path.Child("attributes"), r.attribute),
		r.capacities(device, old, path.Child("capacity")),
		r.consumptions(device.ConsumesCounters, spec.SharedCounters, path.Child("consumesCounters")),
		r.taints(device.Taints, path.Child("taints")),
		r.deviceNodeSelection(device, ptr.Deref(spec.PerDeviceNodeSelection, false), path),
		check.BindingConditions(device, path),
		r.nodeResources(device, path),
	)
}

func (r Rules) qualifiedName(name resourceapi.QualifiedName, path *field.Path) field.ErrorList {
	// Before 1.38, a second slash gets a name past all checks.
	if r.Minor < 38 && strings.Count(string(name), "/") > 1 {
		return nil
	}
	return check.QualifiedName(name, path)
}

func (r Rules) attribute(name resourceapi.QualifiedName, a resourceapi.DeviceAttribute, path *field.Path) field.ErrorList {
	return append(r.qualifiedName(name, path), check.Attribute(a, path, r.version)...)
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
	return check.Text(value, path)
}

func (r Rules) capacities(device *resourceapi.Device, old *resourceapi.ResourceSliceSpec, path *field.Path) field.ErrorList {
	if r.Minor == 37 && slices.ContainsFunc(old.Devices, func(stored resourceapi.Device) bool {
		return stored.Name == device.Name && equality.Semantic.DeepEqual(stored.Capacity, device.Capacity)
	}) {
		return nil // This release alone does not check them again, even if the device is no longer shared.
	}
	return check.EachEntry(device.Capacity, path, func(name resourceapi.QualifiedName, c resourceapi.DeviceCapacity, path *field.Path) field.ErrorList {
		errs := r.qualifiedName(name, path)
		if c.RequestPolicy != nil && !ptr.Deref(device.AllowMultipleAllocations, false) {
			return append(errs, field.Forbidden(path.Child("requestPolicy"), "needs allowMultipleAllocations"))
		}
		return append(errs, r.policy(c.RequestPolicy, c.Value, path.Child("requestPolicy"))...)
	})
}

func (r Rules) taints(taints []resourceapi.DeviceTaint, path *field.Path) field.ErrorList {
	errs := check.EachItem(taints, path, check.Taint)
	if r.Minor > 34 {
		return append(errs, check.AtMost(resourceapi.DeviceTaintsMaxLength, len(taints), path)...)
	}
	effects := []resourceapi.DeviceTaintEffect{resourceapi.DeviceTaintEffectNoSchedule, resourceapi.DeviceTaintEffectNoExecute}
	return slices.Concat(errs, check.AtMost(maxTaints134, len(taints), path),
		check.EachItem(taints, path, func(taint resourceapi.DeviceTaint, path *field.Path) field.ErrorList {
			return unless(taint.Effect != resourceapi.DeviceTaintEffectNone, field.NotSupported(path.Child("effect"), taint.Effect, effects))
		}))
}
