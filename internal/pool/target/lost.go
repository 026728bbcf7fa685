package target

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/slicekeeper/slicekeeper/internal/pool/body"
	"github.com/slicekeeper/slicekeeper/internal/pool/feature"
)

// A counter set is lost if partitions of it that overlap were published with
// their counters, and the server has since stopped storing counters. Any of those
// partitions may be in use, so none is safe to offer.

// LostAnnotation names a pool's lost counter sets. Their partitions are not
// published, so nothing else tells of them after a restart.
const LostAnnotation = "slicekeeper/counters-lost"

const (
	// anyUnserved stands for each counter set that has no partition on offer.
	// Earlier releases write nothing else.
	anyUnserved = "true"
	// maxLostBytes is an eighth of what all annotations of a slice may take.
	maxLostBytes = 32 << 10
)

// ParseLost reads a value of [LostAnnotation].
func ParseLost(value string) sets.Set[string] {
	return sets.New(strings.FieldsFunc(value, func(r rune) bool { return r == ',' || unicode.IsSpace(r) })...)
}

// FormatLost returns the value of [LostAnnotation], which is empty if nothing is lost.
func FormatLost(lost sets.Set[string]) string {
	if value := strings.Join(sets.List(lost), ","); len(value) <= maxLostBytes {
		return value
	}
	return anyUnserved
}

// stillLost returns the counter sets that a valid input has to do without. A
// loss lapses once all partitions of the set fit together.
func (c choice) stillLost(devices []body.Device, counterSets []resourceapi.CounterSet) sets.Set[string] {
	if len(c.lost) == 0 {
		return nil
	}
	served := sets.New[string]()
	var trusted []body.Device
	doubtful := sets.New[string]()
	for _, device := range devices {
		if c.offered.Has(device.Name) {
			served.Insert(device.CounterSets()...)
		}
		if _, invalid := c.invalid[device.Name]; invalid {
			doubtful.Insert(device.CounterSets()...)
		} else {
			trusted = append(trusted, device)
		}
	}
	lost := sets.New[string]()
	for set := range overbooked(trusted, newBudget(counterSets)).Union(doubtful) {
		if c.lost.Has(set) || c.lost.Has(anyUnserved) && !served.Has(set) {
			lost.Insert(set)
		}
	}
	return lost
}

// overlapping returns the counter sets whose partitions overlap in published
// content, where a slice may stand more than once and the newest comes first.
// Submitted has the sizes of counter sets whose own slice is gone.
func overlapping(published []body.Body, submitted []resourceapi.CounterSet) sets.Set[string] {
	var partitions []body.Device
	seen := sets.New[string]()
	for device := range body.AllDevices(published) {
		if device.IsPartition() && !seen.Has(device.Name) {
			seen.Insert(device.Name)
			partitions = append(partitions, device)
		}
	}
	sizes := newBudget(submitted)
	for _, b := range slices.Backward(published) {
		if len(b.CounterSets()) > 0 {
			maps.Copy(sizes, newBudget(b.Header().SharedCounters))
		}
	}
	return overbooked(partitions, sizes)
}

func withholdLost(devices []body.Device, lost sets.Set[string], why causes) {
	reason := fmt.Sprintf("it overlaps partitions that may have been in use since the feature gate %s was turned off; see the annotation %s",
		feature.PartitionableDevices.Name(), LostAnnotation)
	for _, device := range devices {
		if lost.HasAny(device.CounterSets()...) {
			why.add(device.Name, cause{reason: reason})
		}
	}
}
