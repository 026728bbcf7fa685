// Package ownership decides which slices a controller sees, which of those are
// its own, and what they are called.
package ownership

import (
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/slicekeeper/slicekeeper/internal/pool/fault"
	"github.com/slicekeeper/slicekeeper/owner"
)

// PoolNameField is selectable from Kubernetes 1.37 on.
const PoolNameField = "spec.pool.name"

// Scope is the part of a cluster's slices that concerns one controller. It
// yields both the selector and the client-side check, so the two cannot drift
// apart; client-go's fake clientset ignores selectors.
type Scope struct {
	driver string
	owner  *owner.Owner
	pools  sets.Set[string]
}

// NewScope returns the scope of a driver and an optional owner, limited to the
// given pools if there are any.
func NewScope(driver string, o *owner.Owner, pools []string) Scope {
	return Scope{driver: driver, owner: o.DeepCopy(), pools: sets.New(pools...)}
}

// IsNode reports whether o is a Node.
func IsNode(o *owner.Owner) bool {
	return o != nil && o.APIVersion == "v1" && o.Kind == "Node"
}

// Driver returns the driver's name.
func (s Scope) Driver() string { return s.driver }

// NodeName returns spec.nodeName of the scope's slices. It is empty unless the
// owner is a Node, and also for a Node that exports named pools to the cluster.
func (s Scope) NodeName() string {
	if IsNode(s.owner) && len(s.pools) == 0 {
		return s.owner.Name
	}
	return ""
}

// Pools returns the sorted names that the scope is limited to, if any.
func (s Scope) Pools() []string { return sets.List(s.pools) }

// HasPool reports whether the scope includes the pool.
func (s Scope) HasPool(pool string) bool { return len(s.pools) == 0 || s.pools.Has(pool) }

// Selector returns the field selector for one pool, or for all if pool is empty.
// It always names the node, even an empty one, as the server indexes only that.
func (s Scope) Selector(pool string) string {
	terms := []fields.Selector{
		fields.OneTermEqualSelector(resourceapi.ResourceSliceSelectorDriver, s.driver),
		fields.OneTermEqualSelector(resourceapi.ResourceSliceSelectorNodeName, s.NodeName()),
	}
	if pool != "" {
		terms = append(terms, fields.OneTermEqualSelector(PoolNameField, pool))
	}
	return fields.AndSelectors(terms...).String()
}

// Contains reports whether the slice is in scope. That does not make it ours.
func (s Scope) Contains(slice *resourceapi.ResourceSlice) bool {
	return slice.Spec.Driver == s.driver &&
		ptr.Deref(slice.Spec.NodeName, "") == s.NodeName() &&
		s.HasPool(slice.Spec.Pool.Name)
}

// Owns reports whether a slice in scope is ours to write and delete. Wanted
// tells whether the driver wants the slice's pool.
func (s Scope) Owns(slice metav1.Object, wanted bool) bool {
	ref := metav1.GetControllerOfNoCopy(slice)
	if ref == nil {
		return s.owner == nil || s.NodeName() != "" || wanted
	}
	// Neither version nor UID counts: both change while the owner stays the same.
	return s.owner != nil && ref.Name == s.owner.Name &&
		groupKind(ref.APIVersion, ref.Kind) == groupKind(s.owner.APIVersion, s.owner.Kind)
}

// Reference returns the controller reference for our slices, or nil without an
// owner. It does not block the owner's deletion, which would need more rights.
func (s Scope) Reference(uid types.UID) *metav1.OwnerReference {
	if s.owner == nil {
		return nil
	}
	return &metav1.OwnerReference{APIVersion: s.owner.APIVersion, Kind: s.owner.Kind, Name: s.owner.Name, UID: uid, Controller: ptr.To(true)}
}

func groupKind(apiVersion, kind string) schema.GroupKind {
	return schema.FromAPIVersionAndKind(apiVersion, kind).GroupKind()
}

// CheckPool fails for a pool that is outside the scope.
func (s Scope) CheckPool(name string) *field.Error {
	if s.HasPool(name) {
		return nil
	}
	return field.Invalid(field.NewPath("name"), name, "is not among this controller's pools: "+fault.List(s.Pools()))
}
