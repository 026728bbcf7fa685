package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"

	"github.com/slicekeeper/slicekeeper/examples/driver/inventory"
	"github.com/slicekeeper/slicekeeper/resourceslice"
)

func scan(f *flags) (found inventory.Scan, err error) {
	if f.inventory != "" {
		found.Inventory, err = inventory.ReadFile(f.inventory, f.driverName)
		return found, err
	}
	return inventory.Discover(os.DirFS(f.sysfs))
}

// watchDevices calls found with the devices, and again when they change, until
// ctx ends. A failed scan is reported, and changes no slice.
//
// It polls because a mounted ConfigMap changes by swapping a symbolic link,
// which a watch on the file would miss.
func (d *driver) watchDevices(ctx context.Context, controller *resourceslice.Controller, found func(inventory.Scan)) {
	var last *inventory.Scan
	var lastErr string
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		devices, err := scan(d.flags)
		if err != nil && err.Error() != lastErr {
			klog.FromContext(ctx).Error(err, "Keeping the published devices")
		}
		if err == nil && (last == nil || !equality.Semantic.DeepEqual(*last, devices)) {
			last = &devices
			found(devices)
		}
		lastErr = fmt.Sprint(err)
		controller.ReportScan(err)
	}, d.scanInterval)
}

func check(f *flags, out io.Writer) error {
	found, err := scan(f)
	if err != nil {
		return err
	}
	encoder := json.NewEncoder(out)
	encoder.SetIndent("", "  ")
	return encoder.Encode(inventory.Content{SharedCounters: found.SharedCounters, Devices: found.Devices})
}
