package main

import (
	"context"
	"fmt"

	"golang.org/x/sync/errgroup"
	resourceapi "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/slicekeeper/slicekeeper/events"
	"github.com/slicekeeper/slicekeeper/examples/driver/inventory"
	"github.com/slicekeeper/slicekeeper/owner"
	"github.com/slicekeeper/slicekeeper/resourceslice"
)

// lead publishes the inventory once for each rack, until ctx ends.
func (d *driver) lead(ctx context.Context, f *fabric) error {
	// The class is installed with the driver, so uninstalling removes the slices.
	class, err := d.client.ResourceV1().DeviceClasses().Get(ctx, d.ownerClass, metav1.GetOptions{})
	if err != nil {
		return fmt.Errorf("get the owner: %w", err)
	}
	options := d.options
	if options.Owner, err = owner.FromObject(class, resourceapi.SchemeGroupVersion.WithKind("DeviceClass")); err != nil {
		return err
	}
	if options.Hooks, err = events.Hooks(ctx, d.client, options); err != nil {
		return err
	}
	controller, err := resourceslice.New(options)
	if err != nil {
		return err
	}
	d.controller.Store(controller)

	group, groupCtx := errgroup.WithContext(ctx)
	f.update(func() { f.controller = controller })
	group.Go(func() error { return controller.Start(groupCtx) })
	group.Go(func() error { return d.watchOwner(groupCtx, class.UID) })
	d.watchDevices(groupCtx, controller, func(found inventory.Scan) { f.update(func() { f.devices = &found.Inventory }) })

	if err := group.Wait(); ctx.Err() == nil {
		return err
	}
	return context.Cause(ctx)
}

// watchOwner fails when the class is deleted or replaced. The garbage collector
// would remove every slice that names the old one, so the driver starts over.
func (d *driver) watchOwner(ctx context.Context, uid types.UID) error {
	return wait.PollUntilContextCancel(ctx, d.scanInterval, false, func(ctx context.Context) (bool, error) {
		class, err := d.client.ResourceV1().DeviceClasses().Get(ctx, d.ownerClass, metav1.GetOptions{})
		if apierrors.IsNotFound(err) || err == nil && class.UID != uid {
			return false, fmt.Errorf("the DeviceClass %s, which owns the slices, was deleted", d.ownerClass)
		}
		return false, nil
	})
}
