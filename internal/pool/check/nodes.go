package check

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
)

var fieldOperators = []corev1.NodeSelectorOperator{corev1.NodeSelectorOpIn, corev1.NodeSelectorOpNotIn}

// NodeName checks an optional name of a node.
func NodeName(name *string, path *field.Path) field.ErrorList {
	if name == nil {
		return nil
	}
	return invalid(path, *name, content.IsDNS1123Subdomain(*name))
}

// DeviceNodes checks that a device selects nodes if, and only if, its slice leaves
// that to it. The content of a selector is for the caller to check.
func DeviceNodes(device *resourceapi.Device, perDevice bool, path *field.Path) field.ErrorList {
	var errs field.ErrorList
	chosen := Count(device.NodeName != nil, device.NodeSelector != nil, device.AllNodes != nil)
	switch {
	case !perDevice && chosen > 0:
		errs = append(errs, field.Forbidden(path, "nodeName, nodeSelector and allNodes need PerDeviceNodeSelection"))
	case perDevice && (chosen != 1 || !ptr.Deref(device.AllNodes, true)):
		errs = append(errs, field.Required(path, "PerDeviceNodeSelection needs exactly one of nodeName, nodeSelector and allNodes: true"))
	}
	if device.NodeName != nil {
		errs = append(errs, NodeName(device.NodeName, path.Child("nodeName"))...)
	}
	return errs
}

// FieldRequirement checks an item in the matchFields of a node selector.
func FieldRequirement(r corev1.NodeSelectorRequirement, path *field.Path) field.ErrorList {
	switch {
	case r.Key != metav1.ObjectNameField:
		return field.ErrorList{field.NotSupported(path.Child("key"), r.Key, []string{metav1.ObjectNameField})}
	case !slices.Contains(fieldOperators, r.Operator):
		return field.ErrorList{field.NotSupported(path.Child("operator"), r.Operator, fieldOperators)}
	case len(r.Values) != 1:
		return field.ErrorList{field.Invalid(path.Child("values"), r.Values, "must have exactly one node name")}
	default:
		return NodeName(&r.Values[0], path.Child("values").Index(0))
	}
}
