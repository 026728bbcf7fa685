package simulation

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/slicekeeper/slicekeeper/internal/pool/body"
	"github.com/slicekeeper/slicekeeper/internal/pool/target"
	"github.com/slicekeeper/slicekeeper/internal/testcluster/scheduler"
	poolcheck "github.com/slicekeeper/slicekeeper/test/integration/judge"
)

// figures counts hardware, or adds such counts up over seconds.
type figures struct {
	// healthy and sick are devices on offer. One that the driver no longer has is
	// sick, and one that a rule withholds or fails on is neither.
	healthy, sick float64
	// overcommitted is cards of which pods have more than there is.
	overcommitted float64
}

func (f *figures) add(other figures, times float64) {
	f.healthy += other.healthy * times
	f.sick += other.sick * times
	f.overcommitted += other.overcommitted * times
}

func (f figures) String() string {
	return fmt.Sprintf("%11.0f device-seconds healthy on offer, %9.0f sick on offer, %8.0f card-seconds overcommitted", f.healthy, f.sick, f.overcommitted)
}

// offer holds the names of the devices on offer in each pool.
type offer map[string]sets.Set[string]

// meter follows what the scheduler of the story's own release and gates would
// allocate, whoever publishes. Pods take every partition that they can get.
type meter struct {
	*story

	mu     sync.Mutex
	rand   *rand.Rand
	slices map[string]*resourceapi.ResourceSlice
	// scheduler, known, wanted and ruledOut are as of the last time that it was told.
	scheduler        scheduler.Scheduler
	known            map[id]device
	wanted, ruledOut sets.Set[id]

	// changes counts the writes that the scheduler could tell.
	changes int
	offer   offer
	// inUse holds the partitions of each pool that pods have.
	inUse map[string][]device
	// mayBeInUse holds all that has been on offer, and the partitions that were
	// published with their counters: a claim may tolerate their taints.
	mayBeInUse sets.Set[id]

	// current has held since a time, up to which total is counted.
	current, total figures
	since          time.Time
}

func newMeter(s *story) *meter {
	return &meter{
		story: s, rand: s.chance.of("pods"), slices: map[string]*resourceapi.ResourceSlice{}, known: map[id]device{},
		offer: offer{}, inUse: map[string][]device{}, mayBeInUse: sets.New[id](), since: time.Now(),
	}
}

// told implements witness.
func (m *meter) told() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.wanted, m.ruledOut = m.driver.offerable(), sets.New[id]()
	for name, p := range m.driver.pools {
		for _, device := range p.present() {
			id := id{name, device.name}
			m.known[id] = device
			if rule := m.driver.rules[id]; (rule == withhold || rule == fail) && device.healthy() && !m.driver.tainted.Has(id) {
				m.ruledOut.Insert(id)
			}
		}
	}
	if !slices.Equal(enabledGates(m.scheduler.Release), enabledGates(m.cluster.Release)) {
		m.scheduler = scheduler.Scheduler{Release: m.cluster.Release, Node: &corev1.Node{}}
		for _, name := range poolNames {
			m.schedule(name)
		}
	}
	m.count()
}

// stored implements witness.
func (m *meter) stored(event watch.EventType, slice *resourceapi.ResourceSlice) {
	m.mu.Lock()
	defer m.mu.Unlock()
	old := m.slices[slice.Name]
	m.slices[slice.Name] = slice
	if event == watch.Deleted {
		delete(m.slices, slice.Name)
	} else if old != nil && reflect.DeepEqual(old.Spec, slice.Spec) {
		return // Most writes under a broken webhook change nothing.
	}
	m.changes++
	for _, device := range slice.Spec.Devices {
		// A claim may tolerate any taint but the library's.
		if len(device.ConsumesCounters) > 0 || !body.HasTaint(device.Taints, target.Taint) {
			m.mayBeInUse.Insert(id{slice.Spec.Pool.Name, device.Name})
		}
	}
	m.schedule(slice.Spec.Pool.Name)
	m.count()
}

// tick implements witness.
func (m *meter) tick() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.count()
}

func (m *meter) currentOffer() offer {
	m.mu.Lock()
	defer m.mu.Unlock()
	return maps.Clone(m.offer)
}

func (m *meter) takeChanges() (changes int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	changes, m.changes = m.changes, 0
	return changes
}

// skip leaves the time since the last count out of the total.
func (m *meter) skip() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.since = time.Now()
}

func (m *meter) pool(name string) poolcheck.Pool { return poolIn(m.slices, name) }

// schedule finds what a pool offers, ends some of its pods, and starts others.
func (m *meter) schedule(pool string) {
	s := m.scheduler
	s.Slices = m.pool(pool)
	// A pool that fails claims offers nothing.
	offered, _ := s.Offered(context.Background())
	m.offer[pool] = sets.New[string]()
	for _, device := range offered {
		m.offer[pool].Insert(device.Name)
		m.mayBeInUse.Insert(id{pool, device.Name})
	}
	staying := slices.DeleteFunc(m.inUse[pool], func(device) bool { return oneIn(m.rand, 5) })
	m.inUse[pool] = m.fill(pool, staying)
}

// fill returns the partitions in use once pods have got all that they can.
func (m *meter) fill(pool string, inUse []device) []device {
	s, candidates := m.scheduler, sets.List(m.offer[pool])
	s.Slices = m.pool(pool)
	for _, d := range inUse {
		s.InUse = append(s.InUse, resourceapi.DeviceRequestAllocationResult{Driver: driverName, Pool: pool, Device: d.name})
	}
	for _, i := range m.rand.Perm(len(candidates)) {
		d := m.known[id{pool, candidates[i]}]
		if len(d.units) == 0 || slices.ContainsFunc(inUse, func(other device) bool { return other.name == d.name }) {
			continue
		}
		_, result, _ := s.AllocateDevices(context.Background(), scheduler.Device{Driver: driverName, Pool: pool, Name: d.name})
		if result != nil {
			inUse, s.InUse = append(inUse, d), append(s.InUse, result.Devices.Results...)
		}
	}
	return inUse
}

func (m *meter) count() {
	m.total.add(m.current, time.Since(m.since).Seconds())
	m.current, m.since = figures{}, time.Now()
	for _, pool := range slices.Sorted(maps.Keys(m.offer)) {
		for name := range m.offer[pool] {
			if id := (id{pool, name}); m.wanted.Has(id) {
				m.current.healthy++
			} else if !m.ruledOut.Has(id) {
				m.current.sick++
			}
		}
		m.current.overcommitted += float64(len(overbooked(m.inUse[pool], fullSizes())))
	}
}
