package simulation

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/watch"

	poolcheck "github.com/slicekeeper/slicekeeper/test/integration/judge"
)

// deadline is how long bad news may take once a write is possible.
const deadline = 5 * time.Second

// judge sees every stored state, and knows the hardware behind it.
type judge struct {
	started time.Time

	mu        sync.Mutex
	rand      *rand.Rand
	trace     []string
	violation string
	states    int
	slices    map[string]*resourceapi.ResourceSlice

	// known holds every device that the driver has ever had.
	known map[id]device
	// inputs holds, for each pool, the device names of each valid input since the
	// library last caught up.
	inputs map[string][]sets.Set[string]
	// inUse holds the devices of each pool that pods have.
	inUse map[string][]string
	// unwantedSince holds the devices that must go off offer.
	unwantedSince map[id]time.Time

	// hindrances counts what keeps a write from being possible, and possibleSince
	// is when there last was any.
	hindrances    int
	possibleSince time.Time
	// excused names a write that the library has no means to stop, and
	// excusedUntil is when it must have repaired what such a write did.
	excused      string
	excusedUntil time.Time
}

func newJudge(r *rand.Rand) *judge {
	return &judge{
		started: time.Now(), rand: r, slices: map[string]*resourceapi.ResourceSlice{}, known: map[id]device{},
		inputs: map[string][]sets.Set[string]{}, inUse: map[string][]string{}, unwantedSince: map[id]time.Time{},
	}
}

func (j *judge) locked(f func()) {
	j.mu.Lock()
	defer j.mu.Unlock()
	f()
}

func (j *judge) logf(format string, args ...any) { j.locked(func() { j.tracef(format, args...) }) }

func (j *judge) tracef(format string, args ...any) {
	if j.violation == "" {
		j.trace = append(j.trace, fmt.Sprintf("%8.3fs ", time.Since(j.started).Seconds())+fmt.Sprintf(format, args...))
	}
}

func (j *judge) failf(format string, args ...any) {
	if j.violation == "" {
		j.tracef("VIOLATION: "+format, args...)
		j.violation = fmt.Sprintf(format, args...)
	}
}

func (j *judge) failed() (failed bool) {
	j.locked(func() { failed = j.violation != "" })
	return failed
}

// told records what the library is about to be told.
func (j *judge) told(d *driver) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for name, p := range d.pools {
		names := sets.New[string]()
		for _, device := range p.present() {
			j.known[id{name, device.name}] = device
			names.Insert(device.name)
		}
		if p.valid() {
			j.inputs[name] = append(j.inputs[name], names)
		}
	}
	offerable := d.offerable()
	for id := range j.known {
		if _, already := j.unwantedSince[id]; offerable.Has(id) {
			delete(j.unwantedSince, id)
		} else if !already {
			j.unwantedSince[id] = time.Now()
		}
	}
}

// toldAgain restarts the deadline of a device that was just submitted as healthy, and then tainted.
func (j *judge) toldAgain(device id) { j.locked(func() { j.unwantedSince[device] = time.Now() }) }

// caughtUp ends the excuses that earlier inputs gave.
func (j *judge) caughtUp() {
	j.locked(func() {
		for name, inputs := range j.inputs {
			j.inputs[name] = inputs[len(inputs)-1:]
		}
	})
}

// hinder notes that no write is possible until the returned function is called.
func (j *judge) hinder() (over func()) {
	j.locked(func() { j.hindrances++ })
	return func() {
		j.locked(func() {
			j.hindrances--
			j.possibleSince = time.Now()
			if time.Now().Before(j.excusedUntil) || j.excused != "" {
				j.excuse(time.Now().Add(deadline))
			}
		})
	}
}

func (j *judge) excuse(until time.Time) {
	if until.After(j.excusedUntil) {
		j.excusedUntil = until
	}
}

func (j *judge) hindered() { j.hinder()() }

// lateWrite delivers a write. Nothing can stop one whose sender has crashed, nor
// a create once the pool has been deleted under it, since a create has no precondition.
func (j *judge) lateWrite(slice string, create, orphan bool, deliver func()) {
	j.locked(func() {
		if orphan || create && j.wasDeleted(slice) {
			j.excused = slice
		}
	})
	deliver()
	j.locked(func() { j.excused = "" })
}

func (j *judge) wasDeleted(slice string) bool {
	stored, seen := j.slices[slice]
	return seen && stored == nil
}

func (j *judge) pool(name string) (pool poolcheck.Pool) {
	for _, slice := range j.slices {
		if slice != nil && slice.Spec.Pool.Name == name {
			pool = append(pool, slice)
		}
	}
	return pool
}

// stored judges the state after one write.
func (j *judge) stored(event watch.EventType, slice *resourceapi.ResourceSlice) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.states++
	// A crashed instance's write may have spoilt the counts, and the repair is no bad news.
	spoilt := j.pool(slice.Spec.Pool.Name).Counts() != nil
	if j.slices[slice.Name] = slice; event == watch.Deleted {
		j.slices[slice.Name] = nil
	}
	j.tracef("    %-8s %s", event, summary(slice))
	if slice.Name == j.excused {
		j.possibleSince = time.Now()
		j.excuse(time.Now().Add(deadline))
	}
	if time.Now().Before(j.excusedUntil) {
		return
	}

	name := slice.Spec.Pool.Name
	pool := j.pool(name)
	if err := pool.Counts(); err != nil && !spoilt {
		j.failf("pool %s: %v", name, err)
	}
	j.checkOffers()
	j.runPods(name, pool)
}

// runPods ends some pods, and starts as many as fit.
func (j *judge) runPods(name string, pool poolcheck.Pool) {
	j.inUse[name] = slices.DeleteFunc(j.inUse[name], func(device string) bool {
		ends := len(j.known[id{name, device}].units) > 0 && j.rand.IntN(5) == 0
		if ends {
			j.tracef("      a pod releases %s/%s", name, device)
		}
		return ends
	})
	for j.violation == "" {
		granted, err := allocate(j.rand, pool, j.inUse[name])
		if err != nil {
			j.failf("the scheduler cannot use pool %s: %v", name, err)
		}
		if granted == "" {
			return
		}
		j.tracef("      a pod gets %s/%s", name, granted)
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
		return clash(append(devices, wanted))
	}
	problem := clashWith(func(string) bool { return true })
	allows := func(input sets.Set[string]) bool { return input.Has(granted) && clashWith(input.Has) == "" }
	if problem != "" && !slices.ContainsFunc(j.inputs[pool], allows) {
		j.failf("%s/%s is allocated beside %v: %s", pool, granted, j.inUse[pool], problem)
	}
}

// checkOffers looks for hardware that is on offer twice, or for too long.
func (j *judge) checkOffers() {
	offered := map[string]id{}
	for _, pool := range poolNames {
		for _, name := range onOffer(j.pool(pool)) {
			id := id{pool, name}
			if other, twice := offered[j.known[id].hardware]; twice {
				j.failf("the same hardware is on offer as %s and as %s", other, id)
			}
			offered[j.known[id].hardware] = id
			if since, unwanted := j.unwantedSince[id]; unwanted && j.hindrances == 0 && min(time.Since(since), time.Since(j.possibleSince)) > deadline {
				j.failf("%s is on offer %s after it had to go", id, time.Since(since))
			}
		}
	}
}

// tick notices bad news that is late although nothing is being written.
func (j *judge) tick() {
	j.locked(func() {
		if !time.Now().Before(j.excusedUntil) && len(j.unwantedSince) > 0 {
			j.checkOffers()
		}
	})
}

// shortName turns the name of a slice into its pool and index.
func shortName(slice string) string {
	parts := strings.Split(slice, "-")
	return parts[len(parts)-2] + "#" + parts[0][4:]
}

func summary(slice *resourceapi.ResourceSlice) string {
	text := fmt.Sprintf("%s generation %d of %d slices:", shortName(slice.Name), slice.Spec.Pool.Generation, slice.Spec.Pool.ResourceSliceCount)
	for _, set := range slice.Spec.SharedCounters {
		text += " [" + set.Name + "]"
	}
	for _, device := range slice.Spec.Devices {
		text += " " + device.Name + strings.Repeat("!", len(device.Taints))
	}
	return text
}
