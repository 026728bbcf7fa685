package census

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/slicekeeper/slicekeeper/internal/kubectl/source"
)

// Holder is a claim that has a device.
type Holder struct {
	// Claim and Pods are each a namespace and a name.
	Claim string   `json:"claim"`
	Pods  []string `json:"pods"`
	// AdminAccess takes the device from nobody.
	AdminAccess bool `json:"adminAccess,omitempty"`

	Tolerations []resourceapi.DeviceToleration `json:"-"`
	// Node is empty unless the allocation is tied to one.
	Node string `json:"-"`

	// share is the capacity that it has, or nil if it has the whole device.
	share amounts
}

// Holders are the claims that have one device.
type Holders []Holder

// Taking returns those without admin access.
func (h Holders) Taking() Holders {
	return slices.DeleteFunc(slices.Clone(h), func(holder Holder) bool { return holder.AdminAccess })
}

// InUse reports whether a claim takes all or some of the device.
func (h Holders) InUse() bool {
	return slices.ContainsFunc(h, func(holder Holder) bool { return !holder.AdminAccess })
}

// Usage holds the allocated devices of each pool, published or not.
type Usage map[PoolID]map[string]Holders

// ReadUsage reads that of one driver, or of all if that is empty. It returns nil with an error.
func ReadUsage(ctx context.Context, from source.Source, driver string) (Usage, error) {
	u := Usage{}
	if err := from.Claims(ctx, func(claim *resourceapi.ResourceClaim) { u.add(claim, driver) }); err != nil {
		return nil, err
	}
	return u, nil
}

func (u Usage) add(claim *resourceapi.ResourceClaim, driver string) {
	allocation := claim.Status.Allocation
	if allocation == nil {
		return
	}
	pods := []string{}
	for _, consumer := range claim.Status.ReservedFor {
		name := consumer.Name
		if consumer.Resource != "pods" { // Such as a group of pods.
			name = consumer.Resource + "/" + name
		}
		pods = append(pods, claim.Namespace+"/"+name)
	}

	for _, result := range allocation.Devices.Results {
		if driver != "" && result.Driver != driver {
			continue
		}
		holder := Holder{
			Claim:       claim.Namespace + "/" + claim.Name,
			Pods:        pods,
			AdminAccess: ptr.Deref(result.AdminAccess, false),
			Tolerations: result.Tolerations,
			Node:        onlyNode(allocation.NodeSelector),
		}
		if result.ShareID != nil {
			holder.share = amounts{}
			for name, amount := range result.ConsumedCapacity {
				holder.share[capacityName(result.Driver, name)] = amount
			}
		}
		id := PoolID{Driver: result.Driver, Name: result.Pool}
		if u[id] == nil {
			u[id] = map[string]Holders{}
		}
		u[id][result.Device] = append(u[id][result.Device], holder)
	}
}

// onlyNode reads the selector that the scheduler writes for a claim with a node's own device.
func onlyNode(selector *corev1.NodeSelector) string {
	if selector == nil || len(selector.NodeSelectorTerms) != 1 {
		return ""
	}
	for _, r := range selector.NodeSelectorTerms[0].MatchFields {
		if r.Key == metav1.ObjectNameField && r.Operator == corev1.NodeSelectorOpIn && len(r.Values) == 1 {
			return r.Values[0]
		}
	}
	return ""
}
