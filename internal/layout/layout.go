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

	"github.com/slicekeeper/slicekeeper/internal/body"
)

// roomy is as full as we make a slice: any fuller, and it could not take a taint.
const roomy = resourceapi.ResourceSliceMaxDevicesWithAdvancedFeatures

// Options says what the server demands and the driver allows.
type Options struct {
	// Inline puts counter sets beside the devices that consume them, as
	// Kubernetes 1.33 and 1.34 demand. Later servers forbid it.
	Inline bool
	// Unordered lets devices go wherever there is room.
	Unordered bool
}

// placement gives the slice of each device and counter set, by position in the input.
type placement struct {
	count         int
	devices, sets []int
}

const homeless = -1

func newPlacement(all body.Spec, count int) placement {
	return placement{
		count:   count,
		devices: slices.Repeat([]int{homeless}, len(all.Devices)),
		sets:    slices.Repeat([]int{homeless}, len(all.SharedCounters)),
	}
}

// Cut lays out a valid inventory, given as one oversized spec whose other fields
// go into every slice. Published has an entry for each slice of the pool's
// newest generation, which is nil if that slice is missing.
func Cut(all body.Spec, published []*body.Body, options Options) ([]body.Spec, error) {
	fresh := cutSplit(all)
	if options.Inline {
		var err error
		if fresh, err = cutInline(all); err != nil {
			return nil, err
		}
	}
	if len(published) == 0 || len(all.Devices)+len(all.SharedCounters) == 0 {
		return build(all, fresh, prior{}, false), nil
	}

	before := index(published, len(all.SharedCounters) > 0)
	if slices.Contains(published, nil) && before.agrees(all, fresh) {
		// This is the cut that was being written, so finish it.
		return build(all, fresh, before, options.Unordered), nil
	}
	inOrder := !options.Unordered && slices.IsSorted(fresh.devices)
	if kept, ok := keep(all, before, options.Inline, inOrder); ok {
		if specs := build(all, kept, before, options.Unordered); !slices.ContainsFunc(specs, options.illegal) {
			return specs, nil
		}
	}
	return build(all, fresh, prior{}, false), nil
}

// cutSplit puts the counter sets first, and spreads the devices evenly so that
// every slice has a share of the spare room.
func cutSplit(all body.Spec) placement {
	setSlices := ceilDiv(len(all.SharedCounters), resourceapi.ResourceSliceMaxCounterSets)
	deviceSlices := ceilDiv(len(all.Devices), roomy)
	p := newPlacement(all, max(1, setSlices+deviceSlices))
	for i := range p.sets {
		p.sets[i] = i / resourceapi.ResourceSliceMaxCounterSets
	}
	for i := range p.devices {
		p.devices[i] = setSlices + i*deviceSlices/len(p.devices)
	}
	return p
}

func build(all body.Spec, p placement, before prior, unordered bool) []body.Spec {
	devices := distribute(all.Devices, p.devices, p.count)
	sets := distribute(all.SharedCounters, p.sets, p.count)
	specs := make([]body.Spec, p.count)
	for i := range specs {
		if unordered {
			sortAsPublished(devices[i], before.devices, func(d resourceapi.Device) string { return d.Name })
		}
		sortAsPublished(sets[i], before.sets, func(s resourceapi.CounterSet) string { return s.Name })
		specs[i] = body.WithDevices(all, devices[i])
		specs[i].SharedCounters = sets[i]
	}
	return specs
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

func (o Options) illegal(spec body.Spec) bool {
	if o.Inline {
		return !legalInline(spec)
	}
	limit := resourceapi.ResourceSliceMaxDevices
	if len(spec.Devices) > roomy && slices.ContainsFunc(spec.Devices, lowersLimit) {
		limit = roomy
	}
	return len(spec.Devices) > limit || len(spec.SharedCounters) > resourceapi.ResourceSliceMaxCounterSets ||
		len(spec.Devices) > 0 && len(spec.SharedCounters) > 0
}

func lowersLimit(device resourceapi.Device) bool {
	for _, a := range device.Attributes {
		if len(a.IntValues)+len(a.BoolValues)+len(a.StringValues)+len(a.VersionValues) > 0 {
			return true
		}
	}
	return body.Tainted(device) || body.ConsumesCounters(device)
}

func ceilDiv(a, b int) int { return (a + b - 1) / b }
