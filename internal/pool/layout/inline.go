package layout

import (
	"fmt"
	"math"
	"slices"

	"github.com/slicekeeper/slicekeeper/internal/pool/body"
)

// load is what counts against the limits of a slice.
type load struct{ devices, counters, consumed, bytes int }

func (l load) plus(other load) load {
	return load{l.devices + other.devices, l.counters + other.counters, l.consumed + other.consumed, l.bytes + other.bytes}
}

func (l load) fits(maxDevices, maxBytes int) bool {
	return l.devices <= maxDevices && l.counters <= body.MaxInlineCounters && l.consumed <= body.MaxInlineConsumed && l.bytes <= maxBytes
}

func deviceLoad(device body.Device) load {
	return load{devices: 1, consumed: device.Consumed(), bytes: device.Size()}
}

// unit is a group of devices and counter sets that has to share a slice.
type unit struct {
	devices, sets []int
	load
}

func (u unit) tooBig() bool {
	return len(u.sets) > 0 && !u.fits(body.MaxDevices, MaxBytes)
}

// cutInline keeps each counter set with its consumers. It keeps the order too,
// unless devices are so interleaved that no legal cut does. The schedulers of
// those releases take slices in no particular order, so only the order within a
// slice has an effect, and that is always kept.
func cutInline(all Inventory) (placement, error) {
	units := connect(all)
	if i := slices.IndexFunc(units, unit.tooBig); i >= 0 {
		u := units[i]
		return placement{}, fmt.Errorf("this server needs counter set %q in one slice with everything linked to it: "+
			"that is %d devices, %d counters, %d consumed counters and %d bytes, where a slice holds %d, %d, %d and %d",
			all.SharedCounters[u.sets[0]].Name, len(u.devices), u.counters, u.consumed, u.bytes,
			body.MaxDevices, body.MaxInlineCounters, body.MaxInlineConsumed, MaxBytes)
	}
	if runs := mergeInterleaved(units); !slices.ContainsFunc(runs, unit.tooBig) {
		units = runs
	}

	p := newPlacement(all, 1)
	current, limit := load{}, all.deviceBytes()
	for _, u := range units {
		if current != (load{}) && !current.plus(u.load).fits(roomy, limit) {
			p.count, current = p.count+1, load{}
		}
		current = current.plus(u.load)
		for _, i := range u.devices {
			p.devices[i] = p.count - 1
		}
		for _, i := range u.sets {
			p.sets[i] = p.count - 1
		}
	}
	return p, nil
}

// connect groups what counters link, in order of first device. Counter sets
// that nothing consumes come last.
func connect(all Inventory) []unit {
	setIndex := map[string]int{}
	parent := make([]int, len(all.SharedCounters))
	for i, set := range all.SharedCounters {
		setIndex[set.Name], parent[i] = i, i
	}
	root := func(name string) int {
		i := setIndex[name]
		for parent[i] != i {
			parent[i], i = parent[parent[i]], parent[i]
		}
		return i
	}
	for _, device := range all.Devices {
		for _, set := range device.CounterSets() {
			parent[root(set)] = root(device.CounterSets()[0])
		}
	}

	var units []unit
	byRoot := map[int]int{}
	unitOf := func(set string) *unit {
		if _, ok := byRoot[root(set)]; !ok {
			byRoot[root(set)], units = len(units), append(units, unit{})
		}
		return &units[byRoot[root(set)]]
	}
	for i, device := range all.Devices {
		if !device.IsPartition() {
			units = append(units, unit{devices: []int{i}, load: deviceLoad(device)})
			continue
		}
		u := unitOf(device.CounterSets()[0])
		u.devices, u.load = append(u.devices, i), u.plus(deviceLoad(device))
	}
	for i, set := range all.SharedCounters {
		u := unitOf(set.Name)
		u.sets, u.load = append(u.sets, i), u.plus(load{counters: len(set.Counters)})
	}
	return units
}

// mergeInterleaved joins units whose devices alternate in the input, so that
// cutting between the results keeps the order.
func mergeInterleaved(units []unit) []unit {
	var runs []unit
	end := -1
	for _, u := range units {
		if len(u.devices) == 0 || u.devices[0] > end {
			runs = append(runs, unit{})
		}
		run := &runs[len(runs)-1]
		run.devices, run.sets, run.load = append(run.devices, u.devices...), append(run.sets, u.sets...), run.plus(u.load)
		if len(u.devices) > 0 {
			end = max(end, u.devices[len(u.devices)-1])
		}
	}
	return runs
}

func legalInline(b body.Body) bool {
	var total load
	for _, set := range b.Header().SharedCounters {
		total.counters += len(set.Counters)
	}
	for _, device := range b.Devices() {
		total = total.plus(deviceLoad(device))
		if slices.ContainsFunc(device.CounterSets(), func(set string) bool { return !slices.Contains(b.CounterSets(), set) }) {
			return false
		}
	}
	return total.fits(body.MaxDevices, math.MaxInt)
}
