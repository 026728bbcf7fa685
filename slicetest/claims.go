package slicetest

import (
	"cmp"
	"fmt"

	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"
	clienttesting "k8s.io/client-go/testing"

	"github.com/slicekeeper/slicekeeper/internal/testcluster/scheduler"
)

var (
	claimResource = resourceapi.SchemeGroupVersion.WithResource("resourceclaims")
	classResource = resourceapi.SchemeGroupVersion.WithResource("deviceclasses")
)

// newClaim returns a claim with the server's defaults, which the allocator relies on.
func newClaim(spec resourceapi.DeviceClaim) *resourceapi.ResourceClaim {
	claim := &resourceapi.ResourceClaim{ObjectMeta: metav1.ObjectMeta{Name: "claim"}, Spec: resourceapi.ResourceClaimSpec{Devices: *spec.DeepCopy()}}
	for _, request := range claim.Spec.Devices.Requests {
		if r := request.Exactly; r != nil {
			setDefaults(&r.DeviceClassName, &r.AllocationMode, &r.Count, r.Tolerations)
		}
		for i := range request.FirstAvailable {
			r := &request.FirstAvailable[i]
			setDefaults(&r.DeviceClassName, &r.AllocationMode, &r.Count, r.Tolerations)
		}
	}
	return claim
}

func setDefaults(class *string, mode *resourceapi.DeviceAllocationMode, count *int64, tolerations []resourceapi.DeviceToleration) {
	*class, *mode = cmp.Or(*class, scheduler.AnyClassName), cmp.Or(*mode, resourceapi.DeviceAllocationModeExactCount)
	if *mode == resourceapi.DeviceAllocationModeExactCount {
		*count = cmp.Or(*count, 1)
	}
	for i := range tolerations {
		tolerations[i].Operator = cmp.Or(tolerations[i].Operator, resourceapi.DeviceTolerationOpEqual)
	}
}

// store names a claim and creates it. A scheduler allocates only for a pod, and drivers read which.
func (c *Cluster) store(claim *resourceapi.ResourceClaim) {
	c.t.Helper()
	c.claims++
	claim.ObjectMeta = metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: fmt.Sprint("slicetest-", c.claims), UID: uuid.NewUUID()}
	claim.Status.ReservedFor = []resourceapi.ResourceClaimConsumerReference{{Resource: "pods", Name: claim.Name, UID: uuid.NewUUID()}}
	c.must(c.fake.Tracker().Add(claim))
}

// inUse returns what the stored claims hold.
func (c *Cluster) inUse() []resourceapi.DeviceRequestAllocationResult {
	c.t.Helper()
	list, err := c.fake.Tracker().List(claimResource, resourceapi.SchemeGroupVersion.WithKind("ResourceClaim"), metav1.NamespaceAll)
	c.must(err)
	return allocated(list.(*resourceapi.ResourceClaimList).Items)
}

func allocated(claims []resourceapi.ResourceClaim) (results []resourceapi.DeviceRequestAllocationResult) {
	for _, claim := range claims {
		if claim.Status.Allocation != nil {
			results = append(results, claim.Status.Allocation.Devices.Results...)
		}
	}
	return results
}

// classes finds the stored DeviceClasses. The allocator never lists them.
type classes struct {
	scheduler.AnyClass
	tracker clienttesting.ObjectTracker
}

func (c classes) Get(name string) (*resourceapi.DeviceClass, error) {
	if name == scheduler.AnyClassName {
		return c.AnyClass.Get(name)
	}
	class, err := c.tracker.Get(classResource, "", name)
	if err != nil {
		return nil, err
	}
	return class.(*resourceapi.DeviceClass), nil
}
