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

	"github.com/slicekeeper/slicekeeper/nodeplugin"
	"github.com/slicekeeper/slicekeeper/owner"
	"github.com/slicekeeper/slicekeeper/resourceslice"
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
	preparer, err := newPreparer(d.driverName, d.cdiDir, fail)
	if err != nil {
		return err
	}

	options := d.options
	options.Owner = owner.Node(d.nodeName)
	plugin, err := nodeplugin.Start(ctx, preparer, options,
		kubeletplugin.RegistrarDirectoryPath(d.registrarDir),
		kubeletplugin.PluginDataDirectoryPath(dataDir),
		kubeletplugin.RollingUpdate(types.UID(d.podUID)),
		kubeletplugin.HealthService(false),
	)
	if err != nil {
		return err
	}
	defer plugin.Stop()

	// A rolling update must not stop the old pod before this one can take over.
	d.health.set(plugin.Controller, func() error {
		if !plugin.RegistrationStatus().GetPluginRegistered() {
			return errors.New("not registered with the kubelet")
		}
		return nil
	})

	d.watchDevices(ctx, func(devices resourceslice.Inventory) {
		if err := plugin.UpdateInventory(d.nodeName, devices); err != nil {
			klog.FromContext(ctx).Error(err, "Submitting devices failed")
		}
		plugin.RemovePoolsExcept(d.nodeName)
	})
	return context.Cause(ctx)
}
