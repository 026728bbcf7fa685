package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/metadata"
	"k8s.io/klog/v2"

	"github.com/slicekeeper/slicekeeper/resourceslice"
	"github.com/slicekeeper/slicekeeper/topology"
)

const fabricPool = "fabric"

// fabric combines the devices with the racks.
type fabric struct {
	rackLabel string
	shard     []string
	logger    klog.Logger

	// All are nil until they are known, and the first two until this replica
	// leads. A nil selector stands for all nodes.
	mu         sync.Mutex
	controller *resourceslice.Controller
	devices    *resourceslice.Inventory
	pools      map[string]*corev1.NodeSelector
}

// startFabric follows the racks until ctx ends. Every replica does, so that one
// with a wrong flag stops a rolling update before it comes to lead.
func (d *driver) startFabric(ctx context.Context, fail context.CancelCauseFunc) (*fabric, error) {
	f := &fabric{rackLabel: d.rackLabel, shard: d.pools, logger: klog.FromContext(ctx)}
	if d.rackLabel == "" {
		f.pools = map[string]*corev1.NodeSelector{fabricPool: nil}
		return f, nil
	}
	client, err := metadata.NewForConfig(d.config)
	if err != nil {
		return nil, fmt.Errorf("create metadata client: %w", err)
	}
	watcher, err := topology.New(topology.Options{MetadataClient: client, Label: d.rackLabel, OnChange: func(_ context.Context, racks []topology.Group) {
		pools := map[string]*corev1.NodeSelector{}
		for _, rack := range racks {
			pools[fabricPool+"/"+rack.PoolName()] = rack.NodeSelector
		}
		f.update(func() { f.pools = pools })
		if err := f.check(); err != nil {
			f.logger.Error(err, "Nothing to publish")
		}
	}})
	if err != nil {
		return nil, fmt.Errorf("-rack-label: %w", err)
	}
	go func() { fail(watcher.Start(ctx)) }()
	return f, nil
}

func (f *fabric) update(change func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	// No rack at all is more likely a misspelt label than the truth. If it is the
	// truth, the pools that stay select no node.
	if change(); f.controller == nil || f.devices == nil || len(f.pools) == 0 {
		return
	}
	for name, nodes := range f.pools {
		if !f.owns(name) {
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

func (f *fabric) owns(pool string) bool { return f.shard == nil || slices.Contains(f.shard, pool) }

// check returns why the flags leave this replica nothing to publish.
func (f *fabric) check() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch names := slices.Sorted(maps.Keys(f.pools)); {
	case f.pools == nil:
		return errors.New("the nodes have not been listed yet")
	case len(names) == 0:
		return fmt.Errorf("-rack-label: no node has the label %q; any published pools stay as they are", f.rackLabel)
	case !slices.ContainsFunc(names, f.owns):
		return fmt.Errorf("-pools: there is no pool called %s; the pools have names such as %s", strings.Join(f.shard, " or "), names[0])
	}
	return nil
}
