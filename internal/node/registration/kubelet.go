package registration

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/version"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
)

// Kubelet is what a Node tells of its kubelet.
type Kubelet struct {
	Ready bool
	// StaysConnected is set if it is sure to keep a connection to each of its
	// plugins, as all do from 1.34 on.
	StaysConnected bool
}

// KubeletOf returns a function that reads a Node. If that is not to be had, it
// returns the zero value, which leaves the devices on offer. It fails if asking
// again may help.
func KubeletOf(nodes corev1client.NodeInterface, name string) func(context.Context) (Kubelet, error) {
	deniedBefore := false
	return func(ctx context.Context) (Kubelet, error) {
		ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
		defer cancel()
		node, err := nodes.Get(ctx, name, metav1.GetOptions{})
		// A server that has just started denies everything, so once proves nothing.
		denied := apierrors.IsForbidden(err)
		deniedTwice := denied && deniedBefore
		deniedBefore = denied
		switch {
		case deniedTwice || apierrors.IsNotFound(err):
			return Kubelet{}, nil
		case err != nil:
			return Kubelet{}, err
		}
		release, err := version.ParseGeneric(node.Status.NodeInfo.KubeletVersion)
		return Kubelet{
			StaysConnected: err == nil && release.AtLeast(version.MajorMinor(1, 34)),
			Ready: slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
				return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
			}),
		}, nil
	}
}
