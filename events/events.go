// Package events records what becomes of a controller's pools and rules as
// Kubernetes Events, where kubectl describe and kubectl slicekeeper find them.
//
// Events about pools are on the controller's owner, and so in the namespace
// "default". Those about rules are on their ConfigMap, once for all nodes. The
// client needs to create and patch Events in those namespaces.
package events

import (
	"cmp"
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/slicekeeper/slicekeeper/internal/async/observer"
	"github.com/slicekeeper/slicekeeper/internal/kube/ownership"
	"github.com/slicekeeper/slicekeeper/resourceslice"
)

// Hooks returns options.Hooks with the recording of Events added. They serve one
// controller at a time, which has to be made from the same driver name and owner.
// Events are recorded while it runs, until ctx ends.
//
// The client may be options.KubeClient, whose rate limit Events then share.
func Hooks(ctx context.Context, client kubernetes.Interface, options resourceslice.Options) (resourceslice.Hooks, error) {
	if client == nil || options.Owner == nil {
		return options.Hooks, errors.New("recording Events needs a client, and Options.Owner to record them on")
	}
	owner := corev1.ObjectReference{APIVersion: options.Owner.APIVersion, Kind: options.Owner.Kind, Name: options.Owner.Name, UID: options.Owner.UID}
	onNode := ownership.IsNode(options.Owner)
	if onNode {
		// The kubelet does the same, and kubectl looks for it.
		owner.UID = cmp.Or(owner.UID, types.UID(owner.Name))
	}

	hooks := options.Hooks
	observer.Attach(ctx, &hooks.Started, &hooks.Stopped, &hooks.Changed, func(ctx context.Context, c *resourceslice.Controller, changed <-chan struct{}) {
		j := &journal{onNode: onNode, entries: map[topic]*entry{}}
		j.follow(ctx, c, changed, newRecorder(ctx, client, options.DriverName, owner).record)
	})
	return hooks, nil
}
