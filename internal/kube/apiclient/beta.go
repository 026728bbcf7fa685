package apiclient

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	resourcev1beta1 "k8s.io/client-go/kubernetes/typed/resource/v1beta1"
	resourcev1beta2 "k8s.io/client-go/kubernetes/typed/resource/v1beta2"

	"github.com/slicekeeper/slicekeeper/internal/kube/listwatch"
)

// checkedBeta applies [listwatch.WatchError] to the watches of the beta APIs. Once
// they are converted to v1, one that never opened looks like any other.
type checkedBeta struct{ kubernetes.Interface }

func (c checkedBeta) ResourceV1beta1() resourcev1beta1.ResourceV1beta1Interface {
	return beta1Group{c.Interface.ResourceV1beta1()}
}

func (c checkedBeta) ResourceV1beta2() resourcev1beta2.ResourceV1beta2Interface {
	return beta2Group{c.Interface.ResourceV1beta2()}
}

type beta1Group struct {
	resourcev1beta1.ResourceV1beta1Interface
}

func (g beta1Group) ResourceSlices() resourcev1beta1.ResourceSliceInterface {
	return beta1Slices{g.ResourceV1beta1Interface.ResourceSlices()}
}

type beta1Slices struct {
	resourcev1beta1.ResourceSliceInterface
}

func (s beta1Slices) Watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	w, err := s.ResourceSliceInterface.Watch(ctx, options)
	return w, listwatch.WatchError(w, err)
}

type beta2Group struct {
	resourcev1beta2.ResourceV1beta2Interface
}

func (g beta2Group) ResourceSlices() resourcev1beta2.ResourceSliceInterface {
	return beta2Slices{g.ResourceV1beta2Interface.ResourceSlices()}
}

type beta2Slices struct {
	resourcev1beta2.ResourceSliceInterface
}

func (s beta2Slices) Watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	w, err := s.ResourceSliceInterface.Watch(ctx, options)
	return w, listwatch.WatchError(w, err)
}
