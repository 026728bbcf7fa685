package registration

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/version"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
)

// StaysConnected returns a [Monitor].StaysConnected that goes by the kubelet's
// version: they do from 1.34 on. If the Node or its version is not to be had, it
// says no, which leaves the devices on offer. It fails if asking again may help.
func StaysConnected(nodes corev1client.NodeInterface, name string) func(context.Context) (bool, error) {
	deniedBefore := false
	return func(ctx context.Context) (bool, error) {
		ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
		defer cancel()
		node, err := nodes.Get(ctx, name, metav1.GetOptions{})
		// A server that has just started denies everything, so once proves nothing.
		denied := apierrors.IsForbidden(err)
		deniedTwice := denied && deniedBefore
		deniedBefore = denied
		switch {
		case deniedTwice || apierrors.IsNotFound(err):
			return false, nil
		case err != nil:
			return false, err
		}
		kubelet, err := version.ParseGeneric(node.Status.NodeInfo.KubeletVersion)
		return err == nil && kubelet.AtLeast(version.MajorMinor(1, 34)), nil
	}
}
