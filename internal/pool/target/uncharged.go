package target

import (
	"slices"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/slicekeeper/slicekeeper/internal/pool/body"
	"github.com/slicekeeper/slicekeeper/internal/pool/feature"
)

// withholdUncharged withholds partitions that a write has put on offer without
// their counters, before anyone knew that the server would drop those. What is
// published does not show that they overlap; only the input does.
func withholdUncharged(r Request, published []body.Body, why causes) {
	countersOff := r.Dropped.Has(feature.PartitionableDevices)
	if !countersOff && len(r.Stripped) == 0 {
		return
	}
	plain := sets.New[string]()
	for device := range body.AllDevices(published) {
		if !device.IsPartition() && !IsWithheld(device) {
			plain.Insert(device.Name)
		}
	}
	uncharged := slices.DeleteFunc(slices.Concat(r.Devices...), func(d body.Device) bool { return !d.IsPartition() || !plain.Has(d.Name) })

	stripped := sets.New(r.Stripped.withholdUnsafe([][]body.Device{uncharged}, why)...)
	for _, device := range uncharged {
		if stripped.Has(device.Name) {
			why.exposed.add(device.CounterSets(), device.Name)
		}
	}

	// The amounts of invalid input cannot be trusted.
	if countersOff && len(uncharged) > 0 && len(r.Input.Problems) == 0 {
		choose := func([]body.Device, []resourceapi.CounterSet) choice { return choice{offered: plain} }
		withholdUnsafe([][]body.Device{uncharged}, r.Input.Content(), feature.PartitionableDevices, choose, why)
	}
}
