package simulation

import (
	"slices"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"
)

// hold follows which devices a pool may lack while its input is invalid or refused.
// Such a pool gains no device, has no taint lifted, and keeps the size of its counters.
type hold struct {
	begun bool
	// offered and instance are from when it began. That instance knows the last good content.
	offered  sets.Set[string]
	instance int
	// forfeited holds the devices that have had a reason to be off offer, or whose
	// slice cannot be made again.
	forfeited sets.Set[string]
	gone      []*resourceapi.ResourceSlice
}

func newHold() *hold { return &hold{forfeited: sets.New[string]()} }

func (h *hold) noteGone(gone ...*resourceapi.ResourceSlice) { h.gone = append(h.gone, gone...) }

func (h *hold) excuses(device string) bool {
	return h.begun && (!h.offered.Has(device) || h.forfeited.Has(device))
}

// note follows each change to the driver or the cluster.
func (h *hold) note(f facts) {
	begins := f.obstructed() && !h.begun
	if h.begun = f.obstructed(); begins {
		h.instance, h.offered, h.gone = f.conditions.instance, f.offer[f.name].Intersection(f.lastCompleteDevices()), nil
	}
	// What a write that is still on its way takes off offer counts too.
	for _, d := range f.everKnown() {
		excused := slices.ContainsFunc(deviceExcuses, func(e excuse) bool { return e.holds(f, d) })
		if excused || f.tooLarge(d) || !f.wanted.Has(id{f.name, d.name}) || h.begun && (h.lostWithSlice(f, d) || f.linkedToStaleTaint(d) || f.skippedAndRefused(d)) {
			h.forfeited.Insert(d.name)
		}
	}
}

// linkedToStaleTaint reports whether a partition shares counters with one whose
// stored taint the pool cannot lift, and the server no longer takes taints.
func (f facts) linkedToStaleTaint(d device) bool {
	return !f.cluster.Enabled(taintsGate) && slices.ContainsFunc(f.storedSlices().Devices(), func(stored resourceapi.Device) bool {
		return hasTaints(stored) && slices.ContainsFunc(f.linked(d), func(other device) bool { return other.name == stored.Name })
	})
}

// skippedAndRefused reports whether the scheduler skips a device's slice for a gate
// that is off, and admission does not let that slice be written again.
func (f facts) skippedAndRefused(d device) bool {
	return slices.ContainsFunc(f.storedSlices(), func(slice *resourceapi.ResourceSlice) bool {
		skipped := f.cluster.skipsPoolOf(slice) || f.cluster.skips(slice) && holdsAny(slice, []device{d})
		return skipped && slices.ContainsFunc(slice.Spec.Devices, f.conditions.policy.objectsTo)
	})
}

// noteUncharged forfeits the partitions that are linked to one which is stored
// without its counters, if they overlap. Known holds all devices of the pool.
func (h *hold) noteUncharged(stored []resourceapi.Device, known []device) {
	published := slices.DeleteFunc(slices.Clone(known), func(d device) bool { return !slices.ContainsFunc(stored, named(d.name)) })
	overlapping, all := overbooked(published, fullSizes()), &pool{devices: known}
	for _, d := range published {
		if i := slices.IndexFunc(stored, named(d.name)); len(stored[i].ConsumesCounters) == 0 && d.drawsOn(overlapping...) {
			for _, other := range append(all.linked(d), d) {
				h.forfeited.Insert(other.name)
			}
		}
	}
}

// lostWithSlice reports whether a slice that a device needs is gone, and is either
// refused or unknown to the instance that runs now.
func (h *hold) lostWithSlice(f facts, d device) bool {
	restarted := f.conditions.instance != h.instance
	partitions := f.those(func(other device) bool { return len(other.units) > 0 })
	if restarted && len(h.gone) > 0 && f.conditions.policy.pins(f.storedSlices(), partitions...) {
		return true // To complete the pool without that slice could free the counters of these.
	}
	return slices.ContainsFunc(h.gone, func(slice *resourceapi.ResourceSlice) bool {
		needed := holdsAny(slice, append(f.linked(d), d))
		// A new instance cannot know which partitions such a slice had.
		return restarted && (needed || len(d.units) > 0) || needed && slices.ContainsFunc(slice.Spec.Devices, f.conditions.policy.objectsTo)
	})
}
