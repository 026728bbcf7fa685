// Package layout cuts a flat list of devices and counter sets into legal slices.
//
// Moving a device to another slice costs a new generation, so devices stay where
// they are published for as long as that is legal. The published slices are the
// only memory, which is why placement survives a restart.
package layout

import (
	"cmp"
	"math"
	"slices"

	resourceapi "k8s.io/api/resource/v1"

	"github.com/slicekeeper/slicekeeper/internal/pool/body"
	"github.com/slicekeeper/slicekeeper/internal/pool/feature"
)

const (
	// roomy is as full as we make a slice: any fuller, and it could not take a taint.
	roomy = body.MaxAdvancedDevices
	// roomyBytes is as large as we make one. It can grow, and as JSON it still
	// fits the server's limit of 3 MiB for a request.
	roomyBytes = 768 << 10
	// MaxBytes is the largest content that fits, with its metadata, into the
	// 1.5 MiB that etcd takes by default. A dry run does not reach etcd.
	MaxBytes = 1400 << 10
)

// Inventory is a pool that has yet to be cut.
type Inventory struct {
	Devices        []body.Device
	SharedCounters []resourceapi.CounterSet
	// Common holds the fields that go into every slice.
	Common body.Spec
}

// deviceBytes returns how much of a new slice is left for devices.
func (all Inventory) deviceBytes() int { return min(roomyBytes, MaxBytes-all.Common.Size()) }

// Options says what the server demands and the driver allows.
type Options struct {
	// Inline puts counter sets beside the devices that consume them, as
	// Kubernetes 1.33 and 1.34 demand. Later servers forbid it.
	Inline bool
	// Unordered lets devices go wherever there is room.
	Unordered bool
	// Reserve is the number of devices to keep room for.
	Reserve int
}

// placement gives the slice of each device and counter set, by position in the input.
type placement struct {
	count         int
	devices, sets []int
}

const homeless = -1

func newPlacement(all Inventory, count int) placement {
	return placement{
		count:   count,
		devices: slices.Repeat([]int{homeless}, len(all.Devices)),
		sets:    slices.Repeat([]int{homeless}, len(all.SharedCounters)),
	}
}

// Cut lays out a valid inventory. Published has an entry for each slice of the
// pool's newest generation, which is nil if that slice is missing.
func Cut(all Inventory, published []*body.Body, options Options) ([]body.Body, error) {
	fresh := cutSplit(all)
	if options.Inline {
		var err error
		if fresh, err = cutInline(all); err != nil {
			return nil, err
		}
	}
	if options.Reserve > 0 {
		fresh.count = max(fresh.count, options.slicesFor(all, fresh))
	}
	if len(published) == 0 || len(all.Devices)+len(all.SharedCounters)+options.Reserve == 0 {
		return build(all, fresh, prior{}, false), nil
	}
	if options.deviceSlices(published) < ceilDiv(options.Reserve, roomy) && len(published) < fresh.count {
		published = append(slices.Clone(published), make([]*body.Body, fresh.count-len(published))...)
	}

	before := index(published)
	if slices.Contains(published, nil) && before.agrees(all, fresh) {
		// This is the cut that was being written, so finish it.
		return build(all, fresh, before, options.Unordered), nil
	}
	orders := []bool{!options.Unordered && slices.IsSorted(fresh.devices)}
	if options.Reserve > 0 { // Room is of no use if only a new cut can get at it.
		orders = append(orders, false)
	}
	for _, inOrder := range orders {
		if kept, ok := keep(all, before, options.Inline, inOrder); ok {
			if bodies := build(all, kept, before, options.Unordered); !slices.ContainsFunc(bodies, options.illegal) {
				return bodies, nil
			}
		}
	}
	return build(all, fresh, prior{}, false), nil
}

// slicesFor returns how many slices the reserved number of devices needs, if
// those to come have as many counter sets as those that are there.
func (o Options) slicesFor(all Inventory, fresh placement) int {
	count, devices := ceilDiv(o.Reserve, roomy), max(1, len(all.Devices))
	switch sets := len(all.SharedCounters); {
	case sets == 0:
		return count
	case o.Inline:
		return max(count, min(ceilDiv(fresh.count*o.Reserve, devices), o.Reserve))
	default:
		// The partitions of a set have to arrive in one slice, which may leave some of it unused.
		allSets, setsPerSlice := min(ceilDiv(sets*o.Reserve, devices), max(sets, o.Reserve)), max(1, roomy/ceilDiv(devices, sets))
		count = max(count, ceilDiv(len(all.Devices), roomy)+ceilDiv(max(0, allSets-sets), setsPerSlice))
		return count + ceilDiv(allSets, resourceapi.ResourceSliceMaxCounterSets)
	}
}

// deviceSlices counts the slices that can hold devices.
func (o Options) deviceSlices(published []*body.Body) (count int) {
	for _, b := range published {
		if b == nil || o.Inline || len(b.CounterSets()) == 0 {
			count++
		}
	}
	return count
}

// cutSplit puts the counter sets first, and spreads the devices evenly so that
// every slice has a share of the spare room. Large devices take more slices.
func cutSplit(all Inventory) placement {
	setSlices := ceilDiv(len(all.SharedCounters), resourceapi.ResourceSliceMaxCounterSets)
	deviceSlices := ceilDiv(len(all.Devices), roomy)
	p := newPlacement(all, max(1, setSlices+deviceSlices))
	for i := range p.sets {
		p.sets[i] = i / resourceapi.ResourceSliceMaxCounterSets
	}
	extra, size, limit := 0, 0, all.deviceBytes()
	for i, device := range all.Devices {
		p.devices[i] = setSlices + extra + i*deviceSlices/len(p.devices)
		switch {
		case i == 0 || p.devices[i] != p.devices[i-1]:
			size = 0
		case size+device.Size() > limit:
			extra, size = extra+1, 0
			p.devices[i]++
		}
		size += device.Size()
	}
	p.count += extra
	return p
}

func build(all Inventory, p placement, before prior, unordered bool) []body.Body {
	devices := distribute(all.Devices, p.devices, p.count)
	sets := distribute(all.SharedCounters, p.sets, p.count)
	bodies := make([]body.Body, p.count)
	for i := range bodies {
		if unordered {
			sortAsPublished(devices[i], before.devices, func(d body.Device) string { return d.Name })
		}
		sortAsPublished(sets[i], before.sets, func(s resourceapi.CounterSet) string { return s.Name })
		header := all.Common
		header.SharedCounters = sets[i]
		bodies[i] = body.Assemble(header, devices[i])
	}
	return bodies
}

func distribute[T any](items []T, homes []int, count int) [][]T {
	result := make([][]T, count)
	for i, home := range homes {
		result[home] = append(result[home], items[i])
	}
	return result
}

// sortAsPublished puts newcomers last.
func sortAsPublished[T any](items []T, seats map[string]seat, name func(T) string) {
	position := func(item T) int {
		if s, ok := seats[name(item)]; ok {
			return s.position
		}
		return math.MaxInt
	}
	slices.SortStableFunc(items, func(a, b T) int { return cmp.Compare(position(a), position(b)) })
}

func (o Options) illegal(b body.Body) bool {
	devices, sets := len(b.Devices()), len(b.CounterSets())
	if b.Size() > MaxBytes && devices > 1 {
		return true
	}
	if o.Inline {
		return !legalInline(b)
	}
	return devices > body.DeviceLimit(b.Devices()) || sets > resourceapi.ResourceSliceMaxCounterSets || devices > 0 && sets > 0
}

// TakesTaints reports whether a slice that the driver has cut is small enough
// for a taint. One with counter sets beside its devices always is: the servers
// that accept it have no lower limit.
func TakesTaints(b body.Body) bool { return len(b.Devices()) <= roomy || len(b.CounterSets()) > 0 }

// SplitForTaints cuts a slice that has too many devices to carry its taints.
func SplitForTaints(b body.Body) []body.Body {
	if TakesTaints(b) || !b.Features().Has(feature.Taints) {
		return []body.Body{b}
	}
	var parts []body.Body
	for devices := range slices.Chunk(b.Devices(), roomy) {
		parts = append(parts, b.WithDevices(devices))
	}
	return parts
}

func ceilDiv(a, b int) int { return (a + b - 1) / b }
