// Package judge checks sets of ResourceSlices, with the scheduler's own
// allocator where it can. It shares no code with the library.
package judge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/slicekeeper/slicekeeper/internal/testcluster/release"
	"github.com/slicekeeper/slicekeeper/internal/testcluster/scheduler"
)

// Pool is all slices of one pool.
type Pool []*resourceapi.ResourceSlice

// Newest returns the slices of the highest generation, in name order.
func (p Pool) Newest() Pool {
	newest := slices.DeleteFunc(slices.Clone(p), func(s *resourceapi.ResourceSlice) bool { return s.Spec.Pool.Generation < p.Generation() })
	slices.SortFunc(newest, func(a, b *resourceapi.ResourceSlice) int { return cmp.Compare(a.Name, b.Name) })
	return newest
}

// Generation returns the highest generation, or -1.
func (p Pool) Generation() int64 {
	generation := int64(-1)
	for _, slice := range p {
		generation = max(generation, slice.Spec.Pool.Generation)
	}
	return generation
}

// Complete reports whether the newest generation has all its slices.
func (p Pool) Complete() bool {
	newest := p.Newest()
	return len(newest) > 0 && newest[0].Spec.Pool.ResourceSliceCount == int64(len(newest))
}

// Devices returns those of the newest generation, in allocation order.
func (p Pool) Devices() []resourceapi.Device {
	var devices []resourceapi.Device
	for _, slice := range p.Newest() {
		devices = append(devices, slice.Spec.Devices...)
	}
	return devices
}

// Counts checks that each generation has one slice count and no more slices than that.
func (p Pool) Counts() error {
	counts, found := map[int64]int64{}, map[int64]int64{}
	for _, slice := range p {
		generation, count := slice.Spec.Pool.Generation, slice.Spec.Pool.ResourceSliceCount
		if other, ok := counts[generation]; ok && other != count {
			return fmt.Errorf("generation %d has the counts %d and %d", generation, other, count)
		}
		counts[generation] = count
		if found[generation]++; found[generation] > count {
			return fmt.Errorf("generation %d has more than its %d slices", generation, count)
		}
	}
	return nil
}

// Consistent checks what must hold after every write: the counts, no duplicate
// within a generation, and that the scheduler accepts a complete pool.
func (p Pool) Consistent() error {
	if err := p.Counts(); err != nil {
		return err
	}
	seen := sets.New[string]()
	for _, slice := range p {
		var names []string
		for _, device := range slice.Spec.Devices {
			names = append(names, "device "+device.Name)
		}
		for _, set := range slice.Spec.SharedCounters {
			names = append(names, "counter set "+set.Name)
		}
		for _, name := range names {
			key := fmt.Sprintf("generation %d has %s", slice.Spec.Pool.Generation, name)
			if seen.Has(key) {
				return errors.New(key + " twice")
			}
			seen.Insert(key)
		}
	}
	if p.Complete() {
		return p.Usable()
	}
	return nil
}

// Usable returns nil if the pool exists and would not fail a claim for all devices.
func (p Pool) Usable() error {
	if len(p) == 0 {
		return errors.New("the pool has no slices")
	}
	return p.scheduler().Usable(context.Background())
}

// CanAllocate reports whether the devices can be allocated together.
func (p Pool) CanAllocate(names ...string) (bool, error) {
	var devices []scheduler.Device
	for _, name := range names {
		devices = append(devices, scheduler.Device{Driver: p[0].Spec.Driver, Pool: p[0].Spec.Pool.Name, Name: name})
	}
	_, allocation, err := p.scheduler().AllocateDevices(context.Background(), devices...)
	return allocation != nil, err
}

// judged is the release whose scheduler judges, whatever server stored the slices.
var judged = func() release.Release {
	r, err := release.New("1.37", map[string]bool{"DRAListTypeAttributes": true})
	utilruntime.Must(err)
	return r
}()

func (p Pool) scheduler() scheduler.Scheduler {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: ptr.Deref(p[0].Spec.NodeName, "node")}}
	return scheduler.Scheduler{Release: judged, Node: node, Slices: splitCounters(p)}
}

// splitCounters translates the layout of Kubernetes 1.33 and 1.34, which this
// allocator cannot read, by cutting every slice in two.
func splitCounters(p Pool) Pool {
	if !slices.ContainsFunc(p, func(s *resourceapi.ResourceSlice) bool {
		return len(s.Spec.Devices) > 0 && len(s.Spec.SharedCounters) > 0
	}) {
		return p
	}
	var halves Pool
	for _, slice := range p {
		halves = append(halves, scheduler.SplitCounters(slice)...)
	}
	return halves
}

// AnyClass finds a DeviceClass without selectors under every name.
type AnyClass = scheduler.AnyClass
