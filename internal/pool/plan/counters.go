package plan

import (
	"github.com/slicekeeper/slicekeeper/internal/pool/body"
)

// effect is a set of the things that a write can do to one counter set. The
// scheduler charges the set only for partitions that are published.
type effect uint8

const (
	// charges and frees: a partition arrives or leaves.
	charges effect = 1 << iota
	frees
	// opens and closes: a partition goes on offer or off offer.
	opens
	closes
)

// overlapsUnseen reports whether some of the edits without the others could
// offer a partition while one that overlaps it is not published.
func overlapsUnseen(edits []edit) bool {
	if len(edits) < 2 {
		return false
	}
	total, touches := map[string]effect{}, map[string]int{}
	for _, e := range edits {
		for set, effect := range effects(e.before, e.after) {
			total[set] |= effect
			touches[set]++
		}
	}
	for set, e := range total {
		onlyTaints := e&(charges|frees) == 0
		// A mix of slices then offers no more, and charges no less, than one end of the change.
		withinOld, withinNew := e&(opens|frees) == 0, e&(closes|charges) == 0
		if touches[set] > 1 && !onlyTaints && !withinOld && !withinNew {
			return true
		}
	}
	return false
}

// FreesCounters reports whether the step is an update that takes a partition out.
func (s Step) FreesCounters() bool {
	if s.Verb != Update {
		return false
	}
	for _, e := range effects(s.Old.Body, s.Body) {
		if e&frees != 0 {
			return true
		}
	}
	return false
}

// effects returns what replacing a slice's content does to each counter set.
func effects(before, after body.Body) map[string]effect {
	result := map[string]effect{}
	note := func(from, to body.Body, published, offered effect) {
		type use struct{ device, set string }
		blocked := map[use]bool{}
		for _, device := range from.Devices() {
			for _, set := range device.CounterSets() {
				blocked[use{device.Name, set}] = device.Blocked()
			}
		}
		for _, device := range to.Devices() {
			for _, set := range device.CounterSets() {
				wasBlocked, was := blocked[use{device.Name, set}]
				if !was {
					result[set] |= published
				}
				if !device.Blocked() && (!was || wasBlocked) {
					result[set] |= offered
				}
			}
		}
	}
	note(before, after, charges, opens)
	note(after, before, frees, closes)
	return result
}
