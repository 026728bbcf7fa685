// Package nodeplugin runs a DRA kubelet plugin whose ResourceSlices are
// published by package resourceslice.
//
// kubeletplugin.Helper starts upstream's controller when its PublishResources is
// called, so changing an import does not switch a plugin. [Start] keeps the
// Helper for gRPC and puts a [resourceslice.Controller] beside it.
package nodeplugin

import (
	"context"
	"errors"
	"fmt"
	"slices"

	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/dynamic-resource-allocation/kubeletplugin"
	registerapi "k8s.io/kubelet/pkg/apis/pluginregistration/v1"

	"github.com/slicekeeper/slicekeeper/internal/ownership"
	"github.com/slicekeeper/slicekeeper/resourceslice"
)

// Plugin is a running kubelet plugin. It has the PublishResources,
// RegistrationStatus and Stop of a kubeletplugin.Helper, and the other methods
// of its controller. That is already running, so do not call its Start.
type Plugin struct {
	*resourceslice.Controller
	helper *kubeletplugin.Helper
}

// Start serves the kubelet and starts the controller. It returns once that has
// listed the node's slices, which stay as they are until the driver submits its own.
//
// Options.Owner must be the Node. Its name and UID, the driver's name and the
// client are passed on to the Helper, and override those in helperOptions.
// Unless Options.ErrorHandler is set, publishing errors go to the driver's
// HandleError and match kubeletplugin.ErrRecoverable.
//
// Helper options that configure upstream's controller, such as
// ReconcilePoolWithName, have no effect: set them in options instead.
func Start(ctx context.Context, driver kubeletplugin.DRAPlugin, options resourceslice.Options, helperOptions ...kubeletplugin.Option) (*Plugin, error) {
	if !ownership.IsNode(options.Owner) {
		return nil, errors.New("invalid options: Options.Owner must be a Node, as from owner.Node")
	}
	if options.ErrorHandler == nil {
		options.ErrorHandler = func(ctx context.Context, err error, msg string) { driver.HandleError(ctx, recoverable(err), msg) }
	}
	initial := options.Resources
	options.Resources = nil
	controller, err := resourceslice.New(options)
	if err != nil {
		return nil, err
	}

	helper, err := kubeletplugin.Start(ctx, driver, slices.Concat(helperOptions, []kubeletplugin.Option{
		kubeletplugin.DriverName(options.DriverName),
		kubeletplugin.KubeClient(options.KubeClient),
		kubeletplugin.NodeName(options.Owner.Name),
		kubeletplugin.NodeUID(options.Owner.UID),
	})...)
	if err != nil {
		return nil, fmt.Errorf("start kubelet plugin: %w", err)
	}
	plugin := &Plugin{Controller: controller, helper: helper}

	go func() {
		if err := controller.Start(ctx); err != nil {
			utilruntime.HandleErrorWithContext(ctx, err, "The ResourceSlice controller failed")
		}
	}()
	// With nothing submitted, this waits just for the list.
	if err := controller.Wait(ctx); err != nil {
		plugin.Stop()
		// The controller may have noticed the end of ctx before Wait did.
		if cause := context.Cause(ctx); cause != nil && !errors.Is(err, cause) {
			err = cause
		}
		return nil, fmt.Errorf("start ResourceSlice controller: %w", err)
	}
	if initial != nil {
		controller.Update(initial)
	}
	return plugin, nil
}

// PublishResources is [resourceslice.Controller.PublishResources]. Unlike the
// Helper's, it returns an error for invalid pools, while it still publishes the
// others. That error matches kubeletplugin.ErrRecoverable.
func (p *Plugin) PublishResources(ctx context.Context, resources resourceslice.DriverResources) error {
	err := p.Controller.PublishResources(ctx, resources)
	if err == nil || errors.Is(err, resourceslice.ErrStopped) {
		return err
	}
	return recoverable(err)
}

// RegistrationStatus returns what the kubelet said about the registration, or
// nil if it has not said anything yet.
func (p *Plugin) RegistrationStatus() *registerapi.RegistrationStatus {
	return p.helper.RegistrationStatus()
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
	p.helper.Stop()
}

// recoverable keeps a driver from exiting over something that a restart cannot mend.
func recoverable(err error) error {
	return fmt.Errorf("%w: %w", kubeletplugin.ErrRecoverable, err)
}
