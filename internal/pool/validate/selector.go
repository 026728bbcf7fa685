package validate

import (
	"errors"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
	utilerrors "k8s.io/apimachinery/pkg/util/errors"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/slicekeeper/slicekeeper/internal/pool/check"
)

var labelOperators = map[corev1.NodeSelectorOperator]selection.Operator{
	corev1.NodeSelectorOpIn:           selection.In,
	corev1.NodeSelectorOpNotIn:        selection.NotIn,
	corev1.NodeSelectorOpExists:       selection.Exists,
	corev1.NodeSelectorOpDoesNotExist: selection.DoesNotExist,
	corev1.NodeSelectorOpGt:           selection.GreaterThan,
	corev1.NodeSelectorOpLt:           selection.LessThan,
}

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
	term, path := selector.NodeSelectorTerms[0], path.Index(0)
	return slices.Concat(
		check.EachItem(term.MatchExpressions, path.Child("matchExpressions"), labelRequirement),
		check.EachItem(term.MatchFields, path.Child("matchFields"), check.FieldRequirement),
	)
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
