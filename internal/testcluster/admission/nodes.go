package admission

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
)

func nodeSelection(spec *resourceapi.ResourceSliceSpec, path *field.Path) field.ErrorList {
	const rule = "set exactly one of nodeName, nodeSelector, allNodes and perDeviceNodeSelection"
	errs := slices.Concat(
		nodeName(spec.NodeName, path.Child("nodeName")),
		nodeSelector(spec.NodeSelector, path.Child("nodeSelector")),
		singleTerm(spec.NodeSelector, path.Child("nodeSelector")),
		notFalse(spec.AllNodes, path.Child("allNodes")),
		notFalse(spec.PerDeviceNodeSelection, path.Child("perDeviceNodeSelection")),
	)
	switch count(ptr.Deref(spec.NodeName, "") != "", spec.NodeSelector != nil, ptr.Deref(spec.AllNodes, false), ptr.Deref(spec.PerDeviceNodeSelection, false)) {
	case 0:
		return append(errs, field.Required(path, rule))
	case 1:
		return errs
	default:
		return append(errs, field.Invalid(path, field.OmitValueType{}, rule))
	}
}

func (r Rules) deviceNodeSelection(device *resourceapi.Device, perDevice bool, path *field.Path) field.ErrorList {
	chosen := count(device.NodeName != nil, device.NodeSelector != nil, device.AllNodes != nil)
	if !perDevice {
		return unless(chosen == 0, field.Forbidden(path, "nodeName, nodeSelector and allNodes need spec.perDeviceNodeSelection"))
	}
	errs := slices.Concat(
		unless(chosen == 1, field.Required(path, "spec.perDeviceNodeSelection needs exactly one of nodeName, nodeSelector and allNodes")),
		nodeName(device.NodeName, path.Child("nodeName")),
		nodeSelector(device.NodeSelector, path.Child("nodeSelector")),
		notFalse(device.AllNodes, path.Child("allNodes")),
	)
	if r.Minor >= 38 {
		errs = append(errs, singleTerm(device.NodeSelector, path.Child("nodeSelector"))...)
	}
	return errs
}

func nodeName(name *string, path *field.Path) field.ErrorList {
	if name == nil {
		return nil
	}
	return invalid(*name, path, content.IsDNS1123Subdomain)
}

func notFalse(value *bool, path *field.Path) field.ErrorList {
	return unless(ptr.Deref(value, true), field.Invalid(path, false, "must be true or left out"))
}

func singleTerm(selector *corev1.NodeSelector, path *field.Path) field.ErrorList {
	if selector == nil {
		return nil
	}
	return atMost(1, len(selector.NodeSelectorTerms), path.Child("nodeSelectorTerms"))
}

func nodeSelector(selector *corev1.NodeSelector, path *field.Path) field.ErrorList {
	if selector == nil {
		return nil
	}
	path = path.Child("nodeSelectorTerms")
	return slices.Concat(
		unless(len(selector.NodeSelectorTerms) > 0, field.Required(path, "")),
		eachItem(selector.NodeSelectorTerms, path, func(term corev1.NodeSelectorTerm, path *field.Path) field.ErrorList {
			return slices.Concat(
				eachItem(term.MatchExpressions, path.Child("matchExpressions"), labelRequirement),
				eachItem(term.MatchFields, path.Child("matchFields"), fieldRequirement),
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
		invalid(r.Key, path.Child("key"), content.IsLabelKey),
		unless(fits, field.Invalid(path.Child("values"), r.Values, "has the wrong number of items for "+string(r.Operator))),
		eachItem(r.Values, path.Child("values"), func(value string, path *field.Path) field.ErrorList {
			return invalid(value, path, content.IsLabelValue)
		}),
	)
}

func fieldRequirement(r corev1.NodeSelectorRequirement, path *field.Path) field.ErrorList {
	switch operators := []corev1.NodeSelectorOperator{corev1.NodeSelectorOpIn, corev1.NodeSelectorOpNotIn}; {
	case r.Key != metav1.ObjectNameField:
		return field.ErrorList{field.NotSupported(path.Child("key"), r.Key, []string{metav1.ObjectNameField})}
	case !slices.Contains(operators, r.Operator):
		return field.ErrorList{field.NotSupported(path.Child("operator"), r.Operator, operators)}
	case len(r.Values) != 1:
		return field.ErrorList{field.Invalid(path.Child("values"), r.Values, "must have exactly one node name")}
	}
	return nodeName(&r.Values[0], path.Child("values").Index(0))
}
