package plan

import (
	"slices"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/slicekeeper/slicekeeper/internal/pool/body"
	"github.com/slicekeeper/slicekeeper/internal/pool/feature"
)

// edit is a change to the content of a slice of the newest generation.
type edit struct {
	step Step
	// before and after are the content that takes effect.
	before, after body.Body
}

func newEdit(step Step, target Target) edit {
	e := edit{step: step, before: step.Old.Body, after: ptr.Deref(target.Altered, target.Body)}
	if target.TaintsIgnored {
		e.before = e.before.Without(feature.Taints)
	}
	return e
}

// change is a set of the ways in which a slice's content can differ. Attributes
// and taints have no bit: they never make another slice invalid.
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
			c = classify(e.before, e.after)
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

	// What leaves one slice and what enters another may be the same hardware,
	// and Kubernetes 1.34 would offer both even in an incomplete pool.
	if total&adds != 0 && total&removes != 0 || complete && (total&altersOther != 0 || overlapsUnseen(edits)) {
		return Plan{}, false
	}
	p := Plan{Risky: total&adds != 0}
	p.then(first, middle, last)
	return p, true
}

func classify(before, after body.Body) change {
	oldHeader, newHeader := before.Header(), after.Header()
	c := diff(before.Devices(), after.Devices(), deviceName, sameHardware, addsDevice, removesDevice) |
		diff(oldHeader.SharedCounters, newHeader.SharedCounters, counterSetName, body.Equal, addsCounterSet, removesCounterSet)

	oldHeader.SharedCounters, newHeader.SharedCounters = nil, nil
	if !body.Assemble(oldHeader, nil).Equivalent(body.Assemble(newHeader, nil)) {
		c |= altersOther
	}
	return c
}

// diff compares two lists of named items. Those in both must keep their order.
func diff[T any](before, after []T, name func(T) string, same func(a, b T) bool, added, removed change) change {
	common := func(items, others []T) []T {
		names := sets.New[string]()
		for _, other := range others {
			names.Insert(name(other))
		}
		return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !names.Has(name(item)) })
	}
	keptBefore, keptAfter := before, after
	if !slices.EqualFunc(before, after, func(a, b T) bool { return name(a) == name(b) }) {
		keptBefore, keptAfter = common(before, after), common(after, before)
	}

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

func sameHardware(a, b body.Device) bool {
	// Decoding is costly, and mostly it is only taints that differ.
	if a.Key() == b.Key() || a.WithTaints(nil).Key() == b.WithTaints(nil).Key() {
		return true
	}
	first, second := a.Decode(), b.Decode()
	first.Attributes, first.Taints, second.Attributes, second.Taints = nil, nil, nil, nil
	return body.Equal(first, second)
}

func deviceName(device body.Device) string             { return device.Name }
func counterSetName(set resourceapi.CounterSet) string { return set.Name }
