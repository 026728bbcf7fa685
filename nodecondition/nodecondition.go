// Package nodecondition keeps a condition on a kubelet plugin's Node that says
// whether the driver's devices are ready: the plugin is registered, its pools are
// published, and some device is on offer. Unlike an Event, it lasts.
//
// The condition's type is <driver name in lower case>/DevicesReady. The client
// needs to get the Node, and to patch nodes/status.
package nodecondition

import (
	"context"
	"errors"

	"k8s.io/client-go/kubernetes"

	"github.com/slicekeeper/slicekeeper/internal/async/observer"
	"github.com/slicekeeper/slicekeeper/internal/controller"
	"github.com/slicekeeper/slicekeeper/internal/kube/conditionname"
	"github.com/slicekeeper/slicekeeper/internal/kube/ownership"
	"github.com/slicekeeper/slicekeeper/resourceslice"
)

// Hooks returns options.Hooks with the upkeep of the condition added. They serve one
// controller at a time, which has to be made from the same driver name and owner.
// The condition is kept up while it runs, until ctx ends, and stays as it is after that.
//
// The client may be options.KubeClient: no request is made while a slice waits for one.
func Hooks(ctx context.Context, client kubernetes.Interface, options resourceslice.Options) (resourceslice.Hooks, error) {
	if client == nil || !ownership.IsNode(options.Owner) {
		return options.Hooks, errors.New("keeping a Node condition needs a client, and a Node as Options.Owner")
	}
	hooks, node := options.Hooks, options.Owner.Name
	observer.Attach(ctx, &hooks.Started, &hooks.Stopped, &hooks.Changed, func(ctx context.Context, c *resourceslice.Controller, changed <-chan struct{}) {
		k := &keeper{nodes: client.CoreV1().Nodes(), node: node, conditionType: conditionname.Type(options.DriverName)}
		k.follow(ctx, (*controller.Controller)(c), changed)
	})
	return hooks, nil
}
