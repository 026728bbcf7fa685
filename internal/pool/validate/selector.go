package validate

import (
	"errors"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
	utilerrors "k8s.io/apimachinery/pkg/util/errors"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

var (
	labelOperators = map[corev1.NodeSelectorOperator]selection.Operator{
		corev1.NodeSelectorOpIn:           selection.In,
		corev1.NodeSelectorOpNotIn:        selection.NotIn,
		corev1.NodeSelectorOpExists:       selection.Exists,
		corev1.NodeSelectorOpDoesNotExist: selection.DoesNotExist,
		corev1.NodeSelectorOpGt:           selection.GreaterThan,
		corev1.NodeSelectorOpLt:           selection.LessThan,
	}
	fieldOperators = []corev1.NodeSelectorOperator{corev1.NodeSelectorOpIn, corev1.NodeSelectorOpNotIn}
)

// nodeSelector checks the selector of a pool or a device. The scheduler parses
// those of all drivers for each claim, so one that it cannot parse fails them all.
func nodeSelector(selector *corev1.NodeSelector, path *field.Path) field.ErrorList {
	if selector == nil {
		return nil
	}
	path = path.Child("nodeSelectorTerms")
	if len(selector.NodeSelectorTerms) != 1 {
		return field.ErrorList{field.Invalid(path, len(selector.NodeSelectorTerms), "the scheduler needs exactly one term")}
	}
	var errs field.ErrorList
	term, path := selector.NodeSelectorTerms[0], path.Index(0)
	for i, requirement := range term.MatchExpressions {
		errs = append(errs, labelRequirement(requirement, path.Child("matchExpressions").Index(i))...)
	}
	for i, requirement := range term.MatchFields {
		errs = append(errs, fieldRequirement(requirement, path.Child("matchFields").Index(i))...)
	}
	return errs
}

// labelRequirement uses the scheduler's parser. Unlike the server, it wants an
// integer for Gt and Lt.
func labelRequirement(r corev1.NodeSelectorRequirement, path *field.Path) field.ErrorList {
	operator, known := labelOperators[r.Operator]
	if !known {
		return field.ErrorList{field.NotSupported(path.Child("operator"), r.Operator, slices.Sorted(maps.Keys(labelOperators)))}
	}
	_, err := labels.NewRequirement(r.Key, operator, r.Values, field.WithPath(path))
	if err == nil {
		return nil
	}
	if all, ok := errors.AsType[utilerrors.Aggregate](err); ok {
		if first, ok := errors.AsType[*field.Error](all.Errors()[0]); ok {
			return field.ErrorList{first}
		}
	}
	return field.ErrorList{field.Invalid(path, r, err.Error())}
}

func fieldRequirement(r corev1.NodeSelectorRequirement, path *field.Path) field.ErrorList {
	switch {
	case r.Key != metav1.ObjectNameField:
		return field.ErrorList{field.NotSupported(path.Child("key"), r.Key, []string{metav1.ObjectNameField})}
	case !slices.Contains(fieldOperators, r.Operator):
		return field.ErrorList{field.NotSupported(path.Child("operator"), r.Operator, fieldOperators)}
	case len(r.Values) != 1:
		return field.ErrorList{field.Invalid(path.Child("values"), r.Values, "must have exactly one node name")}
	default:
		return invalid(path.Child("values").Index(0), r.Values[0], content.IsDNS1123Subdomain(r.Values[0]))
	}
}
