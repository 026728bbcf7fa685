package controller

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/slicekeeper/slicekeeper/internal/pool/fault"
)

// DeviceID names a device.
type DeviceID struct{ Pool, Device string }

// departures is the last few published devices that the driver's input has lost
// and not regained, the latest first. It is immutable.
type departures []DeviceID

// after takes in a change of one pool. Published has the names in its slices.
func (d departures) after(pool string, left, arrived []string, published func() sets.Set[string]) departures {
	if len(left) == 0 && (len(d) == 0 || len(arrived) == 0) {
		return d
	}
	var next departures
	for _, name := range slices.Sorted(slices.Values(left)) {
		if len(next) < fault.MaxListed && published().Has(name) {
			next = append(next, DeviceID{pool, name})
		}
	}
	for _, id := range d {
		returned := id.Pool == pool && slices.Contains(arrived, id.Device)
		if len(next) < fault.MaxListed && !returned && !slices.Contains(next, id) {
			next = append(next, id)
		}
	}
	return next
}
