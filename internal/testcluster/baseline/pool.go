package baseline

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/slicekeeper/slicekeeper/internal/pool/fault"
)

// Pool is the newest generation of a pool, which is all that a scheduler looks at.
type Pool struct {
	Driver, Name string
	// Slices is in name order, and not empty.
	Slices []*resourceapi.ResourceSlice
}

// Pools returns, in order, the pools that belong to a node or to none.
func Pools(all []resourceapi.ResourceSlice, node string) []Pool {
	var relevant []*resourceapi.ResourceSlice
	for i := range all {
		if home := nodeOf(&all[i]); home == "" || home == node {
			relevant = append(relevant, &all[i])
		}
	}
	slices.SortFunc(relevant, func(a, b *resourceapi.ResourceSlice) int {
		return cmp.Or(cmp.Compare(a.Spec.Driver, b.Spec.Driver), cmp.Compare(a.Spec.Pool.Name, b.Spec.Pool.Name),
			cmp.Compare(b.Spec.Pool.Generation, a.Spec.Pool.Generation), cmp.Compare(a.Name, b.Name))
	})

	var pools []Pool
	for _, slice := range relevant {
		next := Pool{Driver: slice.Spec.Driver, Name: slice.Spec.Pool.Name}
		if len(pools) == 0 || !pools[len(pools)-1].is(next) {
			pools = append(pools, next)
		}
		pool := &pools[len(pools)-1]
		if len(pool.Slices) == 0 || pool.Slices[0].Spec.Pool.Generation == slice.Spec.Pool.Generation {
			pool.Slices = append(pool.Slices, slice)
		}
	}
	return pools
}

// nodeOf returns the node that a slice is local to, or that exports it.
func nodeOf(slice *resourceapi.ResourceSlice) string {
	exporter := ""
	if owner := metav1.GetControllerOf(slice); owner != nil && owner.APIVersion == "v1" && owner.Kind == "Node" {
		exporter = owner.Name
	}
	return cmp.Or(ptr.Deref(slice.Spec.NodeName, ""), exporter)
}

func (p Pool) is(other Pool) bool { return p.Driver == other.Driver && p.Name == other.Name }

// Complete reports whether the pool has as many slices as it says.
func (p Pool) Complete() bool {
	return p.Slices[0].Spec.Pool.ResourceSliceCount == int64(len(p.Slices))
}

func (p Pool) devices() []resourceapi.Device {
	var devices []resourceapi.Device
	for _, slice := range p.Slices {
		devices = append(devices, slice.Spec.Devices...)
	}
	return devices
}

func (p Pool) describe(device resourceapi.Device) string {
	return fmt.Sprintf("device %q of pool %q", device.Name, p.Name)
}

// Select returns the saved pools that the published ones succeed: those of the same
// drivers, on savedNode or on none. They are changed to read as if they were from node.
// SavedNode may be empty if the slices have node, or only one.
func Select(saved []resourceapi.ResourceSlice, savedNode string, published []Pool, node string) ([]Pool, error) {
	drivers, nodes := sets.New[string](), sets.New[string]()
	for _, pool := range published {
		drivers.Insert(pool.Driver)
	}
	var own []resourceapi.ResourceSlice
	for _, slice := range saved {
		if drivers.Has(slice.Spec.Driver) {
			own = append(own, *slice.DeepCopy())
			nodes.Insert(nodeOf(&slice))
		}
	}
	if len(own) == 0 {
		return nil, fmt.Errorf("it has slices of %s, and none of %s: a driver that is renamed loses all its claims and classes",
			saved[0].Spec.Driver, fault.List(sets.List(drivers)))
	}
	savedNode, err := chooseNode(nodes.Delete(""), savedNode, node)
	if err != nil {
		return nil, err
	}

	pools := Pools(own, savedNode)
	for i := range pools {
		pool := &pools[i]
		if !pool.Complete() {
			return nil, fmt.Errorf("it has %d slices of pool %q, which should have %d: save it again", len(pool.Slices), pool.Name, pool.Slices[0].Spec.Pool.ResourceSliceCount)
		}
		pool.Name = nameOnNode(*pool, savedNode, node, published)
		for _, slice := range pool.Slices {
			slice.Spec.Pool.Name = pool.Name
			renameNode(slice, savedNode, node)
		}
	}
	return pools, nil
}

// nameOnNode returns the name that a saved pool would have on another node. The old
// node's name can also occur in it by chance, so a reading that is published goes first.
func nameOnNode(pool Pool, from, to string, published []Pool) string {
	readings := []string{pool.Name}
	for i := range len(pool.Name) {
		if rest, found := strings.CutPrefix(pool.Name[i:], from); found {
			readings = append(readings, pool.Name[:i]+to+rest)
		}
	}
	for _, name := range readings {
		if slices.ContainsFunc(published, Pool{Driver: pool.Driver, Name: name}.is) {
			return name
		}
	}
	return readings[len(readings)-1]
}

func chooseNode(saved sets.Set[string], wanted, node string) (string, error) {
	switch {
	case saved.Has(wanted):
		return wanted, nil
	case wanted != "":
		return "", fmt.Errorf("it has no slices of node %q, but of: %s", wanted, cmp.Or(fault.List(sets.List(saved)), "none"))
	case saved.Has(node) || saved.Len() == 0:
		return node, nil
	case saved.Len() == 1:
		return sets.List(saved)[0], nil
	default:
		return "", fmt.Errorf("it has several nodes, so set BaselineNode to one of: %s", fault.List(sets.List(saved)))
	}
}

func renameNode(slice *resourceapi.ResourceSlice, from, to string) {
	if ptr.Deref(slice.Spec.NodeName, "") == from {
		slice.Spec.NodeName = &to
	}
	for i, owner := range slice.OwnerReferences {
		if owner.Kind == "Node" && owner.Name == from {
			slice.OwnerReferences[i].Name = to
		}
	}
}
