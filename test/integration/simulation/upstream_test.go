package simulation

import (
	"context"
	"sync"
	"time"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/client-go/util/workqueue"
	dra "k8s.io/dynamic-resource-allocation/resourceslice"

	"github.com/slicekeeper/slicekeeper/resourceslice"
)

// upstream publishes with the controller of k8s.io/dynamic-resource-allocation.
// That has no inventories, taint calls or filter, so the driver cuts all pools and
// sets all taints itself, and a rule can do nothing but taint.
type upstream struct {
	setup

	mu         sync.Mutex
	resources  *dra.DriverResources
	controller *dra.Controller
}

func newUpstream(s setup) publisher { return &upstream{setup: s} }

func (u *upstream) run(ctx context.Context) {
	u.mu.Lock()
	options := dra.Options{DriverName: driverName, KubeClient: u.client, Resources: u.resources, ErrorHandler: ignoreError}
	u.mu.Unlock()
	options.Queue = lateQueue{workqueue.NewTypedRateLimitingQueue(workqueue.DefaultTypedControllerRateLimiter[string]())}
	controller, err := dra.StartController(ctx, options)
	if err != nil {
		return // It was stopped before it could list.
	}
	defer controller.Stop()

	u.mu.Lock()
	if u.controller = controller; u.resources != options.Resources {
		controller.Update(u.resources)
	}
	u.mu.Unlock()
	<-ctx.Done()
}

func (u *upstream) ready() bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.controller != nil
}

func (*upstream) status(string) resourceslice.PoolStatus { return resourceslice.PoolStatus{} }

func (u *upstream) submit(d *driver) {
	resources := &dra.DriverResources{Pools: map[string]dra.Pool{}}
	for name, pool := range d.resources().Pools {
		converted := dra.Pool{AllNodes: pool.AllNodes, Generation: pool.Generation}
		for _, slice := range pool.Slices {
			for i := range slice.Devices {
				addTaints(d, name, &slice.Devices[i])
			}
			converted.Slices = append(converted.Slices, dra.Slice{Devices: slice.Devices, SharedCounters: slice.SharedCounters})
		}
		resources.Pools[name] = converted
	}

	u.mu.Lock()
	defer u.mu.Unlock()
	if u.resources = resources; u.controller != nil {
		u.controller.Update(resources)
	}
}

func addTaints(d *driver, pool string, device *resourceapi.Device) {
	id := id{pool, device.Name}
	if d.tainted.Has(id) {
		device.Taints = append(device.Taints, healthTaint)
	}
	if d.rules[id] == taint {
		device.Taints = append(device.Taints, ruleTaint)
	}
}

// lateQueue is the controller's default queue, with timers that fire a little late
// as real ones do. Woken on the dot, it would ask again for ever without time passing.
type lateQueue struct {
	workqueue.TypedRateLimitingInterface[string]
}

func (q lateQueue) AddAfter(pool string, pause time.Duration) {
	q.TypedRateLimitingInterface.AddAfter(pool, pause+time.Microsecond)
}
