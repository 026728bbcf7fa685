package slicetest

import (
	"context"
	"encoding/json"
	"reflect"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/workqueue"
	upstream "k8s.io/dynamic-resource-allocation/resourceslice"
	"k8s.io/utils/ptr"

	"github.com/slicekeeper/slicekeeper/internal/kube/ownership"
	"github.com/slicekeeper/slicekeeper/internal/pool/body"
	"github.com/slicekeeper/slicekeeper/internal/pool/input"
	"github.com/slicekeeper/slicekeeper/internal/testcluster/baseline"
	"github.com/slicekeeper/slicekeeper/owner"
	"github.com/slicekeeper/slicekeeper/resourceslice"
)

// successor is a controller that stands in for the driver's own in a takeover.
type successor struct {
	identity
	// library is set for this library's controller, and not for upstream's.
	library  bool
	pools    map[string]upstream.Pool
	settings map[string]input.Settings
}

// identity is what tells a driver's controllers apart.
type identity struct {
	driver string
	// owner is zero if there is none.
	owner owner.Owner
	// exported is the one pool of a Node that is not local to it.
	exported string
}

func identityOf(pool baseline.Pool) identity {
	id, slice := identity{driver: pool.Driver}, pool.Slices[0]
	local := ptr.Deref(slice.Spec.NodeName, "")
	if ref := metav1.GetControllerOf(slice); local != "" {
		id.owner = owner.Owner{APIVersion: "v1", Kind: "Node", Name: local, UID: ownerUID}
	} else if ref != nil {
		id.owner = owner.Owner{APIVersion: ref.APIVersion, Kind: ref.Kind, Name: ref.Name, UID: ownerUID}
	}
	if local == "" && ownership.IsNode(&id.owner) {
		id.exported = pool.Name
	}
	return id
}

func (id identity) ownerOrNil() *owner.Owner {
	if id.owner.Name == "" {
		return nil
	}
	return &id.owner
}

func successorsOf(published []baseline.Pool, observed *publishers) []*successor {
	var all []*successor
	for _, pool := range published {
		id := identityOf(pool)
		i := slices.IndexFunc(all, func(s *successor) bool { return s.identity == id })
		if i < 0 {
			i, all = len(all), append(all, &successor{identity: id, pools: map[string]upstream.Pool{}, settings: map[string]input.Settings{}})
		}
		s := all[i]
		settings, submitted := observed.settings(pool.Driver, pool.Name)
		s.pools[pool.Name], s.settings[pool.Name] = submission(pool), settings
		// A driver in another process shows only by the names that it gives its slices.
		ownName := ownership.NewScope(id.driver, id.ownerOrNil(), id.poolNames()).SliceName(pool.Name, 0)
		s.library = s.library || submitted || pool.Slices[0].Name == ownName
	}
	return all
}

func (id identity) poolNames() []string {
	if id.exported == "" {
		return nil
	}
	return []string{id.exported}
}

// submission returns what a driver submits to get a pool.
func submission(stored baseline.Pool) upstream.Pool {
	first := stored.Slices[0].Spec
	pool := upstream.Pool{NodeSelector: first.NodeSelector, AllNodes: ptr.Deref(first.AllNodes, false)}
	for _, slice := range stored.Slices {
		spec := slice.Spec.DeepCopy()
		for _, device := range spec.Devices {
			for i := range device.Taints {
				device.Taints[i].TimeAdded = nil // The server has set it.
			}
		}
		// By JSON, because each release adds fields to both types under the same names.
		text, err := json.Marshal(spec)
		utilruntime.Must(err)
		var submitted upstream.Slice
		utilruntime.Must(json.Unmarshal(text, &submitted))
		pool.Slices = append(pool.Slices, submitted)
	}
	return pool
}

func ignore(context.Context, error, string) {}

// takeOver publishes the pools, and stops once they are stored.
func (s *successor) takeOver(stage *Cluster) error {
	ctx, cancel := context.WithTimeout(stage.context(), patience)
	defer cancel()
	if s.library {
		return s.runLibrary(ctx, stage)
	}
	return s.runUpstream(ctx, stage)
}

func (s *successor) runLibrary(ctx context.Context, stage *Cluster) error {
	c, err := resourceslice.New(resourceslice.Options{
		DriverName: s.driver, KubeClient: stage.Client(), Owner: s.ownerOrNil(), PoolNames: s.poolNames(), ErrorHandler: ignore,
	})
	if err != nil {
		return err
	}
	for name := range s.pools {
		if err := s.submit(c, name); err != nil {
			return err
		}
	}
	c.RemovePoolsExcept(sets.KeySet(s.pools).UnsortedList()...)

	var running sync.WaitGroup
	running.Go(func() { _ = c.Start(ctx) }) // Wait returns its error too.
	defer running.Wait()
	defer c.Stop()
	return c.Wait(ctx)
}

func (s *successor) submit(c *resourceslice.Controller, name string) error {
	pool, settings := s.pools[name], s.settings[name]
	pool.Generation = settings.Generation
	if !settings.Inventory {
		return c.UpdatePool(name, pool)
	}
	merged, err := body.Merge(pool)
	if err != nil {
		return err
	}
	all := merged.Slices[0]
	inventory := resourceslice.Inventory{
		Devices: all.Devices, SharedCounters: all.SharedCounters, PerDeviceNodeSelection: ptr.Deref(all.PerDeviceNodeSelection, false),
		NodeSelector: pool.NodeSelector, AllNodes: pool.AllNodes, Generation: pool.Generation,
		Reserve: settings.Reserve, Unordered: settings.Unordered, Template: all,
	}
	inventory.Template.Devices, inventory.Template.SharedCounters, inventory.Template.PerDeviceNodeSelection = nil, nil, nil
	return c.UpdateInventory(name, inventory)
}

func (s *successor) runUpstream(ctx context.Context, stage *Cluster) error {
	// It also visits the pools that it finds, to remove them.
	queue := &syncQueue{TypedRateLimitingInterface: UpstreamQueue(), pending: sets.KeySet(s.pools)}
	scope := ownership.NewScope(s.driver, s.ownerOrNil(), s.poolNames())
	for _, slice := range stage.Slices() {
		if scope.Contains(&slice) {
			queue.pending.Insert(slice.Spec.Pool.Name)
		}
	}
	options := upstream.Options{
		DriverName: s.driver, KubeClient: stage.Client(), Owner: s.ownerOrNil(), ReconcilePoolWithName: s.exported,
		Resources: &upstream.DriverResources{Pools: s.pools}, Queue: queue, SyncDelay: new(time.Millisecond), ErrorHandler: ignore,
	}
	// From v0.38 on, it refuses by default some names that the driver has plainly got published.
	if strict := reflect.ValueOf(&options).Elem().FieldByName("ValidateQualifiedNames"); strict.IsValid() {
		strict.Set(reflect.ValueOf(new(false)))
	}
	c, err := upstream.StartController(ctx, options)
	if err != nil {
		return err
	}
	defer c.Stop()
	return stage.poll(queue.synced)
}

// syncQueue tells when upstream's controller has synced some pools, as that has no Wait.
type syncQueue struct {
	workqueue.TypedRateLimitingInterface[string]

	mu      sync.Mutex
	pending sets.Set[string]
}

// Forget is called after each sync that has succeeded.
func (q *syncQueue) Forget(pool string) {
	q.TypedRateLimitingInterface.Forget(pool)
	q.mu.Lock()
	defer q.mu.Unlock()
	q.pending.Delete(pool)
}

func (q *syncQueue) synced() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.pending.Len() == 0
}
