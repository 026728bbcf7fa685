package admission

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/slicekeeper/slicekeeper/internal/pool/check"
)

// metadata sets what is the server's to set, and validates the rest. Old is nil for a create.
func metadata(slice, old *resourceapi.ResourceSlice, now metav1.Time) field.ErrorList {
	path := field.NewPath("metadata")
	slice.Namespace, slice.OwnerReferences = "", withoutRepeats(slice.OwnerReferences)
	errs := check.EachItem(slice.Finalizers, path.Child("finalizers"), finalizer)
	if old == nil {
		slice.UID, slice.CreationTimestamp, slice.Generation = "", now, 1
		slice.DeletionTimestamp, slice.DeletionGracePeriodSeconds = nil, nil
		return append(errs, apivalidation.ValidateObjectMeta(&slice.ObjectMeta, false, apivalidation.NameIsDNSSubdomain, path)...)
	}
	slice.CreationTimestamp, slice.Generation = old.CreationTimestamp, old.Generation
	// Gated fields are still there, so sending a dropped one again is a write.
	if !equality.Semantic.DeepEqual(slice.Spec, old.Spec) {
		slice.Generation++
	}
	return slices.Concat(errs,
		apivalidation.ValidateFinalizers(slice.Finalizers, path.Child("finalizers")),
		apivalidation.ValidateObjectMetaUpdate(&slice.ObjectMeta, &old.ObjectMeta, path))
}

func withoutRepeats(owners []metav1.OwnerReference) (kept []metav1.OwnerReference) {
	for _, owner := range owners {
		if !slices.ContainsFunc(kept, func(other metav1.OwnerReference) bool { return equality.Semantic.DeepEqual(owner, other) }) {
			kept = append(kept, owner)
		}
	}
	return kept
}

func finalizer(name string, path *field.Path) field.ErrorList {
	builtIn := []string{string(corev1.FinalizerKubernetes), metav1.FinalizerOrphanDependents, metav1.FinalizerDeleteDependents}
	return unless(strings.Contains(name, "/") || slices.Contains(builtIn, name), field.Invalid(path, name, "must start with a domain"))
}
