package nodeplugin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/dynamic-resource-allocation/kubeletplugin"
	healthapi "k8s.io/kubelet/pkg/apis/dra-health/v1alpha1"

	"github.com/slicekeeper/slicekeeper/internal/node"
	"github.com/slicekeeper/slicekeeper/resourceslice"
)

// listTimeout is how long Start waits to learn whether it may list.
const listTimeout = time.Second

// Start starts a plugin with the zero [Config]. See [Config.Start].
func Start(ctx context.Context, driver kubeletplugin.DRAPlugin, options resourceslice.Options, helperOptions ...kubeletplugin.Option) (*Plugin, error) {
	return Config{}.Start(ctx, driver, options, helperOptions...)
}

// Start starts the controller and serves the kubelet, until ctx ends or Stop is
// called. The node's slices stay as they are until the driver submits its own,
// unless a device is reported sick or the plugin cannot register.
//
// It fails if it may not list the slices. It waits a second for that answer,
// during which nothing calls the driver. If the server is unreachable, it
// returns all the same and catches up later. Once it has returned, it keeps
// trying whatever the server answers.
//
// Options.Owner must be the Node. Its name and UID, the driver's name and the
// client are passed on to the Helper, and override those in helperOptions.
// Unless Options.ErrorHandler is set, publishing errors go to the driver's
// HandleError and match kubeletplugin.ErrRecoverable.
//
// Helper options that configure upstream's controller, such as
// ReconcilePoolWithName, have no effect: set them in options instead. A socket
// from RegistrarListener or PluginListener is not made anew if it is deleted,
// and the latter hides the plugin's directory, in which state is kept.
func (c Config) Start(ctx context.Context, driver kubeletplugin.DRAPlugin, options resourceslice.Options, helperOptions ...kubeletplugin.Option) (*Plugin, error) {
	if err := c.validate(options); err != nil {
		return nil, err
	}
	initial, started := options.Resources, make(barrier)
	options.Resources, options.ErrorHandler = nil, started.handler(options.ErrorHandler, driver)
	controller, err := resourceslice.New(options)
	if err != nil {
		return nil, err
	}
	p := &Plugin{Controller: controller}
	p.node = node.New(p.core(), c.forNode(options))
	// Under supervision it retries every failure, so there is no error.
	go func() { _ = controller.Start(ctx) }()

	if err = awaitList(ctx, controller); err == nil {
		err = c.serve(ctx, p, driver, options, started, helperOptions)
	}
	if err != nil {
		p.Stop()
		return nil, err
	}
	if initial != nil {
		p.Update(initial)
	}
	if c.Probes != nil {
		c.Probes.plugin.Store(p)
	}
	started.open()
	return p, nil
}

func awaitList(ctx context.Context, controller *resourceslice.Controller) error {
	waiting, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	// With nothing submitted, this waits just for the list.
	switch err := controller.Wait(waiting); {
	case ctx.Err() != nil:
		return fmt.Errorf("start ResourceSlice controller: %w", context.Cause(ctx))
	case err != nil && waiting.Err() == nil:
		return fmt.Errorf("start ResourceSlice controller: %w", err)
	}
	return nil
}

func (c Config) serve(ctx context.Context, p *Plugin, driver kubeletplugin.DRAPlugin, options resourceslice.Options, started barrier, helperOptions []kubeletplugin.Option) error {
	last := []kubeletplugin.Option{
		kubeletplugin.DriverName(options.DriverName),
		kubeletplugin.KubeClient(options.KubeClient),
		kubeletplugin.NodeName(options.Owner.Name),
		kubeletplugin.NodeUID(options.Owner.UID),
	}
	if c.DeviceHealth {
		last = append(last, kubeletplugin.GRPCStreamInterceptor(p.node.Health.Intercept))
	}
	listeners := &sockets{node: p.node}
	helper, err := kubeletplugin.Start(ctx, c.wrap(driver, p.node), slices.Concat(started.options(), listeners.options(), helperOptions, last)...)
	if err != nil {
		return fmt.Errorf("start kubelet plugin: %w", err)
	}
	p.helper = helper

	place := listeners.place()
	if place.Dir == nil && c.keepsState() {
		return errors.New("invalid options: DeviceHealth, KeepPreparedDevices and SingleWriter cannot be combined with PluginListener or DRAService(false)")
	}
	p.node.Start(ctx, place)
	return nil
}

// wrap returns the driver as the Helper is to see it.
func (c Config) wrap(driver kubeletplugin.DRAPlugin, n *node.Node) kubeletplugin.DRAPlugin {
	// The Helper of v0.36 offers the health stream only if it finds this interface.
	stream, found := driver.(healthapi.DRAResourceHealthServer)
	if !c.DeviceHealth && (!found || !c.KeepPreparedDevices) {
		return n.Follow(driver)
	}
	if !found {
		stream = healthapi.UnimplementedDRAResourceHealthServer{} // The interceptor answers.
	}
	return struct {
		kubeletplugin.DRAPlugin
		healthapi.DRAResourceHealthServer
	}{n.Follow(driver), stream}
}
