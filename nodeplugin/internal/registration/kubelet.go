package registration

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/version"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
)

// StaysConnected returns a [Monitor].StaysConnected that goes by the kubelet's
// version: they do from 1.34 on. If that cannot be found out, it says no, which
// leaves the devices on offer.
func StaysConnected(nodes corev1client.NodeInterface, name string) func(context.Context) bool {
	return func(ctx context.Context) bool {
		ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
		defer cancel()
		node, err := nodes.Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return false
		}
		kubelet, err := version.ParseGeneric(node.Status.NodeInfo.KubeletVersion)
		return err == nil && kubelet.AtLeast(version.MajorMinor(1, 34))
	}
}
