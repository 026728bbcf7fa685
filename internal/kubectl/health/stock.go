package health

import (
	"cmp"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/slicekeeper/slicekeeper/internal/kubectl/census"
)

// nodeKey is a driver on a node. The driver's name is in lower case, as in its condition.
type nodeKey struct{ driver, node string }

func keyOf(driver, node string) nodeKey { return nodeKey{driver: strings.ToLower(driver), node: node} }

func (k nodeKey) compare(other nodeKey) int {
	return cmp.Or(cmp.Compare(k.node, other.node), cmp.Compare(k.driver, other.driver))
}

// maxSample bounds the devices that are kept for a message.
const maxSample = 3

// tally counts some devices.
type tally struct {
	// tainted leaves out those that are cordoned.
	offered, cordoned, tainted int
	// sample has the first few that are tainted.
	sample []census.Device
	// broken is set if a pool among them is not usable, so that the numbers say little.
	broken bool
	// named is set if a pool among them was asked for.
	named bool
}

func (t tally) plus(other tally) tally {
	t.offered += other.offered
	t.cordoned += other.cordoned
	t.tainted += other.tainted
	t.sample = append(t.sample, other.sample[:min(len(other.sample), maxSample-len(t.sample))]...)
	t.broken = t.broken || other.broken
	t.named = t.named || other.named
	return t
}

// allCordoned reports whether there are devices, and all are out of service on purpose.
func (t tally) allCordoned() bool { return t.cordoned > 0 && t.offered+t.tainted == 0 && !t.broken }

// sound reports whether some are on offer, or none is meant to be.
func (t tally) sound() bool { return t.offered > 0 && !t.broken || t.allCordoned() }

// tallies counts a pool's devices by their reach. A slice without devices gets an entry too.
func tallies(pool *census.Pool) map[*census.Reach]tally {
	byReach := map[*census.Reach]tally{}
	add := func(reach *census.Reach, t tally) {
		t.broken = len(pool.Faults) > 0
		byReach[reach] = byReach[reach].plus(t)
	}
	for _, reach := range pool.Reaches {
		add(reach, tally{})
	}
	if len(pool.Reaches) == 1 {
		add(pool.Reaches[0], tally{cordoned: len(pool.CordonedUnpublished())})
	}
	for _, d := range pool.Devices {
		switch {
		case d.Cordoned():
			add(d.Reach, tally{cordoned: 1})
		case len(d.Taints) > 0:
			add(d.Reach, tally{tainted: 1, sample: []census.Device{{Name: d.Name, Taints: d.Taints}}})
		default:
			add(d.Reach, tally{offered: 1})
		}
	}
	return byReach
}

// stock is what each driver has on each node.
type stock struct {
	own map[nodeKey]tally
	// shared has, by driver, what is local to no node.
	shared map[string]map[*census.Reach]tally
	// local has the drivers with devices or slices that are local to a node.
	local sets.Set[string]
}

func newStock() *stock {
	return &stock{own: map[nodeKey]tally{}, shared: map[string]map[*census.Reach]tally{}, local: sets.New[string]()}
}

func (s *stock) add(pool *census.Pool, named bool) {
	for reach, t := range tallies(pool) {
		t.named = named
		key := keyOf(pool.ID.Driver, reach.Node)
		if key.node != "" {
			s.local.Insert(key.driver)
			s.own[key] = s.own[key].plus(t)
			continue
		}
		if s.shared[key.driver] == nil {
			s.shared[key.driver] = map[*census.Reach]tally{}
		}
		s.shared[key.driver][reach] = s.shared[key.driver][reach].plus(t)
	}
}

// share gives each node the shared devices that it can use, but only of a driver that has
// no others. A rack's pool must not hide that a node has lost its own.
func (s *stock) share(nodes *census.Nodes) {
	for driver, byReach := range s.shared {
		if s.local.Has(driver) {
			continue
		}
		for reach, t := range byReach {
			for _, node := range nodes.Reached(reach) {
				key := keyOf(driver, node)
				s.own[key] = s.own[key].plus(t)
			}
		}
	}
}
