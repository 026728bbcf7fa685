// Package kept puts the devices that claims have back into an input that lacks
// them. A scan misses a device that has moved into a pod, and the scheduler
// charges counters only for published devices. It has no client, clock or state.
package kept

import (
	"maps"
	"slices"

	resourceapi "k8s.io/api/resource/v1"

	"github.com/slicekeeper/slicekeeper/internal/pool/body"
	"github.com/slicekeeper/slicekeeper/internal/pool/layout"
)

// Copy is a device as it was last seen, with all that it takes to put it back. It is immutable.
type Copy struct {
	Device body.Device
	// Header has the fields of its slice, and the counter sets that it consumes from.
	Header body.Spec
	Place  layout.Place
	// Inventory and Inline say how its pool was submitted. Only an earlier release needs them.
	Inventory, Inline bool
}

// Equal reports whether both are the same in all.
func (c *Copy) Equal(other *Copy) bool {
	if c == nil || other == nil || c == other {
		return c == other
	}
	return c.Device.Key() == other.Device.Key() && c.Place == other.Place && body.Equal(c.Header, other.Header) &&
		c.Inventory == other.Inventory && c.Inline == other.Inline
}

// Copies holds the devices of one pool that claims have, by name. One that has
// not been seen is nil. It is immutable.
type Copies map[string]*Copy

// Equal reports whether both are the same in all.
func (c Copies) Equal(other Copies) bool { return maps.EqualFunc(c, other, (*Copy).Equal) }

// Completed takes the copies that are lacking from stored slices.
func (c Copies) Completed(stored []body.Body) Copies {
	completed := maps.Clone(c)
	for i, b := range stored {
		for j, device := range b.Devices() {
			if known, claimed := completed[device.Name]; claimed && known == nil {
				completed[device.Name] = take(stored, i, j)
				// They need not be the driver's, and nothing would lift them.
				completed[device.Name].Device = device.WithTaints(nil)
			}
		}
	}
	return completed
}

func take(bodies []body.Body, slice, index int) *Copy {
	device := bodies[slice].Devices()[index]
	c := &Copy{Device: device, Header: bodies[slice].Header(), Place: layout.PlaceOf(bodies, slice, index)}
	c.Header.SharedCounters = consumedSets(device, bodies)
	c.Inline = device.IsPartition() && len(bodies[slice].CounterSets()) > 0
	return c
}

// consumedSets returns those of a device's counter sets that some bodies define.
func consumedSets(device body.Device, bodies []body.Body) (sets []resourceapi.CounterSet) {
	for _, name := range device.CounterSets() {
		for _, b := range bodies {
			if i := slices.Index(b.CounterSets(), name); i >= 0 {
				sets = append(sets, b.Header().SharedCounters[i])
				break
			}
		}
	}
	return sets
}
