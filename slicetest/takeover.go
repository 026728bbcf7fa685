package slicetest

import (
	"fmt"
	"maps"
	"slices"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/slicekeeper/slicekeeper/internal/testcluster/baseline"
	"github.com/slicekeeper/slicekeeper/internal/testcluster/memserver"
	"github.com/slicekeeper/slicekeeper/internal/testcluster/release"
)

// ownerUID replaces those of the saved and the published slices. In a real upgrade they are the same.
const ownerUID types.UID = "owner"

// Takeover is what it costs to get from the last release's slices to the published ones.
//
// It is played by this library's controller if that has published the pool, and else
// by upstream's. An inventory keeps devices in their slices only if the driver uses
// [Cluster.Client]. Otherwise it is played as it is cut now, which can cost more.
type Takeover struct {
	// Writes counts the slices that are created, updated or deleted.
	Writes int
	// UnusablePools names those that are missing, incomplete or invalid at some point.
	// A scheduler passes them over, except that 1.34 uses what there is of an incomplete one.
	UnusablePools []string
}

func (t Takeover) summary() string {
	if len(t.UnusablePools) > 0 {
		return fmt.Sprintf("writes: %d; unusable meanwhile: %s", t.Writes, quoted(t.UnusablePools))
	}
	return fmt.Sprintf("writes: %d; every pool stays usable", t.Writes)
}

func (n *Node) playTakeover(saved, published []baseline.Pool) Takeover {
	t := n.cluster.t
	t.Helper()
	stage := New(t, Options{Version: fmt.Sprint("1.", release.Oldest), NodeName: n.name})
	stage.restart(n.snapshot().Release)
	meter := stage.plant(saved)
	stage.server.Observe(meter.observe)

	for _, successor := range successorsOf(published, &n.cluster.publishers) {
		if err := successor.takeOver(stage); err != nil {
			stage.must(fmt.Errorf("play the takeover of driver %s: %w%s", successor.driver, err, stage.objections()))
		}
	}
	// The server's lock orders this after the last write.
	stage.server.Observe(nil)

	takeover := Takeover{Writes: meter.writes}
	for _, pool := range published {
		if meter.unusable.Has(poolID{pool.Driver, pool.Name}) {
			takeover.UnusablePools = append(takeover.UnusablePools, pool.Name)
		}
	}
	return takeover
}

// plant stores slices without admission, as an older server may have done, and returns a meter that knows them.
func (c *Cluster) plant(pools []baseline.Pool) *meter {
	c.t.Helper()
	c.server.SetRules(memserver.NoRules{})
	defer c.restart(c.entrance.currentRelease())

	m := &meter{pools: map[poolID]map[string]*resourceapi.ResourceSlice{}, unusable: sets.New[poolID]()}
	for _, pool := range pools {
		stored := map[string]*resourceapi.ResourceSlice{}
		for _, slice := range pool.Slices {
			slice.UID, slice.ResourceVersion = "", ""
			for i := range slice.OwnerReferences {
				slice.OwnerReferences[i].UID = ownerUID
			}
			_, err := c.server.Apply(memserver.Request{Verb: "create", Slice: slice})
			c.must(err)
			stored[slice.Name] = slice
		}
		m.pools[poolID{pool.Driver, pool.Name}] = stored
	}
	return m
}

type poolID struct{ driver, name string }

// meter counts writes, and looks at the pools that were there at the start after each.
type meter struct {
	writes   int
	pools    map[poolID]map[string]*resourceapi.ResourceSlice
	unusable sets.Set[poolID]
}

func (m *meter) observe(event watch.EventType, slice *resourceapi.ResourceSlice) {
	m.writes++
	id := poolID{slice.Spec.Driver, slice.Spec.Pool.Name}
	stored, existed := m.pools[id]
	if !existed {
		return
	}
	if event == watch.Deleted {
		delete(stored, slice.Name)
	} else {
		stored[slice.Name] = slice
	}
	if len(stored) == 0 || fault(slices.Collect(maps.Values(stored))) != "" {
		m.unusable.Insert(id)
	}
}
