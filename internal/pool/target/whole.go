package target

import (
	"errors"
	"fmt"
	"slices"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/slicekeeper/slicekeeper/internal/pool/body"
	"github.com/slicekeeper/slicekeeper/internal/pool/fault"
	"github.com/slicekeeper/slicekeeper/internal/pool/feature"
	"github.com/slicekeeper/slicekeeper/internal/pool/input"
	"github.com/slicekeeper/slicekeeper/internal/pool/layout"
)

// Surroundings is what a valid input has to be fitted into.
type Surroundings struct {
	// Stored is the content of the pool's slices, the newest first. Usable is
	// its content when it was last complete, if that is known.
	Stored, Usable []body.Body
	// Placement is where an inventory's devices are published; see [layout.Cut].
	Placement []*body.Body
	// Inline is set if the server wants counter sets beside their devices.
	Inline bool
	// Refusals matters only with SkipInvalid.
	Refusals Refusals
	// Arriving holds the devices that have yet to leave another pool, with its name.
	Arriving map[string]string
}

// Whole returns the target for a valid input, or why this server cannot hold it.
func Whole(r Request, s Surroundings) (Target, fault.Fault) {
	if len(r.Input.Content()) == 0 {
		return Target{}, nil
	}
	if r.Dropped.Has(feature.PartitionableDevices) && slices.ContainsFunc(r.Input.Bodies, selectsNodesPerDevice) {
		err := errors.New("PerDeviceNodeSelection needs the feature gate " + feature.PartitionableDevices.Name() + ", which is off")
		return Target{}, fault.Refused{Slice: -1, Err: err}
	}

	var t Target
	r.Devices = r.withKeptTainted()
	why := newCauses(r.Withheld)
	var invalid map[string]string
	if r.Input.SkipInvalid {
		invalid, t.Faults = findInvalid(r, s, r.Devices[0])
		for name, reason := range invalid {
			why.add(name, cause{reason: reason})
		}
	}
	for name, from := range s.Arriving {
		why.add(name, cause{reason: fmt.Sprintf("it has yet to leave pool %q", from)})
	}
	sliced := mapDevices(r.Devices, func(device body.Device) body.Device { return withLegalTaints(device, why) })

	choose := func(devices []body.Device, counterSets []resourceapi.CounterSet) choice {
		c := newChoice(r, slices.Concat(s.Stored, s.Usable), counterSets, invalid)
		c.lost = c.stillLost(devices, counterSets)
		return c
	}
	losses := withholdUnsafe(sliced, r.Input.Bodies, r.Dropped, choose, why)
	if len(invalid) > 0 {
		sliced = [][]body.Device{withholdInvalid(r, s, sliced[0], invalid, why)}
	}
	sliced = mapDevices(sliced, func(device body.Device) body.Device { return device.Without(Unsent(r.Dropped)) })

	stripped := sets.New(r.Stripped.withholdUnsafe(sliced, why)...).Insert(r.Stripped.withholdSick(sliced, why)...)
	if len(stripped) > 0 {
		t.Faults = append(t.Faults, fault.Refused{Slice: -1, Devices: sets.List(stripped), Err: errStripped})
	}
	letIdleGroupsGo(sliced, why)
	left := withhold(sliced, why, func(int) bool { return !r.Dropped.Has(feature.Taints) })
	t.Withheld, t.Reserved, t.Lost = left.withheld, losses.reserved, losses.lost
	t.Faults = append(t.Faults, losses.faults(r.Dropped, left.linked)...)
	var err error
	if t.Bodies, err = arrange(r, s, left.devices); err != nil {
		return Target{}, fault.Refused{Slice: -1, Err: err}
	}
	if len(t.Reserved) > 0 { // One that has not been seen published competes for its share anew each time.
		t.Reserved = t.Reserved.Intersection(body.Names(slices.Concat(s.Stored, s.Usable)).Union(r.Reserved))
	}
	t.Withheld = append(t.Withheld, r.unplaced(left.devices, t.Bodies)...)
	return t, nil
}

func selectsNodesPerDevice(b body.Body) bool {
	return b.Features().Has(feature.PartitionableDevices) && ptr.Deref(b.Header().PerDeviceNodeSelection, false)
}

// arrange puts the devices into slices.
func arrange(r Request, s Surroundings, sliced [][]body.Device) (bodies []body.Body, err error) {
	if r.Input.Inventory {
		common := r.Input.Bodies[0].Header()
		feature.DropFromSpec(&common, Unsent(r.Dropped))
		all := layout.Inventory{Devices: sliced[0], SharedCounters: common.SharedCounters, Common: common}
		all.Common.SharedCounters = nil
		options := layout.Options{Inline: s.Inline && len(all.SharedCounters) > 0, Unordered: r.Input.Unordered, Reserve: r.Input.Reserve}
		bodies, err = layout.Cut(all, s.Placement, options)
	} else {
		bodies = asCut(r, s, sliced)
	}
	if len(bodies) > input.MaxSlices {
		return nil, fmt.Errorf("it needs %d slices, and the limit is %d", len(bodies), input.MaxSlices)
	}
	return bodies, err
}

// asCut follows the driver's own cut.
func asCut(r Request, s Surroundings, sliced [][]body.Device) (bodies []body.Body) {
	for i, submitted := range r.Input.Bodies {
		b := submitted.WithDevices(sliced[i]).Without(Unsent(r.Dropped))
		switch {
		case r.Input.Kept.Any() && i == len(sliced)-1:
			bodies = layout.PutBack(bodies, b, r.Input.Kept.Places, s.Inline)
		case b.Identical(submitted): // A slice that the driver made too large is for the server to judge.
			bodies = append(bodies, submitted)
		default:
			bodies = append(bodies, layout.SplitForTaints(b)...)
		}
	}
	return bodies
}
