package admission

import (
	"fmt"

	resourceapi "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"
)

// Selector returns whether a slice matches the selectors of a request. The error is an API error.
func (r Rules) Selector(fieldSelector, labelSelector string) (func(*resourceapi.ResourceSlice) bool, error) {
	byLabel, err := labels.Parse(labelSelector)
	if err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	byField, err := fields.ParseSelector(fieldSelector)
	if err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	for _, requirement := range byField.Requirements() {
		if !r.selectable(&resourceapi.ResourceSlice{}).Has(requirement.Field) {
			return nil, apierrors.NewBadRequest(fmt.Sprintf("%s cannot select slices by %s", r, requirement.Field))
		}
	}
	return func(slice *resourceapi.ResourceSlice) bool {
		return byLabel.Matches(labels.Set(slice.Labels)) && byField.Matches(r.selectable(slice))
	}, nil
}

func (r Rules) selectable(slice *resourceapi.ResourceSlice) fields.Set {
	set := fields.Set{
		metav1.ObjectNameField:                    slice.Name,
		resourceapi.ResourceSliceSelectorDriver:   slice.Spec.Driver,
		resourceapi.ResourceSliceSelectorNodeName: ptr.Deref(slice.Spec.NodeName, ""),
	}
	if r.Minor >= 37 {
		set["spec.pool.name"] = slice.Spec.Pool.Name
	}
	return set
}
