package nodeplugin

import (
	"context"
	"errors"
	"fmt"

	"k8s.io/dynamic-resource-allocation/kubeletplugin"
	registerapi "k8s.io/kubelet/pkg/apis/pluginregistration/v1"

	"github.com/slicekeeper/slicekeeper/internal/controller"
	"github.com/slicekeeper/slicekeeper/internal/node"
	"github.com/slicekeeper/slicekeeper/resourceslice"
)

// Plugin is a running kubelet plugin. It has the PublishResources,
// RegistrationStatus and Stop of a kubeletplugin.Helper, and the other methods
// of its controller. That is already running, so do not call its Start.
//
// One that is built by hand around a Controller, as for a test, passes all calls
// on to that, and serves no kubelet.
type Plugin struct {
	*resourceslice.Controller

	// These are nil in a Plugin that Start has not made.
	node   *node.Node
	helper *kubeletplugin.Helper
}

func (p Plugin) core() *controller.Controller { return (*controller.Controller)(p.Controller) }

// PublishResources is [resourceslice.Controller.PublishResources]. Unlike the
// Helper's, it returns an error for invalid pools, while it still publishes the
// others. That error matches kubeletplugin.ErrRecoverable.
func (p *Plugin) PublishResources(ctx context.Context, resources resourceslice.DriverResources) error {
	if p == nil {
		// A call of the kubelet can come between the end of Start and the assignment of its result.
		return recoverable(resourceslice.ErrNotStarted)
	}
	return forDriver(p.Controller.PublishResources(ctx, resources))
}

// PublishInventories is [resourceslice.Controller.PublishInventories], with the
// errors of [Plugin.PublishResources].
func (p Plugin) PublishInventories(ctx context.Context, resources resourceslice.DriverResources) error {
	return forDriver(p.Controller.PublishInventories(ctx, resources))
}

func forDriver(err error) error {
	if err == nil || errors.Is(err, resourceslice.ErrStopped) {
		return err
	}
	return recoverable(err)
}

// recoverable keeps a driver from exiting over something that a restart cannot mend.
func recoverable(err error) error {
	return fmt.Errorf("%w: %w", kubeletplugin.ErrRecoverable, err)
}

// Wait is [resourceslice.Controller.Wait]. While the devices are off offer until a
// kubelet answers, it waits for that. It fails if the kubelet has rejected the plugin,
// or once Config.RegistrationTimeout has passed. Under Config.SingleWriter, it waits
// for an older pod to hand over, and does not wait for a newer pod's writes.
func (p Plugin) Wait(ctx context.Context) error {
	if p.node == nil {
		return p.Controller.Wait(ctx)
	}
	return p.node.Wait(ctx)
}

// RegistrationStatus returns what the kubelet said about the registration, or
// nil if it has not said anything yet. The kubelet does not say when it drops a
// plugin; [Plugin.Ready] does.
func (p *Plugin) RegistrationStatus() *registerapi.RegistrationStatus {
	if p.node == nil {
		return nil
	}
	return p.node.Registration.Status()
}

// Helper returns the Helper that serves the kubelet, for its other methods. Do
// not call its PublishResources: that would start a second, competing controller.
func (p *Plugin) Helper() *kubeletplugin.Helper { return p.helper }

// Stop stops publishing and serving, and waits for both. The slices stay, so a
// successor takes them over without a write.
func (p *Plugin) Stop() {
	if p == nil {
		return
	}
	// In this order, devices are never restored while nothing can prepare them.
	p.Controller.Stop()
	if p.node != nil {
		p.node.Stop()
		p.helper.Stop()
	}
}
