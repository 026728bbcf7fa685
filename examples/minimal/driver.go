package main

import (
	"context"
	"errors"
	"os"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/dynamic-resource-allocation/kubeletplugin"
	"k8s.io/klog/v2"
	"tags.cncf.io/container-device-interface/pkg/cdi"

	"github.com/slicekeeper/slicekeeper/nodeplugin"
	"github.com/slicekeeper/slicekeeper/owner"
	"github.com/slicekeeper/slicekeeper/resourceslice"
)

const driverName = "widgets.example.com"

type driver struct {
	node, bus, cdiDir, registrarDir, dataDir string

	probes nodeplugin.Probes
	specs  *cdi.Cache
	plugin atomic.Pointer[nodeplugin.Plugin]
	fail   context.CancelCauseFunc
}

// run serves the kubelet and publishes the widgets, until ctx ends.
func (d *driver) run(ctx context.Context, client kubernetes.Interface) (err error) {
	d.specs, err = cdi.NewCache(cdi.WithSpecDirs(d.cdiDir), cdi.WithAutoRefresh(false))
	if err != nil {
		return err
	}
	ctx, d.fail = context.WithCancelCause(ctx)
	defer d.fail(nil)
	config := nodeplugin.Config{
		DeviceHealth:        true,
		HealthSources:       []nodeplugin.HealthSource{{Name: "selftest"}},
		KeepPreparedDevices: true,
		RegistrationTimeout: time.Minute,
		Probes:              &d.probes,
	}
	plugin, err := config.Start(ctx, d,
		resourceslice.Options{DriverName: driverName, KubeClient: client, Owner: owner.Node(d.node)},
		kubeletplugin.RegistrarDirectoryPath(d.registrarDir), kubeletplugin.PluginDataDirectoryPath(d.dataDir))
	if err != nil {
		return err
	}
	defer plugin.Stop()
	d.plugin.Store(plugin)

	wait.UntilWithContext(ctx, func(ctx context.Context) {
		if err := d.publish(plugin); err != nil {
			klog.FromContext(ctx).Error(err, "Publishing the widgets failed")
		}
	}, 2*time.Second)
	return context.Cause(ctx)
}

// publish submits all widgets. Only what has changed is written.
func (d *driver) publish(plugin *nodeplugin.Plugin) error {
	devices, reports, err := scan(os.DirFS(d.bus))
	if err != nil {
		return err
	}
	// Health goes first, so that a sick widget is never on offer.
	for _, report := range reports {
		report.Pool = d.node
		err = errors.Join(err, plugin.ReportHealth(report))
	}
	return errors.Join(err, plugin.UpdateInventory(d.node, resourceslice.Inventory{Devices: devices}))
}

// HandleError ends the driver for an error that only a restart can mend.
func (d *driver) HandleError(ctx context.Context, err error, msg string) {
	klog.FromContext(ctx).Error(err, msg)
	if !errors.Is(err, kubeletplugin.ErrRecoverable) {
		d.fail(err)
	}
}

// WatchHealthStatus is never called: the plugin answers the kubelet from the reports.
func (d *driver) WatchHealthStatus(context.Context, chan<- kubeletplugin.DeviceHealthReport) error {
	return kubeletplugin.ErrHealthNotSupported
}
