package plan

import (
	"slices"
	"sync"

	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/slicekeeper/slicekeeper/internal/kube/ownership"
	"github.com/slicekeeper/slicekeeper/internal/pool/body"
	"github.com/slicekeeper/slicekeeper/internal/pool/target"
)

// fenceAnnotation is never read. Setting it is the smallest change there is.
const fenceAnnotation = "slicekeeper/fence"

// Observe condenses a stored slice.
func Observe(slice *resourceapi.ResourceSlice) *Slice { return ObserveLike(slice, body.Body{}) }

// ObserveLike is [Observe], but shares memory with a content that the slice probably has.
func ObserveLike(slice *resourceapi.ResourceSlice, like body.Body) *Slice {
	s := &Slice{
		Meta:     slice.ObjectMeta,
		Revision: Revision{Generation: slice.Spec.Pool.Generation, Count: int(slice.Spec.Pool.ResourceSliceCount)},
		Index:    ownership.SliceIndex(slice.Name),
		Body:     like.Revise(slice.Spec),
	}
	var latest *metav1.Time
	for _, entry := range slice.ManagedFields {
		if !entry.Time.Before(latest) {
			latest, s.Writer = entry.Time, entry.Manager
		}
	}
	// An update without managed fields leaves the stored ones alone.
	s.Meta.ManagedFields = nil
	return s
}

// Renderer turns the steps of one pool into API objects.
type Renderer struct {
	scope   ownership.Scope
	pool    string
	owner   *metav1.OwnerReference
	history func() map[string][]resourceapi.DeviceTaint
}

// NewRenderer returns a renderer. A taint that is found in one of the earlier
// bodies keeps its time, as evictions are counted from it; the first match wins.
func NewRenderer(scope ownership.Scope, pool string, owner *metav1.OwnerReference, earlier []body.Body) Renderer {
	return Renderer{scope: scope, pool: pool, owner: owner, history: sync.OnceValue(func() map[string][]resourceapi.DeviceTaint {
		taints := map[string][]resourceapi.DeviceTaint{}
		for device := range body.AllDevices(earlier) {
			if len(device.Taints()) > 0 {
				taints[device.Name] = append(taints[device.Name], device.Taints()...)
			}
		}
		return taints
	})}
}

// Name returns the name of the slice that a step writes.
func Name(scope ownership.Scope, pool string, step Step) string {
	if step.Old != nil {
		return step.Old.Meta.Name
	}
	return scope.SliceName(pool, step.Index)
}

// Name is [Name] for the renderer's pool.
func (r Renderer) Name(step Step) string { return Name(r.scope, r.pool, step) }

// Object returns what a create or an update sends.
func (r Renderer) Object(step Step) *resourceapi.ResourceSlice {
	slice := &resourceapi.ResourceSlice{Spec: step.Body.Decode()}
	if step.Old != nil {
		// This carries the preconditions, and whatever others have attached.
		slice.ObjectMeta = *step.Old.Meta.DeepCopy()
	} else {
		slice.Name = r.Name(step)
	}
	if step.fence {
		metav1.SetMetaDataAnnotation(&slice.ObjectMeta, fenceAnnotation, slice.ResourceVersion)
	}
	if step.Lost != "" {
		metav1.SetMetaDataAnnotation(&slice.ObjectMeta, target.LostAnnotation, step.Lost)
	} else {
		delete(slice.Annotations, target.LostAnnotation)
	}
	if r.owner != nil && (step.Old == nil || !OwnedBy(step.Old, r.owner)) {
		slice.OwnerReferences = append(slices.DeleteFunc(slice.OwnerReferences, func(ref metav1.OwnerReference) bool {
			return ptr.Deref(ref.Controller, false) || ref.UID == r.owner.UID
		}), *r.owner)
	}

	slice.Spec.Driver = r.scope.Driver()
	slice.Spec.Pool = resourceapi.ResourcePool{Name: r.pool, Generation: step.Generation, ResourceSliceCount: int64(step.Count)}
	if node := r.scope.NodeName(); node != "" {
		slice.Spec.NodeName = &node
	}
	for _, device := range slice.Spec.Devices {
		for i, taint := range device.Taints {
			if taint.TimeAdded == nil {
				device.Taints[i].TimeAdded = r.timeAdded(device.Name, taint)
			}
		}
	}
	return slice
}

func (r Renderer) timeAdded(device string, taint resourceapi.DeviceTaint) *metav1.Time {
	for _, earlier := range r.history()[device] {
		if body.SameTaint(earlier, taint) {
			return earlier.TimeAdded.DeepCopy()
		}
	}
	return nil
}
