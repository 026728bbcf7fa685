package integration

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/slicekeeper/slicekeeper/internal/testcluster/fixture"
	"github.com/slicekeeper/slicekeeper/resourceslice"
	"github.com/slicekeeper/slicekeeper/test/integration/controlplane"
	"github.com/slicekeeper/slicekeeper/test/integration/judge"
	"github.com/slicekeeper/slicekeeper/test/integration/wire"
)

var (
	chaosWrites = flag.Int("chaos.writes", 3000, "how many writes the chaos test has to see stored")
	chaosSeed   = flag.Uint64("chaos.seed", 1, "seed of the chaos test's inputs and faults")
)

const (
	chaosDrivers     = 6
	writesPerRestart = 20_000
)

// TestChaos runs several drivers through random inputs and faults. The seed
// fixes what each one does, though not how its requests interleave.
func TestChaos(t *testing.T) {
	t.Parallel()
	arena := &arena{cp: shared, counts: map[string]int{}}
	if existingCluster == "" {
		arena.cp = private(t, controlplane.Options{})
	}
	started := time.Now()
	var wg sync.WaitGroup
	for i := range uint64(chaosDrivers) {
		wg.Go(func() {
			t.Run(fmt.Sprint("driver=", i), func(t *testing.T) {
				defer t.Cleanup(arena.up.RLock) // Cleaning up needs the server.
				t.Cleanup(arena.up.RUnlock)
				c := &chaos{scenario: scenarioOn(t, arena.cp), arena: arena, rand: rand.New(rand.NewPCG(*chaosSeed, i))}
				c.restarts, c.inventories = i == 0 && existingCluster == "", i%3 == 2
				c.run()
			})
		})
	}
	wg.Wait()

	t.Logf("seed %d, %s", *chaosSeed, time.Since(started).Round(time.Second))
	for _, name := range slices.Sorted(maps.Keys(arena.counts)) {
		t.Logf("%8d %s", arena.counts[name], name)
	}
	for _, name := range []string{"lost request", "lost reply", "late reply", "late commit", "409", "429", "500", "stalled watch", "expired watch", "wipe", "crash", "rival"} {
		assert.Positive(t, arena.counts[name], name)
	}
}

// arena is what the drivers share.
type arena struct {
	cp *controlplane.ControlPlane
	// up is held by whoever needs the server for the test's own requests.
	up sync.RWMutex

	mu     sync.Mutex
	counts map[string]int
}

func (a *arena) count(name string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.counts[name]++
}

func (a *arena) total(name string) int {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.counts[name]
}

// chaos is one driver. It has either one inventory, or the pools "a" and "b"
// with devices that move between them.
type chaos struct {
	*scenario
	arena                 *arena
	rand                  *rand.Rand
	restarts, inventories bool

	taints, counters bool
	pools            map[string]resourceslice.Pool
	wiped            sync.Map // of slice UIDs
	current          *victim
	// highest is the watcher's memory of each pool's generation.
	highest map[string]int64
}

type victim struct {
	*resourceslice.Controller
	*saboteur
}

func (c *chaos) run() {
	c.arena.up.RLock()
	c.taints = c.stores(resourceapi.ResourceSliceSpec{Devices: []resourceapi.Device{{Name: "d", Taints: []resourceapi.DeviceTaint{fixture.Unhealthy}}}})
	c.counters = c.hasCounters()
	c.highest = map[string]int64{}
	stop := c.always(c.check)
	c.arena.up.RUnlock()
	c.reshuffle()
	c.current = c.spawn(c.pools)
	defer func() { c.current.kill() }()

	actions := []func(){c.wipeSome, c.crash, c.stallWatch, c.expireWatch, c.rival, c.verify}
	for round := 0; round < 2*len(actions) || c.arena.total("stored writes") < *chaosWrites; round++ {
		if c.Failed() {
			return
		}
		for range 1 + c.rand.IntN(4) {
			c.change()
			c.submit(c.current, c.pools)
			time.Sleep(time.Duration(c.rand.IntN(120)) * time.Millisecond)
		}
		if round < len(actions) {
			actions[round]()
		} else {
			actions[c.rand.IntN(len(actions))]()
		}
		if c.restarts && round > len(actions) && c.arena.total("stored writes") >= c.arena.total("API server restart")*writesPerRestart {
			c.restartServer()
		}
	}
	c.verify()
	c.arena.up.RLock()
	defer c.arena.up.RUnlock()
	stop()
}

// check is the independent watcher. It sees every write.
func (c *chaos) check(e judge.Event, pool func(string) judge.Pool) error {
	_, wiped := c.wiped.Load(e.Slice.UID)
	if wiped = wiped && e.Type == watch.Deleted; !wiped {
		c.arena.count("stored writes")
	}
	if e.Type == watch.Deleted && !wiped && len(e.Pool) > 0 && e.Pool.Generation() < e.Slice.Spec.Pool.Generation {
		// A wipe may have taken the generation that had replaced this one.
		if replaced := c.highest[e.Slice.Spec.Pool.Name] > e.Slice.Spec.Pool.Generation; !replaced {
			return errors.New("the newest generation was deleted before an older one")
		}
	}
	if c.highest[e.Slice.Spec.Pool.Name] = max(c.highest[e.Slice.Spec.Pool.Name], e.Slice.Spec.Pool.Generation); len(e.Pool) == 0 {
		delete(c.highest, e.Slice.Spec.Pool.Name)
	}
	inB := fixture.Names(pool("b").Devices())
	for _, name := range fixture.Names(pool("a").Devices()) {
		if slices.Contains(inB, name) {
			return fmt.Errorf("%s is in two pools", name)
		}
	}
	return e.Pool.Consistent()
}

func (c *chaos) spawn(pools map[string]resourceslice.Pool) *victim {
	v := &victim{saboteur: &saboteur{count: c.arena.count, rand: rand.New(rand.NewPCG(c.rand.Uint64(), 0)), writesLeft: -1}}
	tap := &wire.Tap{}
	tap.Intercept(v.intercept)
	var err error
	v.Controller, err = resourceslice.New(resourceslice.Options{
		DriverName: c.driver, KubeClient: tap.Client(c.cp.Config), SyncDelay: new(100 * time.Millisecond),
		ErrorHandler: func(context.Context, error, string) {},
	})
	require.NoError(c, err)
	c.submit(v, pools)
	// A server that is starting up may forbid the first list, and then a driver exits and starts again.
	c.arena.up.RLock()
	defer c.arena.up.RUnlock()
	go func() { assert.NoError(c, v.Start(context.Background())) }()
	c.eventually("the controller watches", func() bool { return v.Status().Err == nil })
	return v
}

func (v *victim) kill() {
	v.die()
	v.Stop()
}

func (c *chaos) submit(v *victim, pools map[string]resourceslice.Pool) {
	if c.inventories {
		require.NoError(c, v.UpdateInventory("a", flatten(pools["a"])))
		return
	}
	require.NoError(c, v.PublishResources(context.Background(), resourceslice.DriverResources{Pools: pools}))
}

func flatten(pool resourceslice.Pool) resourceslice.Inventory {
	inventory := resourceslice.Inventory{AllNodes: true}
	for _, slice := range pool.Slices {
		inventory.Devices = append(inventory.Devices, slice.Devices...)
		inventory.SharedCounters = append(inventory.SharedCounters, slice.SharedCounters...)
	}
	return inventory
}

// reshuffle deals the devices out anew.
func (c *chaos) reshuffle() {
	c.pools = map[string]resourceslice.Pool{}
	if c.inventories {
		slice := resourceslice.Slice{}
		for i := range c.rand.IntN(200) {
			device := resourceapi.Device{Name: fmt.Sprint("d", i)}
			if set := fmt.Sprint("set-", i/20); c.counters && i < 100 {
				device.ConsumesCounters = fixture.Partition("", set, 1, 1).ConsumesCounters
				if i%20 == 0 {
					slice.SharedCounters = append(slice.SharedCounters, fixture.CounterSet(set, 1, 4))
				}
			}
			slice.Devices = append(slice.Devices, device)
		}
		c.pools["a"] = resourceslice.Pool{Slices: []resourceslice.Slice{slice}}
		return
	}

	names := []string{"a", "b"}
	if c.rand.IntN(6) == 0 {
		names = names[c.rand.IntN(2):][:1]
	}
	for _, name := range names {
		c.pools[name] = resourceslice.Pool{AllNodes: true, Slices: make([]resourceslice.Slice, 1+c.rand.IntN(8))}
	}
	for i := range 12 {
		pool := c.pools[names[c.rand.IntN(len(names))]]
		slice := &pool.Slices[c.rand.IntN(len(pool.Slices))]
		slice.Devices = append(slice.Devices, resourceapi.Device{Name: fmt.Sprint("d", i)})
	}
}

func (c *chaos) change() {
	if c.rand.IntN(3) == 0 {
		c.reshuffle()
		return
	}
	removals, moves := c.rand.IntN(3) == 0, c.rand.IntN(3) == 0
	for _, name := range slices.Sorted(maps.Keys(c.pools)) {
		pool := c.pools[name]
		for i := range pool.Slices {
			slice := &pool.Slices[i]
			if len(slice.Devices) == 0 {
				continue
			}
			j := c.rand.IntN(len(slice.Devices))
			device := &slice.Devices[j]
			device.Attributes = map[resourceapi.QualifiedName]resourceapi.DeviceAttribute{"n": {IntValue: new(c.rand.Int64N(3))}}
			if c.taints {
				device.Taints = []resourceapi.DeviceTaint{fixture.Unhealthy}[:c.rand.IntN(2)]
			}
			if other := &pool.Slices[c.rand.IntN(len(pool.Slices))]; moves && other != slice {
				other.Devices = append(other.Devices, *device)
				slice.Devices = slices.Delete(slice.Devices, j, j+1)
			} else if removals {
				slice.Devices = slices.Delete(slice.Devices, j, j+1)
			}
		}
	}
}

func (c *chaos) wipeSome() {
	c.arena.count("wipe")
	share := rand.New(rand.NewPCG(c.rand.Uint64(), 0))
	c.arena.up.RLock()
	defer c.arena.up.RUnlock()
	everything := share.IntN(2) == 0
	for _, slice := range slices.Concat(c.pool("a"), c.pool("b")) {
		if everything || share.IntN(2) == 0 {
			c.wiped.Store(slice.UID, true)
			// The controller may be faster.
			_ = c.slices.Delete(context.Background(), slice.Name, metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &slice.UID}})
		}
	}
}

// crash ends the instance a few writes into a change.
func (c *chaos) crash() {
	c.arena.count("crash")
	writes := c.rand.IntN(8)
	c.current.set(func() { c.current.writesLeft = writes })
	c.reshuffle()
	c.submit(c.current, c.pools)
	time.Sleep(150 * time.Millisecond)
	c.current.kill()
	if c.rand.IntN(2) == 0 {
		c.change()
	}
	c.current = c.spawn(c.pools)
}

// stallWatch delays events until the next check of the result.
func (c *chaos) stallWatch() {
	c.arena.count("stalled watch")
	c.current.stall(true)
}

func (c *chaos) expireWatch() {
	c.arena.count("expired watch")
	c.current.expireWatch()
	c.current.stall(false)
}

// rival runs a second instance that disagrees about attributes, or about the
// number of slices. It puts no device in another slice: no order of writes
// keeps two such writers from causing a duplicate.
func (c *chaos) rival() {
	c.verify()
	c.arena.count("rival")
	theirs := (&resourceslice.DriverResources{Pools: c.pools}).DeepCopy().Pools
	grows := !c.inventories && c.rand.IntN(2) == 0
	for name, pool := range theirs {
		for _, slice := range pool.Slices {
			for i := range slice.Devices {
				slice.Devices[i].Attributes = map[resourceapi.QualifiedName]resourceapi.DeviceAttribute{"rival": {BoolValue: new(true)}}
			}
		}
		if grows {
			pool.Slices = append(pool.Slices, resourceslice.Slice{})
			theirs[name] = pool
		}
	}
	rival := c.spawn(theirs)
	time.Sleep(400 * time.Millisecond)
	rival.kill()
	c.verify()
}

func (c *chaos) restartServer() {
	c.arena.up.Lock()
	defer c.arena.up.Unlock()
	c.arena.count("API server restart")
	c.reshuffle()
	c.submit(c.current, c.pools)
	require.NoError(c, c.cp.StopAPIServer())
	require.NoError(c, c.cp.StartAPIServer(controlplane.Assets(), controlplane.Options{}))
}

// verify waits, with faults going on, until the pools equal the last input.
func (c *chaos) verify() {
	c.current.stall(false)
	c.arena.count("comparisons with the last input")
	converged := func() bool {
		if c.current.Ready(nil) != nil {
			return false
		}
		c.arena.up.RLock()
		defer c.arena.up.RUnlock()
		return !slices.ContainsFunc([]string{"a", "b"}, func(name string) bool {
			stored, wanted := c.pool(name), c.pools[name]
			if !c.inventories && len(stored) != len(wanted.Slices) || len(stored) != len(stored.Newest()) || len(stored) > 0 && !stored.Complete() {
				return true
			}
			return !resourceslice.DevicesDeepEqual(flatten(wanted).Devices, stored.Devices())
		})
	}
	if !assert.Eventually(c, converged, timeout, poll) {
		c.Fatalf("the pools do not converge: %+v", c.current.Status())
	}
}
