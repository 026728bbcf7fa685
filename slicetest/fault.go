package slicetest

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/utils/ptr"

	"github.com/slicekeeper/slicekeeper/internal/pool/body"
	"github.com/slicekeeper/slicekeeper/internal/testcluster/scheduler"
)

// fault says why the allocator turned a pool down, which it keeps to itself. No
// server checks these things, as they span slices. It is empty if none is found.
func fault(pool []*resourceapi.ResourceSlice) string {
	newest, stored, devices, sets := newestOf(pool)
	if stored != newest.ResourceSliceCount {
		return fmt.Sprintf("is incomplete: generation %d has %d of %d slices", newest.Generation, stored, newest.ResourceSliceCount)
	}

	counters := map[string]map[string]resourceapi.Counter{}
	for _, set := range sets {
		if _, repeated := counters[set.Name]; repeated {
			return fmt.Sprintf("is invalid: it has counter set %q twice", set.Name)
		}
		counters[set.Name] = set.Counters
	}
	seen := map[string]bool{}
	for _, device := range devices {
		if seen[device.Name] {
			return fmt.Sprintf("is invalid: it has device %q twice", device.Name)
		}
		seen[device.Name] = true
		for i, consumption := range device.ConsumesCounters {
			for _, name := range slices.Sorted(maps.Keys(consumption.Counters)) {
				if _, found := counters[consumption.CounterSet][name]; !found {
					return fmt.Sprintf("is invalid: device %q: consumesCounters[%d]: no slice has counter %q in set %q", device.Name, i, name, consumption.CounterSet)
				}
			}
		}
	}
	return ""
}

// hindrance says why a device of a usable pool cannot be allocated even alone. It is empty if none is found.
func hindrance(ctx context.Context, pool scheduler.Scheduler, id scheduler.Device) string {
	if _, allocation, err := pool.AllocateDevices(ctx, id); allocation != nil || err != nil {
		return ""
	}
	newest, _, devices, _ := newestOf(pool.Slices)
	i := slices.IndexFunc(devices, func(d resourceapi.Device) bool { return d.Name == id.Name })
	if i < 0 {
		return fmt.Sprintf("is not in the newest generation, %d", newest.Generation)
	}
	for _, taint := range devices[i].Taints {
		if body.Blocks(taint) && pool.Release.Enabled("DRADeviceTaints") {
			return fmt.Sprintf("has the taint %s:%s", taint.Key, taint.Effect)
		}
	}
	if slices.ContainsFunc(pool.InUse, func(r resourceapi.DeviceRequestAllocationResult) bool {
		return id == scheduler.Device{Driver: r.Driver, Pool: r.Pool, Name: r.Device} && !ptr.Deref(r.AdminAccess, false)
	}) {
		return "is in use"
	}
	var sets []string
	for _, consumption := range devices[i].ConsumesCounters {
		sets = append(sets, consumption.CounterSet)
	}
	if len(sets) > 0 && pool.Release.Enabled("DRAPartitionableDevices") {
		return fmt.Sprintf("consumes from the counter sets %q, and the pool has too little left", sets)
	}
	return ""
}

// newestOf returns a pool's newest generation, with how many of its slices are stored and what they hold.
func newestOf(pool []*resourceapi.ResourceSlice) (newest resourceapi.ResourcePool, stored int64, devices []resourceapi.Device, sets []resourceapi.CounterSet) {
	newest = slices.MaxFunc(pool, func(a, b *resourceapi.ResourceSlice) int {
		return cmp.Compare(a.Spec.Pool.Generation, b.Spec.Pool.Generation)
	}).Spec.Pool
	for _, slice := range pool {
		if slice.Spec.Pool.Generation == newest.Generation {
			stored, devices, sets = stored+1, append(devices, slice.Spec.Devices...), append(sets, slice.Spec.SharedCounters...)
		}
	}
	return newest, stored, devices, sets
}
