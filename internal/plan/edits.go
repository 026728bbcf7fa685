package plan

import (
	"slices"

	resourceapi "k8s.io/api/resource/v1"

	"github.com/slicekeeper/slicekeeper/internal/body"
)

// edit is a change to the content of a slice of the newest generation.
type edit struct {
	step    Step
	outcome body.Body
}

// change is a set of the ways in which a slice's content can differ. Attributes
// and taints have no bit: they never depend on another slice.
type change uint8

const (
	addsDevice change = 1 << iota
	addsCounterSet
	removesDevice
	removesCounterSet
	altersOther

	adds    = addsDevice | addsCounterSet
	removes = removesDevice | removesCounterSet
)

// orderEdits stages the edits, or reports that they need a new generation.
func orderEdits(edits []edit, complete bool) (Plan, bool) {
	// In a complete pool any mix of old and new slices gets allocated from, so
	// counter sets arrive before the devices that use them, and leave after.
	var first, middle, last []Step
	var total change
	for _, e := range edits {
		var c change
		if len(edits) > 1 { // A lone edit leads straight to the desired state.
			c = classify(e.step.Old.Body.Decode(), e.outcome.Decode())
		}
		total |= c
		switch {
		case c&addsCounterSet != 0:
			first = append(first, e.step)
		case c&removesCounterSet != 0:
			last = append(last, e.step)
		default:
			middle = append(middle, e.step)
		}
	}

	// What leaves one slice and what enters another may be the same hardware.
	// An incomplete pool only has to stay free of duplicate names.
	mixed := total&adds != 0 && total&removes != 0
	if complete && (mixed || total&altersOther != 0) || mixed && movesName(edits) {
		return Plan{}, false
	}
	p := Plan{Risky: total&adds != 0}
	p.then(first, middle, last)
	return p, true
}

func classify(before, after body.Spec) change {
	c := diff(before.Devices, after.Devices, deviceName, sameHardware, addsDevice, removesDevice) |
		diff(before.SharedCounters, after.SharedCounters, counterSetName, body.Equal, addsCounterSet, removesCounterSet)

	before.SharedCounters, after.SharedCounters = nil, nil
	if !body.Equal(body.WithDevices(before, nil), body.WithDevices(after, nil)) {
		c |= altersOther
	}
	return c
}

// diff compares two lists of named items. Those in both must keep their order.
func diff[T any](before, after []T, name func(T) string, same func(a, b T) bool, added, removed change) change {
	common := func(items, others []T) []T {
		return slices.DeleteFunc(slices.Clone(items), func(item T) bool {
			return !slices.ContainsFunc(others, func(other T) bool { return name(other) == name(item) })
		})
	}
	keptBefore, keptAfter := common(before, after), common(after, before)

	var c change
	if len(keptAfter) < len(after) {
		c |= added
	}
	if len(keptBefore) < len(before) {
		c |= removed
	}
	if !slices.EqualFunc(keptBefore, keptAfter, same) {
		c |= altersOther
	}
	return c
}

func sameHardware(a, b resourceapi.Device) bool {
	a.Attributes, a.Taints, b.Attributes, b.Taints = nil, nil, nil, nil
	return body.Equal(a, b)
}

// movesName reports whether a device or counter set goes from one edited slice to another.
func movesName(edits []edit) bool {
	home := map[string]int{}
	for i, e := range edits {
		for _, name := range names(e.step.Old.Body) {
			home[name] = i
		}
	}
	for i, e := range edits {
		for _, name := range names(e.outcome) {
			if from, ok := home[name]; ok && from != i {
				return true
			}
		}
	}
	return false
}

// names lists devices and counter sets, which have separate namespaces.
func names(b body.Body) []string {
	result := slices.Clone(b.Devices())
	for _, set := range b.Decode().SharedCounters {
		result = append(result, "counters/"+set.Name)
	}
	return result
}

func deviceName(device resourceapi.Device) string      { return device.Name }
func counterSetName(set resourceapi.CounterSet) string { return set.Name }
