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
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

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

	hooks, inner := options.Hooks, options.Hooks
	changed := make(chan struct{}, 1)
	var running sync.WaitGroup
	var stop context.CancelFunc
	hooks.Started = func(c *resourceslice.Controller) {
		var recording context.Context
		recording, stop = context.WithCancel(ctx)
		running.Go(func() {
			r := newRecorder(recording, client, options.DriverName, owner)
			j := &journal{onNode: onNode, entries: map[topic]*entry{}}
			j.follow(recording, c, changed, r.record)
		})
		if inner.Started != nil {
			inner.Started(c)
		}
	}
	hooks.Stopped = func(c *resourceslice.Controller) {
		stop()
		running.Wait()
		if inner.Stopped != nil {
			inner.Stopped(c)
		}
	}
	hooks.Changed = func() {
		select {
		case changed <- struct{}{}:
		default:
		}
		if inner.Changed != nil {
			inner.Changed()
		}
	}
	return hooks, nil
}
