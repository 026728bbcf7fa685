package admission

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/slicekeeper/slicekeeper/internal/pool/check"
)

func nodeSelection(spec *resourceapi.ResourceSliceSpec, path *field.Path) field.ErrorList {
	const rule = "set exactly one of nodeName, nodeSelector, allNodes and perDeviceNodeSelection"
	errs := slices.Concat(
		check.NodeName(spec.NodeName, path.Child("nodeName")),
		nodeSelector(spec.NodeSelector, path.Child("nodeSelector")),
		singleTerm(spec.NodeSelector, path.Child("nodeSelector")),
		notFalse(spec.AllNodes, path.Child("allNodes")),
		notFalse(spec.PerDeviceNodeSelection, path.Child("perDeviceNodeSelection")),
	)
	switch check.Count(ptr.Deref(spec.NodeName, "") != "", spec.NodeSelector != nil, ptr.Deref(spec.AllNodes, false), ptr.Deref(spec.PerDeviceNodeSelection, false)) {
	case 0:
		return append(errs, field.Required(path, rule))
	case 1:
		return errs
	default:
		return append(errs, field.Invalid(path, field.OmitValueType{}, rule))
	}
}

func (r Rules) deviceNodeSelection(device *resourceapi.Device, perDevice bool, path *field.Path) field.ErrorList {
	errs := append(check.DeviceNodes(device, perDevice, path), nodeSelector(device.NodeSelector, path.Child("nodeSelector"))...)
	if r.Minor >= 38 {
		errs = append(errs, singleTerm(device.NodeSelector, path.Child("nodeSelector"))...)
	}
	return errs
}

func notFalse(value *bool, path *field.Path) field.ErrorList {
	return unless(ptr.Deref(value, true), field.Invalid(path, false, "must be true or left out"))
}

func singleTerm(selector *corev1.NodeSelector, path *field.Path) field.ErrorList {
	if selector == nil {
		return nil
	}
	return check.AtMost(1, len(selector.NodeSelectorTerms), path.Child("nodeSelectorTerms"))
}

func nodeSelector(selector *corev1.NodeSelector, path *field.Path) field.ErrorList {
	if selector == nil {
		return nil
	}
	path = path.Child("nodeSelectorTerms")
	return slices.Concat(
		unless(len(selector.NodeSelectorTerms) > 0, field.Required(path, "")),
		check.EachItem(selector.NodeSelectorTerms, path, func(term corev1.NodeSelectorTerm, path *field.Path) field.ErrorList {
			return slices.Concat(
				check.EachItem(term.MatchExpressions, path.Child("matchExpressions"), labelRequirement),
				check.EachItem(term.MatchFields, path.Child("matchFields"), check.FieldRequirement),
			)
		}),
	)
}

// labelRequirement takes any label value for Gt and Lt, although the scheduler needs an integer.
func labelRequirement(r corev1.NodeSelectorRequirement, path *field.Path) field.ErrorList {
	var fits bool
	switch r.Operator {
	case corev1.NodeSelectorOpIn, corev1.NodeSelectorOpNotIn:
		fits = len(r.Values) > 0
	case corev1.NodeSelectorOpExists, corev1.NodeSelectorOpDoesNotExist:
		fits = len(r.Values) == 0
	case corev1.NodeSelectorOpGt, corev1.NodeSelectorOpLt:
		fits = len(r.Values) == 1
	default:
		return field.ErrorList{field.Invalid(path.Child("operator"), r.Operator, "is unknown")}
	}
	return slices.Concat(
		check.LabelKey(r.Key, path.Child("key")),
		unless(fits, field.Invalid(path.Child("values"), r.Values, "has the wrong number of items for "+string(r.Operator))),
		check.EachItem(r.Values, path.Child("values"), check.LabelValue),
	)
}
