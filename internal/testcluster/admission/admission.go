// Package admission does to a ResourceSlice what the API server of a given
// release does before it stores one: it defaults, drops and validates.
//
// Package validate answers another question: what no release accepts, or no
// scheduler can use. This one is exact for one release, gaps included, and
// test/integration holds it against real servers.
package admission

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slicekeeper/slicekeeper/internal/testcluster/release"
)

// Rules are those of one release.
type Rules struct {
	release.Release
	// Nodes returns those of the cluster.
	Nodes func() []corev1.Node
}

// Admit turns a slice into what the server would store in place of old, which is
// nil for a create. It describes each loss of fields. The error is an API error.
func (r Rules) Admit(slice, old *resourceapi.ResourceSlice) (losses []string, err error) {
	now := metav1.NewTime(time.Now().Truncate(time.Second))
	setDefaults(&slice.Spec, now)
	losses = r.dropUnknown(&slice.Spec)
	errs := metadata(slice, old, now)

	var oldSpec *resourceapi.ResourceSliceSpec
	if old != nil {
		oldSpec = &old.Spec
	}
	losses = append(losses, r.dropDisabled(&slice.Spec, oldSpec)...)
	if errs = append(errs, r.spec(&slice.Spec, oldSpec)...); len(errs) > 0 {
		return losses, r.refusal(slice, errs, losses)
	}
	return losses, r.declaredFeatures(slice)
}

func setDefaults(spec *resourceapi.ResourceSliceSpec, now metav1.Time) {
	for _, device := range spec.Devices {
		for i := range device.Taints {
			if device.Taints[i].TimeAdded == nil {
				device.Taints[i].TimeAdded = new(now)
			}
		}
	}
}
