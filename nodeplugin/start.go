package nodeplugin

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/dynamic-resource-allocation/kubeletplugin"
	"k8s.io/klog/v2"
	healthapi "k8s.io/kubelet/pkg/apis/dra-health/v1alpha1"

	"github.com/slicekeeper/slicekeeper/internal/duty"
	"github.com/slicekeeper/slicekeeper/internal/kube/ownership"
	"github.com/slicekeeper/slicekeeper/internal/node/claims"
	"github.com/slicekeeper/slicekeeper/internal/node/election"
	"github.com/slicekeeper/slicekeeper/internal/node/health"
	"github.com/slicekeeper/slicekeeper/internal/node/registration"
	"github.com/slicekeeper/slicekeeper/nodeplugin/internal/caretaker"
	"github.com/slicekeeper/slicekeeper/resourceslice"
)

const (
	// listTimeout is how long Start waits to learn whether it may list.
	listTimeout = time.Second
	// checkInterval is how often sockets, locks and state files are looked at.
	checkInterval = 500 * time.Millisecond
	// stateDir is in the plugin's directory.
	stateDir = "slicekeeper"
)

// Config selects what a plugin does beyond publishing. The zero value selects nothing.
//
// Each feature keeps state in the folder "slicekeeper" of the plugin's directory,
// which overlapping pods share. A file that cannot be used is reported to the
// ErrorHandler and renamed, and the plugin goes on without what it held.
type Config struct {
	// DeviceHealth enables [Plugin.ReportHealth]. The plugin then answers the
	// kubelet's health stream, and the driver's own method for it is not called.
	DeviceHealth bool

	// KeepPreparedDevices keeps each device of a prepared claim published, with
	// its counters, when a submission lacks it. It goes once the claim is
	// unprepared. This outlasts a restart and a reboot, as the claim does.
	KeepPreparedDevices bool

	// SingleWriter lets only the newer pod of a kubeletplugin.RollingUpdate
	// write, from its first submission on. The older one takes over again
	// within a second if that pod dies or cannot publish.
	SingleWriter bool
}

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
// and the latter hides the plugin's directory, which the features of Config need.
func (c Config) Start(ctx context.Context, driver kubeletplugin.DRAPlugin, options resourceslice.Options, helperOptions ...kubeletplugin.Option) (*Plugin, error) {
	if !ownership.IsNode(options.Owner) {
		return nil, errors.New("invalid options: Options.Owner must be a Node, as from owner.Node")
	}
	initial := options.Resources
	p, err := c.newPlugin(klog.FromContext(ctx), driver, options)
	if err != nil {
		return nil, err
	}
	ctx, p.cancel = context.WithCancel(ctx)
	// With a source of duties it retries every failure, so there is no error.
	go func() { _ = p.Start(duty.NewContext(ctx, p.supervisor.duty.run)) }()

	if err = awaitList(ctx, p.Controller); err == nil {
		err = c.serve(ctx, p, driver, options, helperOptions)
	}
	if err != nil {
		p.Stop()
		return nil, err
	}
	if initial != nil {
		p.Update(initial)
	}
	p.barrier.open()
	return p, nil
}

func (c Config) newPlugin(logger klog.Logger, driver kubeletplugin.DRAPlugin, options resourceslice.Options) (*Plugin, error) {
	p := &Plugin{parts: &parts{barrier: make(barrier)}}
	p.problems = newProblems(p.barrier, options.ErrorHandler, driver)
	p.rules = newRules(options.DriverName, options.Filter)
	options.Resources, options.ErrorHandler, options.Filter = nil, p.problems.handle, p.rules

	var err error
	if p.Controller, err = resourceslice.New(options); err != nil {
		return nil, err
	}
	p.publisher = claims.NewPublisher(p.Controller, options)
	p.rules.controller, p.rules.publisher = p.Controller, p.publisher
	p.caretaker = caretaker.New(p.Controller, options)
	p.supervisor = &supervisor{controller: p.Controller, caretaker: p.caretaker, rules: p.rules, logger: logger, report: p.problems.add}
	p.supervisor.registration.StaysConnected = registration.StaysConnected(options.KubeClient.CoreV1().Nodes(), options.Owner.Name)
	if c.DeviceHealth {
		p.health = health.NewTracker(p.publisher.Devices, func(ledger health.Ledger) {
			p.rules.setHealth(ledger)
			p.caretaker.SetHealth(ledger)
		})
	}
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

func (c Config) serve(ctx context.Context, p *Plugin, driver kubeletplugin.DRAPlugin, options resourceslice.Options, helperOptions []kubeletplugin.Option) (err error) {
	last := []kubeletplugin.Option{
		kubeletplugin.DriverName(options.DriverName),
		kubeletplugin.KubeClient(options.KubeClient),
		kubeletplugin.NodeName(options.Owner.Name),
		kubeletplugin.NodeUID(options.Owner.UID),
	}
	if c.DeviceHealth {
		last = append(last, kubeletplugin.GRPCStreamInterceptor(p.health.Intercept))
	}
	all := slices.Concat(p.barrier.options(), p.supervisor.registration.Options(), helperOptions, last)
	if p.helper, err = kubeletplugin.Start(ctx, c.wrap(driver, p.publisher), all...); err != nil {
		return fmt.Errorf("start kubelet plugin: %w", err)
	}

	// The Helper's options cannot be read, but its socket gives the directory away.
	socket := p.supervisor.registration.ServicePath()
	if socket == "" && c != (Config{}) {
		return errors.New("invalid options: the features of Config cannot be combined with PluginListener or DRAService(false)")
	}
	dir := filepath.Join(filepath.Dir(socket), stateDir)
	if c.followsClaims() {
		p.publisher.Open(dir, c.KeepPreparedDevices, p.problems.add)
		p.running.Go(func() { wait.Until(p.publisher.Sync, checkInterval, ctx.Done()) })
		p.running.Go(func() { p.publisher.Audit(ctx) })
	}
	if c.DeviceHealth {
		p.health.Open(dir, health.BootID(), p.problems.add)
		p.running.Go(func() { wait.Until(p.health.Sync, checkInterval, ctx.Done()) })
	}
	if c.SingleWriter {
		p.supervisor.member = election.Join(dir, filepath.Base(socket), p.problems.add)
	}
	p.supervisor.check(ctx)
	p.running.Go(func() { p.supervisor.run(ctx) })
	p.running.Go(func() { p.caretaker.Run(ctx) })
	p.running.Go(func() { p.problems.run(ctx) })
	return nil
}

// Health needs the claims too: a pod's device may be one that a scan misses.
func (c Config) followsClaims() bool { return c.KeepPreparedDevices || c.DeviceHealth }

// wrap returns the driver as the Helper is to see it.
func (c Config) wrap(driver kubeletplugin.DRAPlugin, publisher *claims.Publisher) kubeletplugin.DRAPlugin {
	if !c.followsClaims() {
		return driver
	}
	// The Helper of v0.36 offers the health stream only if it finds this interface.
	stream, found := driver.(healthapi.DRAResourceHealthServer)
	if !found && !c.DeviceHealth {
		return publisher.Follow(driver)
	}
	if !found {
		stream = healthapi.UnimplementedDRAResourceHealthServer{} // The interceptor answers.
	}
	return struct {
		kubeletplugin.DRAPlugin
		healthapi.DRAResourceHealthServer
	}{publisher.Follow(driver), stream}
}
