package main

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/metadata"
	"k8s.io/klog/v2"

	"github.com/slicekeeper/slicekeeper/examples/driver/inventory"
	"github.com/slicekeeper/slicekeeper/owner"
	"github.com/slicekeeper/slicekeeper/resourceslice"
	"github.com/slicekeeper/slicekeeper/topology"
)

const fabricPool = "fabric"

// lead publishes the inventory once for each rack, until ctx ends.
func (d *driver) lead(ctx context.Context) error {
	// The class is installed with the driver, so uninstalling removes the slices.
	class, err := d.client.ResourceV1().DeviceClasses().Get(ctx, d.ownerClass, metav1.GetOptions{})
	if err != nil {
		return fmt.Errorf("get the owner: %w", err)
	}
	options := d.options
	if options.Owner, err = owner.FromObject(class, resourceapi.SchemeGroupVersion.WithKind("DeviceClass")); err != nil {
		return err
	}
	controller, err := resourceslice.New(options)
	if err != nil {
		return err
	}
	d.controller.Store(controller)

	group, groupCtx := errgroup.WithContext(ctx)
	f := &fabric{controller: controller, shard: d.pools, logger: klog.FromContext(ctx)}
	if d.rackLabel == "" {
		f.update(func() { f.pools = map[string]*corev1.NodeSelector{fabricPool: nil} })
	} else {
		racks, err := d.watchRacks(f)
		if err != nil {
			return err
		}
		group.Go(func() error { return racks.Start(groupCtx) })
	}
	group.Go(func() error { return controller.Start(groupCtx) })
	group.Go(func() error { return d.watchOwner(groupCtx, class.UID) })
	d.watchDevices(groupCtx, func(found inventory.Scan) { f.update(func() { f.devices = &found.Inventory }) })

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

func (d *driver) watchRacks(f *fabric) (*topology.Watcher, error) {
	client, err := metadata.NewForConfig(d.config)
	if err != nil {
		return nil, fmt.Errorf("create metadata client: %w", err)
	}
	return topology.New(topology.Options{MetadataClient: client, Label: d.rackLabel, OnChange: func(_ context.Context, racks []topology.Group) {
		pools := map[string]*corev1.NodeSelector{}
		for _, rack := range racks {
			pools[fabricPool+"/"+rack.PoolName()] = rack.NodeSelector
		}
		f.update(func() { f.pools = pools })
	}})
}

// fabric combines the devices with the racks.
type fabric struct {
	controller *resourceslice.Controller
	shard      []string
	logger     klog.Logger

	// Both are nil until they are known. A nil selector stands for all nodes.
	mu      sync.Mutex
	devices *resourceslice.Inventory
	pools   map[string]*corev1.NodeSelector
}

func (f *fabric) update(change func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if change(); f.devices == nil || f.pools == nil {
		return
	}
	for name, nodes := range f.pools {
		if f.shard != nil && !slices.Contains(f.shard, name) {
			continue
		}
		pool := *f.devices
		pool.NodeSelector, pool.AllNodes = nodes, nodes == nil
		if err := f.controller.UpdateInventory(name, pool); err != nil {
			f.logger.Error(err, "Submitting devices failed")
		}
	}
	f.controller.RemovePoolsExcept(slices.Collect(maps.Keys(f.pools))...)
}
