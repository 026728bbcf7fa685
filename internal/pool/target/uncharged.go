package target

import (
	"slices"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/slicekeeper/slicekeeper/internal/pool/body"
)

// withholdUncharged withholds partitions that a write has put on offer without
// their counters, before anyone knew that the server would drop those. What is
// published does not show that they overlap; only the input does. That holds after
// a restart too, and when whatever dropped the counters has stopped.
func withholdUncharged(r Request, published []body.Body, why causes) {
	plain, chargedSets := sets.New[string](), sets.New[string]()
	var charged []body.Device
	for device := range body.AllDevices(published) {
		if device.IsPartition() {
			charged = append(charged, device)
			chargedSets.Insert(device.CounterSets()...)
		} else if !IsWithheld(device) {
			plain.Insert(device.Name)
		}
	}
	var uncharged []body.Device
	for _, device := range slices.Concat(r.Devices...) {
		if device.IsPartition() && plain.Has(device.Name) {
			uncharged = append(uncharged, device)
			plain.Delete(device.Name) // Invalid input may have it twice.
		}
	}
	if len(uncharged) == 0 {
		return
	}

	stripped := sets.New(r.Stripped.withholdUnsafe([][]body.Device{uncharged}, why)...)
	for _, device := range uncharged {
		if stripped.Has(device.Name) {
			why.exposed.add(device.CounterSets(), device.Name)
		}
	}

	var counterSets []resourceapi.CounterSet
	for _, b := range r.Input.Content() {
		counterSets = append(counterSets, b.Header().SharedCounters...)
	}
	whole, defined := newBudget(counterSets), body.IndexCounters(counterSets)
	if !whole.sound() {
		return
	}
	uncharged = slices.DeleteFunc(uncharged, func(d body.Device) bool { return !defined.Resolve(d) || !needs(d, whole).sound() })
	// The scheduler may hand out any of the charged ones, so no choice is safe beside those.
	mixed := overbooked(slices.Concat(charged, uncharged), whole).Intersection(chargedSets)
	chosen, _ := choice{offered: body.Names(published)}.pick(uncharged, counterSets)
	for _, device := range uncharged {
		if mixed.HasAny(device.CounterSets()...) {
			why.exposed.add(device.CounterSets(), device.Name)
		} else if chosen.Has(device.Name) {
			continue
		}
		why.add(device.Name, cause{reason: "it is stored without its counters, and overlaps other partitions", mustGo: true})
	}
}
