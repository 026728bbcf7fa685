package body

import (
	"slices"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	upstream "k8s.io/dynamic-resource-allocation/resourceslice"

	"github.com/slicekeeper/slicekeeper/internal/pool/feature"
)

// Merge returns a pool with the devices and counter sets of all its slices in
// one. It fails if slices with devices differ in another field.
func Merge(pool upstream.Pool) (upstream.Pool, *field.Error) {
	if len(pool.Slices) == 0 {
		return pool, nil
	}
	// A slice without partitions cannot have all the fields that one with them has.
	partitioned := func(s upstream.Slice) bool {
		return slices.ContainsFunc(s.Devices, func(d resourceapi.Device) bool { return len(d.ConsumesCounters) > 0 })
	}
	model := slices.IndexFunc(pool.Slices, partitioned)
	if model < 0 {
		model = max(0, slices.IndexFunc(pool.Slices, func(s upstream.Slice) bool { return len(s.Devices) > 0 }))
	}

	specs, _ := FromPool(pool) // The merged pool has the same fields, and they are checked there.
	all := pool.Slices[model]
	all.Devices, all.SharedCounters = nil, nil
	for i, slice := range pool.Slices {
		own, common := specs[i], specs[model]
		own.Devices, own.SharedCounters, common.Devices, common.SharedCounters = nil, nil, nil, nil
		if !partitioned(slice) {
			feature.DropFromSpec(&own, feature.PartitionTypes)
			feature.DropFromSpec(&common, feature.PartitionTypes)
		}
		if len(slice.Devices) > 0 && !Equal(own, common) {
			return pool, field.Invalid(field.NewPath("slices").Index(i), field.OmitValueType{}, "differs from another slice in more than its devices and counter sets, so the pool cannot be one inventory")
		}
		all.Devices, all.SharedCounters = append(all.Devices, slice.Devices...), append(all.SharedCounters, slice.SharedCounters...)
	}
	pool.Slices = []upstream.Slice{all}
	return pool, nil
}
