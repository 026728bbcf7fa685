package layout

import (
	"slices"

	resourceapi "k8s.io/api/resource/v1"

	"github.com/slicekeeper/slicekeeper/internal/pool/body"
	"github.com/slicekeeper/slicekeeper/internal/pool/feature"
)

// Place is where a device was in a driver's input. One that returns there moves no other.
type Place struct {
	Slice, Index int
	// After and Before name its neighbours, if it had any.
	After, Before string
}

// PlaceOf returns the place of the device at some position.
func PlaceOf(bodies []body.Body, slice, index int) Place {
	place, devices := Place{Slice: slice, Index: index}, bodies[slice].Devices()
	if index > 0 {
		place.After = devices[index-1].Name
	}
	if index+1 < len(devices) {
		place.Before = devices[index+1].Name
	}
	return place
}

// seats lists where a device could go: beside an old neighbour, at its old
// position, or at the end of any slice.
func (p Place) seats(bodies []body.Body) []seat {
	var beside, anywhere []seat
	for i, b := range bodies {
		for j, device := range b.Devices() {
			switch device.Name {
			case p.After:
				beside = slices.Insert(beside, 0, seat{i, j + 1})
			case p.Before:
				beside = append(beside, seat{i, j})
			}
		}
		anywhere = append(anywhere, seat{i, len(b.Devices())})
	}
	if p.Slice < len(bodies) {
		beside = append(beside, seat{p.Slice, min(p.Index, len(bodies[p.Slice].Devices()))})
	}
	return append(beside, anywhere...)
}

// PutBackUncut adds the devices and counter sets of kept to an inventory.
func PutBackUncut(inventory, kept body.Body, places map[string]Place) body.Body {
	for _, device := range kept.Devices() {
		inventory = withDevice(inventory, device, places[device.Name].seats([]body.Body{inventory})[0].position)
	}
	return withSets(inventory, kept.Header().SharedCounters)
}

// PutBack adds the devices and counter sets of kept to slices that a driver has
// cut, or to new ones with kept's other fields. It makes no slice illegal, and
// leaves out a device for which there is no other way. Inline says which layout
// the server wants, in case the driver's slices do not show it.
func PutBack(bodies []body.Body, kept body.Body, places map[string]Place, inline bool) []body.Body {
	header := kept.Header()
	unplaced := header.SharedCounters
	header.SharedCounters = nil
	options := Options{Inline: followsInline(bodies, kept, inline)}

	bodies = slices.Clone(bodies)
	for _, device := range kept.Devices() {
		var own []resourceapi.CounterSet
		for _, set := range unplaced {
			if options.Inline && slices.Contains(device.CounterSets(), set.Name) {
				own = append(own, set)
			}
		}
		var placed bool
		bodies, placed = options.putDevice(bodies, device, own, places[device.Name], header)
		if placed && options.Inline {
			unplaced = slices.DeleteFunc(unplaced, func(set resourceapi.CounterSet) bool { return slices.Contains(device.CounterSets(), set.Name) })
		}
	}
	if options.Inline {
		return bodies
	}
	for _, set := range unplaced {
		bodies = putSetApart(bodies, set, header)
	}
	return bodies
}

func followsInline(bodies []body.Body, kept body.Body, serverInline bool) bool {
	for _, b := range bodies {
		if slices.ContainsFunc(b.Devices(), body.Device.IsPartition) {
			return len(b.CounterSets()) > 0
		}
	}
	return serverInline && slices.ContainsFunc(kept.Devices(), body.Device.IsPartition)
}

func (o Options) putDevice(bodies []body.Body, device body.Device, sets []resourceapi.CounterSet, place Place, header body.Spec) (_ []body.Body, placed bool) {
	for _, at := range place.seats(bodies) {
		if !sameFields(bodies[at.slice].Header(), header) {
			continue
		}
		filled := withSets(withDevice(bodies[at.slice], device, at.position), sets)
		if !o.illegal(filled) {
			bodies[at.slice] = filled
			return bodies, true
		}
	}
	alone := withSets(body.Assemble(header, []body.Device{device}), sets)
	if o.illegal(alone) {
		return bodies, false
	}
	return append(bodies, alone), true
}

func putSetApart(bodies []body.Body, set resourceapi.CounterSet, header body.Spec) []body.Body {
	i := slices.IndexFunc(bodies, func(b body.Body) bool {
		return len(b.Devices()) == 0 && len(b.CounterSets()) < resourceapi.ResourceSliceMaxCounterSets
	})
	if i < 0 {
		i = len(bodies)
		bodies = append(bodies, body.Assemble(header, nil))
	}
	bodies[i] = withSets(bodies[i], []resourceapi.CounterSet{set})
	return bodies
}

// sameFields reports whether a slice suits the devices that were checked against
// a header. It may lack the field that only a slice with partitions can have.
func sameFields(slice, header body.Spec) bool {
	slice.SharedCounters = nil
	if body.Equal(slice, header) {
		return true
	}
	feature.DropFromSpec(&header, feature.PartitionTypes)
	return body.Equal(slice, header)
}

func withDevice(b body.Body, device body.Device, position int) body.Body {
	return b.WithDevices(slices.Insert(slices.Clone(b.Devices()), position, device))
}

// withSets keeps counter sets that are in order of name so.
func withSets(b body.Body, sets []resourceapi.CounterSet) body.Body {
	if len(sets) == 0 {
		return b
	}
	header := b.Header()
	for _, set := range sets {
		i := slices.IndexFunc(header.SharedCounters, func(other resourceapi.CounterSet) bool { return other.Name > set.Name })
		if i < 0 {
			i = len(header.SharedCounters)
		}
		header.SharedCounters = slices.Insert(header.SharedCounters, i, set)
	}
	return body.Assemble(header, b.Devices())
}
