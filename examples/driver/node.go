package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/dynamic-resource-allocation/kubeletplugin"
	"k8s.io/klog/v2"

	"github.com/slicekeeper/slicekeeper/events"
	"github.com/slicekeeper/slicekeeper/examples/driver/inventory"
	"github.com/slicekeeper/slicekeeper/nodecondition"
	"github.com/slicekeeper/slicekeeper/nodeplugin"
	"github.com/slicekeeper/slicekeeper/owner"
)

// runNode runs the kubelet plugin. It leaves the slices behind, for its
// successor; if none comes, the kubelet removes them.
func (d *driver) runNode(ctx context.Context) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)

	dataDir := filepath.Join(d.pluginsDir, d.driverName)
	if err := os.MkdirAll(dataDir, 0o750); err != nil {
		return fmt.Errorf("create plugin directory: %w", err)
	}
	preparer, err := newPreparer(d.driverName, d.nodeName, d.cdiDir, fail)
	if err != nil {
		return err
	}

	options := d.options
	options.Owner = owner.Node(d.nodeName)
	if options.Hooks, err = events.Hooks(ctx, d.client, options); err != nil {
		return err
	}
	if options.Hooks, err = nodecondition.Hooks(ctx, d.client, options); err != nil {
		return err
	}
	config := nodeplugin.Config{
		DeviceHealth:        true,
		HealthSources:       []nodeplugin.HealthSource{{Name: inventory.LinkSource}},
		KeepPreparedDevices: true,
		SingleWriter:        true,
		RegistrationTimeout: d.registrationTimeout,
		Probes:              &nodeplugin.Probes{},
	}
	if err := d.serve(ctx, config.Probes.LivenessHandler(), config.Probes.ReadinessHandler()); err != nil {
		return err
	}
	plugin, err := config.Start(ctx, preparer, options,
		kubeletplugin.RegistrarDirectoryPath(d.registrarDir),
		kubeletplugin.PluginDataDirectoryPath(dataDir),
		kubeletplugin.RollingUpdate(types.UID(d.podUID)),
	)
	if err != nil {
		return err
	}
	defer plugin.Stop()
	d.controller.Store(plugin.Controller)
	preparer.plugin.Store(plugin)

	d.watchDevices(ctx, plugin.Controller, func(found inventory.Scan) {
		var err error
		// Health goes first, so that a sick device is never published without its taint.
		for _, report := range found.Health {
			report.Pool = d.nodeName
			err = errors.Join(err, plugin.ReportHealth(report))
		}
		if err := errors.Join(err, plugin.UpdateInventory(d.nodeName, found.Inventory)); err != nil {
			klog.FromContext(ctx).Error(err, "Submitting devices failed")
		}
		plugin.RemovePoolsExcept(d.nodeName)
	})
	return context.Cause(ctx)
}
