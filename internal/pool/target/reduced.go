package target

import (
	"maps"
	"slices"
	"sync"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/slicekeeper/slicekeeper/internal/pool/body"
	"github.com/slicekeeper/slicekeeper/internal/pool/feature"
	"github.com/slicekeeper/slicekeeper/internal/pool/layout"
)

// Limit is how little the server takes in one slice.
type Limit int

const (
	// NoNewTaints makes a device go that would otherwise get a taint.
	NoNewTaints Limit = iota + 1
	// Unchanged leaves the slice as it is, bad news or not.
	Unchanged
	// NoTaints makes every tainted device go. It is the last try before Empty.
	NoTaints
	// Empty leaves neither devices nor counter sets. It is for a slice that the
	// scheduler does not see anyway, and that keeps its pool incomplete.
	Empty
)

// Base is content that is or was published.
type Base struct {
	Bodies []body.Body
	// Salvaged is set if the bodies come from an incomplete pool, and so may lack any partition.
	Salvaged bool
	// Lacking holds partitions that have been published since, and so may be in use.
	Lacking []body.Device
	// Fixed forbids cutting a slice in two to make room for a taint.
	Fixed bool
	// Limits is by position in Bodies.
	Limits map[int]Limit
}

// Reduced returns published content with the request's bad news and nothing
// else: no device arrives and no taint is lifted. The input may be invalid.
// Origins has the position in the base that each body comes from.
func Reduced(r Request, base Base) (t Target, origins []int) {
	why := newCauses(r.Withheld)
	base.Limits, why.pinned = base.pin()
	// No server takes a slice that selects nodes per device without the gate's
	// fields, and a slice that stays as it is needs its counter sets.
	if len(why.pinned) > 0 || slices.ContainsFunc(base.Bodies, selectsNodesPerDevice) {
		r.Dropped &^= feature.PartitionableDevices
	}

	r.Devices = r.withKeptTainted()
	sliced := withBadNews(r, base, why)
	choose := func(_ []body.Device, counterSets []resourceapi.CounterSet) choice {
		return newChoice(r, base.Bodies, counterSets, nil)
	}
	losses := withholdUnsafe(sliced, base.Bodies, r.Dropped, choose, why)
	sliced = mapDevices(sliced, func(device body.Device) body.Device { return device.Without(Unsent(r.Dropped)) })
	withholdUncharged(r, base.Bodies, why)
	r.Stripped.withholdUnsafe(sliced, why)
	r.Stripped.withholdSick(sliced, why)
	for i, b := range base.Bodies {
		if base.Limits[i] == Unchanged {
			why.lift(b.Devices())
		}
	}

	left := withhold(sliced, why, func(i int) bool { return base.takesTaints(i, r.Dropped) })
	t.Withheld, t.Reserved, t.Lost = left.withheld, r.Reserved.Union(losses.reserved), r.Lost.Union(losses.lost)
	for i := range base.Bodies {
		parts := base.fill(i, left.devices[i], r.Dropped)
		t.Bodies, origins = append(t.Bodies, parts...), append(origins, slices.Repeat([]int{i}, len(parts))...)
	}
	return t, origins
}

// withBadNews returns the base's devices with their new blocking taints, and
// withholds those that have to go off offer in another way.
func withBadNews(r Request, base Base, why causes) [][]body.Device {
	wanted := map[string][]resourceapi.DeviceTaint{}
	for _, device := range slices.Concat(r.Devices...) {
		wanted[device.Name] = append(wanted[device.Name], withLegalTaints(device, why).Taints()...)
	}
	for _, partition := range base.Lacking {
		why.exposed.add(partition.CounterSets(), partition.Name)
	}

	// A valid input that drops a partition frees its counters, but only as that input defines them.
	redefined := sync.OnceValue(func() sets.Set[string] { return redefinedSets(base.Bodies, r.Input.Content()) })
	releases := func(device body.Device) bool {
		return r.Input.Valid() && (!device.IsPartition() || !redefined().HasAny(device.CounterSets()...))
	}
	sliced := make([][]body.Device, len(base.Bodies))
	for i, b := range base.Bodies {
		if base.Limits[i] == Empty {
			why.exposed.add(b.CounterSets(), "a slice that the server refuses")
		}
		for _, device := range b.Devices() {
			taints, isWanted := wanted[device.Name]
			if !isWanted {
				why.add(device.Name, cause{reason: "the latest input does not have it", dropped: true, released: releases(device)})
			}
			if base.Limits[i] == Empty {
				why.add(device.Name, cause{reason: "the server refuses its slice", mustGo: true})
			}
			if base.Limits[i] == NoTaints && len(device.Taints()) > 0 {
				why.add(device.Name, cause{reason: "the server refuses its taint", mustGo: true})
			}
			if base.Salvaged && !selfContained(b, device) {
				why.add(device.Name, cause{reason: "it may share counters with a device in a slice that is lost", mustGo: true})
			}
			// Where taints are dropped, withholdUnsafe sees to those that block.
			sick, news := withBlockingTaints(device, taints)
			if news && (base.takesTaints(i, r.Dropped) || r.Dropped.Has(feature.Taints)) {
				device = withLegalTaints(sick, why)
			} else if news {
				why.add(device.Name, cause{reason: "the server refuses its taint"})
			}
			sliced[i] = append(sliced[i], device)
		}
	}
	return sliced
}

// pin returns the counter sets that are linked to partitions in slices which stay
// unchanged, and the limits under which none of those sets loses a whole slice.
func (base Base) pin() (map[int]Limit, links) {
	pinned, sliced := links{}, make([][]body.Device, len(base.Bodies))
	for i, b := range base.Bodies {
		sliced[i] = b.Devices()
		if base.Limits[i] == Unchanged {
			for _, device := range b.Devices() {
				pinned.add(device.CounterSets(), device.Name)
			}
		}
	}
	pinned.spread(sliced)

	limits := maps.Clone(base.Limits)
	for i, limit := range limits {
		if limit == Empty && pinned.touch(base.Bodies[i]) {
			limits[i] = Unchanged
		}
	}
	return limits, pinned
}

func (base Base) takesTaints(i int, dropped feature.Set) bool {
	b := base.Bodies[i]
	hasRoom := !base.Fixed || layout.TakesTaints(b) || b.Features().Has(feature.Taints)
	return hasRoom && base.Limits[i] == 0 && !dropped.Has(feature.Taints)
}

// fill returns what becomes of one of the bodies, given the devices that are left to it.
func (base Base) fill(i int, devices []body.Device, dropped feature.Set) []body.Body {
	b := base.Bodies[i]
	switch base.Limits[i] {
	case Unchanged:
		return []body.Body{b}
	case Empty:
		header := b.Header()
		header.SharedCounters = nil
		b = body.Assemble(header, nil)
	}
	filled := b.WithDevices(devices).Without(Unsent(dropped))
	if base.Fixed || b.Features().Has(feature.Taints) {
		return []body.Body{filled}
	}
	return layout.SplitForTaints(filled)
}

// Leaving returns the devices that are on offer in the stored content, and not in the wanted one.
func Leaving(stored, wanted []body.Body, dropped feature.Set) []string {
	offered := func(bodies []body.Body) sets.Set[string] {
		names := sets.New[string]()
		for device := range body.AllDevices(bodies) {
			if !device.Blocked() || dropped.Has(feature.Taints) {
				names.Insert(device.Name)
			}
		}
		return names
	}
	return sets.List(offered(stored).Difference(offered(wanted)))
}

// SharesCounters reports whether a slice has a partition whose counters are in another.
func SharesCounters(b body.Body) bool {
	return slices.ContainsFunc(b.Devices(), func(device body.Device) bool { return !selfContained(b, device) })
}

// selfContained reports whether all that shares counters with a device is in its slice.
func selfContained(b body.Body, device body.Device) bool {
	return !slices.ContainsFunc(device.CounterSets(), func(set string) bool { return !slices.Contains(b.CounterSets(), set) })
}

// redefinedSets returns the counter sets whose size differs between two contents,
// or of which a partition that is in both takes another share.
func redefinedSets(before, after []body.Body) sets.Set[string] {
	// Bytes are compared, since comparing an invalid quantity can take for ever.
	sizes, shares, redefined := map[string]body.Body{}, map[string]body.Device{}, sets.New[string]()
	size := func(set resourceapi.CounterSet) body.Body {
		return body.Encode(body.Spec{SharedCounters: []resourceapi.CounterSet{set}})
	}
	share := func(device body.Device) string {
		return body.EncodeDevice(&resourceapi.Device{ConsumesCounters: device.Decode().ConsumesCounters}).Key()
	}
	for _, b := range before {
		for _, set := range b.Header().SharedCounters {
			sizes[set.Name] = size(set)
		}
		for _, device := range b.Devices() {
			shares[device.Name] = device
		}
	}
	for _, b := range after {
		for _, set := range b.Header().SharedCounters {
			if !sizes[set.Name].Identical(size(set)) {
				redefined.Insert(set.Name)
			}
		}
		for _, device := range b.Devices() {
			if earlier, stays := shares[device.Name]; stays && earlier.Key() != device.Key() && share(earlier) != share(device) {
				redefined.Insert(slices.Concat(earlier.CounterSets(), device.CounterSets())...)
			}
		}
	}
	return redefined
}
