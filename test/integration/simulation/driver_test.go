package simulation

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/slicekeeper/slicekeeper/resourceslice"
)

// pool is what the driver knows of one pool.
type pool struct {
	devices []device
	slices  int
	// sizes is the number of units that each card's partitions share.
	sizes map[string]int64

	removed, inventory, skipInvalid bool
	generation                      int64
	reserve                         int
}

func (p *pool) present() []device {
	return slices.DeleteFunc(slices.Clone(p.devices), func(d device) bool { return d.absent || p.removed })
}

// valid reports whether the library's own checks accept the pool.
func (p *pool) valid() bool {
	return p.inventory && p.skipInvalid || !slices.ContainsFunc(p.present(), func(d device) bool { return d.defect.local() })
}

// linked returns the partitions that share counters with a device, directly or
// not. Those that the driver has left out may still be published.
func (p *pool) linked(d device) []device {
	cards := slices.Collect(maps.Keys(d.units))
	if len(cards) > 0 && slices.ContainsFunc(p.devices, func(other device) bool { return len(other.units) > 1 }) {
		cards = cardNames
	}
	return slices.DeleteFunc(slices.Clone(p.devices), func(other device) bool { return other.name == d.name || !other.drawsOn(cards...) })
}

func (p *pool) counterSets() []resourceapi.CounterSet {
	if !slices.ContainsFunc(p.devices, func(d device) bool { return len(d.units) > 0 }) {
		return nil
	}
	var counterSets []resourceapi.CounterSet
	for _, card := range cardNames {
		counterSets = append(counterSets, resourceapi.CounterSet{Name: card, Counters: units(p.sizes[card])})
	}
	return counterSets
}

// cut lays the pool out as a driver would for this server.
func (p *pool) cut(inline bool) resourceslice.Pool {
	cut := resourceslice.Pool{AllNodes: true, Generation: p.generation, Slices: make([]resourceslice.Slice, p.slices)}
	for _, d := range p.present() {
		slice := &cut.Slices[d.position%p.slices]
		if inline && len(d.units) > 0 {
			slice = &cut.Slices[0]
		}
		slice.Devices = append(slice.Devices, d.api())
	}
	if sets := p.counterSets(); inline {
		cut.Slices[0].SharedCounters = sets
	} else if sets != nil {
		cut.Slices = slices.Insert(cut.Slices, 0, resourceslice.Slice{SharedCounters: sets})
	}
	return cut
}

func (p *pool) flat() resourceslice.Inventory {
	inventory := resourceslice.Inventory{AllNodes: true, SkipInvalid: p.skipInvalid, Generation: p.generation, Reserve: p.reserve, SharedCounters: p.counterSets()}
	for _, d := range p.present() {
		inventory.Devices = append(inventory.Devices, d.api())
	}
	return inventory
}

// verdict is what an administrator's rule does to a device.
type verdict string

const (
	withhold verdict = "withholds"
	fail     verdict = "fails on"
	taint    verdict = "taints"
)

// driver is the state that a driver and its administrator hand to the library.
type driver struct {
	pools map[string]*pool
	// tainted holds the devices for which SetDeviceTaint was called.
	tainted sets.Set[id]
	rules   map[id]verdict
	// inline is the layout of Kubernetes 1.34: counter sets beside their devices.
	inline bool
}

var poolNames = []string{"a", "b"}

func newDriver(r *rand.Rand, c cluster) *driver {
	d := &driver{pools: map[string]*pool{}, tainted: sets.New[id](), rules: map[id]verdict{}, inline: c.CountersPerSlice()}
	for _, name := range poolNames {
		p := &pool{slices: 1 + r.IntN(3), skipInvalid: oneIn(r, 2), reserve: 100 * r.IntN(2), sizes: fullSizes()}
		if name == "a" || oneIn(r, 3) {
			p.devices = cards(name, oneIn(r, 2))
			if oneIn(r, 2) {
				slices.Reverse(p.devices) // Without counters, the driver's order decides what is offered.
			}
			if c.Knows(groupsGate) && oneIn(r, 4) {
				p.devices[0].group, p.devices[1].group, p.devices[2].group = "x", "x", "y"
			}
		}
		// Both pools have a link-0, which are different hardware.
		p.devices = append(p.devices, device{name: "link-0", hardware: name + "link"})
		for i := range 3 {
			nic := fmt.Sprintf("nic-%s%d", name, i)
			p.devices = append(p.devices, device{name: nic, hardware: nic})
		}
		for i := range p.devices {
			// Without counters, only their order tells a new instance which partitions were on offer.
			if c.Enabled(countersGate) || len(p.devices[i].units) == 0 {
				p.devices[i].position = r.IntN(6)
			}
		}
		d.pools[name] = p
	}
	return d
}

func (d *driver) hasInventories() bool { return d.pools["a"].inventory || d.pools["b"].inventory }

// offerable returns the devices that may be on offer now.
func (d *driver) offerable() sets.Set[id] {
	ids := sets.New[id]()
	for name, p := range d.pools {
		for _, device := range p.present() {
			if id := (id{name, device.name}); device.healthy() && !d.tainted.Has(id) && d.rules[id] == "" {
				ids.Insert(id)
			}
		}
	}
	return ids
}

// resources returns the pools as the driver cuts them itself.
func (d *driver) resources() resourceslice.DriverResources {
	resources := resourceslice.DriverResources{Pools: map[string]resourceslice.Pool{}}
	for name, p := range d.pools {
		if !p.removed {
			resources.Pools[name] = p.cut(d.inline)
		}
	}
	return resources
}
