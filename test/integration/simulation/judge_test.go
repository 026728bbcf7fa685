package simulation

import (
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/watch"

	poolcheck "github.com/slicekeeper/slicekeeper/test/integration/judge"
)

// judge sees every stored state, and knows the hardware behind it.
type judge struct {
	*story

	mu     sync.Mutex
	rand   *rand.Rand
	states int
	slices map[string]*resourceapi.ResourceSlice

	// known holds every device that the driver has ever had, and present those that it has.
	known   map[id]device
	present sets.Set[id]
	// inputs holds, for each pool, the device names of each valid input since the
	// library last caught up.
	inputs map[string][]sets.Set[string]
	// inUse holds the devices of each pool that pods have.
	inUse map[string][]string
	// unwantedSince holds the devices that must go off offer.
	unwantedSince map[id]time.Time
	// pinned holds those of them that admission keeps on offer.
	pinned sets.Set[id]
}

func newJudge(s *story) *judge {
	return &judge{
		story: s, rand: s.chance.of("pods"), slices: map[string]*resourceapi.ResourceSlice{}, known: map[id]device{},
		inputs: map[string][]sets.Set[string]{}, inUse: map[string][]string{}, unwantedSince: map[id]time.Time{},
	}
}

// told implements witness.
func (j *judge) told() {
	j.mu.Lock()
	defer j.mu.Unlock()
	before := j.present
	j.present = sets.New[id]()
	for name, p := range j.driver.pools {
		names := sets.New[string]()
		for _, device := range p.present() {
			id := id{name, device.name}
			j.known[id] = device
			j.present.Insert(id)
			names.Insert(device.name)
			// A health taint goes with its device. So one that returns is submitted
			// as healthy, and the deadline starts when it is tainted again.
			if !before.Has(id) && device.healthy() && j.driver.rules[id] == "" {
				delete(j.unwantedSince, id)
			}
		}
		if p.valid() {
			j.inputs[name] = append(j.inputs[name], names)
		}
	}
	offerable := j.driver.offerable()
	for id := range j.known {
		if _, already := j.unwantedSince[id]; offerable.Has(id) {
			delete(j.unwantedSince, id)
		} else if !already {
			j.unwantedSince[id] = time.Now()
		}
	}
	j.notePinned()
}

// notePinned starts the deadline anew for bad news that cannot be stored without
// losing unrelated devices, up to the moment when it can.
func (j *judge) notePinned() {
	policy, before := j.network.current().policy, j.pinned
	j.pinned = sets.New[id]()
	for id := range j.unwantedSince {
		if d := j.known[id]; policy.banned != "" && policy.pins(j.pool(id.pool), append(j.driver.pools[id.pool].linked(d), d)...) {
			j.pinned.Insert(id)
		}
		if j.pinned.Has(id) || before.Has(id) {
			j.unwantedSince[id] = time.Now()
		}
	}
}

// forgetOldInputs ends the excuses that they gave.
func (j *judge) forgetOldInputs() {
	j.mu.Lock()
	defer j.mu.Unlock()
	for name, inputs := range j.inputs {
		j.inputs[name] = inputs[len(inputs)-1:]
	}
}

func (j *judge) pool(name string) poolcheck.Pool { return poolIn(j.slices, name) }

// stored implements witness. It judges the state after one write.
func (j *judge) stored(event watch.EventType, slice *resourceapi.ResourceSlice) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.states++
	// A crashed instance's write may have spoilt the counts, and the repair is no bad news.
	spoilt := j.pool(slice.Spec.Pool.Name).Counts() != nil
	j.slices[slice.Name] = slice
	if event == watch.Deleted {
		delete(j.slices, slice.Name)
	}
	if j.leeway.excused() {
		return
	}

	name := slice.Spec.Pool.Name
	pool := j.pool(name)
	if err := pool.Counts(); err != nil && !spoilt {
		j.trace.failf("pool %s: %v", name, err)
	}
	j.checkOffers()
	j.runPods(name, pool)
}

// runPods ends some pods, and starts as many as fit.
func (j *judge) runPods(name string, pool poolcheck.Pool) {
	j.inUse[name] = slices.DeleteFunc(j.inUse[name], func(device string) bool {
		ends := len(j.known[id{name, device}].units) > 0 && j.rand.IntN(5) == 0
		if ends {
			j.trace.logf("      a pod releases %s/%s", name, device)
		}
		return ends
	})
	for !j.trace.failed() {
		granted, err := allocate(j.rand, pool, j.inUse[name])
		if err != nil {
			j.trace.failf("the scheduler cannot use pool %s: %v", name, err)
		}
		if granted == "" {
			return
		}
		j.trace.logf("      a pod gets %s/%s", name, granted)
		j.checkGrant(name, granted)
		j.inUse[name] = append(j.inUse[name], granted)
	}
}

// checkGrant accepts a device if some valid input has it, and lacks enough of
// the devices in use to make room for it.
func (j *judge) checkGrant(pool, granted string) {
	wanted := j.known[id{pool, granted}]
	clashWith := func(counts func(string) bool) string {
		var devices []device
		for _, name := range j.inUse[pool] {
			if other := j.known[id{pool, name}]; counts(name) {
				other.units = maps.Clone(other.units)
				maps.DeleteFunc(other.units, func(card string, _ int64) bool { return wanted.units[card] == 0 })
				devices = append(devices, other)
			}
		}
		return clash(append(devices, wanted), fullSizes())
	}
	problem := clashWith(func(string) bool { return true })
	allows := func(input sets.Set[string]) bool { return input.Has(granted) && clashWith(input.Has) == "" }
	if problem != "" && !slices.ContainsFunc(j.inputs[pool], allows) {
		j.trace.failf("%s/%s is allocated beside %v: %s", pool, granted, j.inUse[pool], problem)
	}
}

// checkOffers looks for hardware that is on offer twice, or for too long.
func (j *judge) checkOffers() {
	j.notePinned()
	offered := map[string]id{}
	for _, pool := range poolNames {
		for _, name := range onOffer(j.pool(pool)) {
			id := id{pool, name}
			if other, twice := offered[j.known[id].hardware]; twice {
				j.trace.failf("the same hardware is on offer as %s and as %s", other, id)
			}
			offered[j.known[id].hardware] = id
			if since, unwanted := j.unwantedSince[id]; unwanted && j.leeway.overdue(since) {
				j.trace.failf("%s is on offer %s after it had to go", id, time.Since(since))
			}
		}
	}
}

// tick implements witness. It notices bad news that is late although nothing is being written.
func (j *judge) tick() {
	j.mu.Lock()
	defer j.mu.Unlock()
	if !j.leeway.excused() && len(j.unwantedSince) > 0 {
		j.checkOffers()
	}
}
