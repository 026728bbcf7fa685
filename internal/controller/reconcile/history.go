package reconcile

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/slicekeeper/slicekeeper/internal/kube/apiclient"
	"github.com/slicekeeper/slicekeeper/internal/kube/writer"
	"github.com/slicekeeper/slicekeeper/internal/pool/body"
	"github.com/slicekeeper/slicekeeper/internal/pool/feature"
	"github.com/slicekeeper/slicekeeper/internal/pool/input"
	"github.com/slicekeeper/slicekeeper/internal/pool/plan"
	"github.com/slicekeeper/slicekeeper/internal/pool/target"
)

// history is what a wipe or a half-written generation would make us forget.
type history struct {
	observed bool
	// highest is the highest revision seen.
	highest plan.Revision

	// usable is the content of the pool when it was last complete or absent. It
	// is not known if the pool has been incomplete from the start.
	usable         []body.Body
	usableRevision plan.Revision
	usableKnown    bool
	// since holds the partitions that it lacks and that have been sent or seen since.
	since map[string]partition

	// reserved and lost are those of the last target.
	reserved, lost sets.Set[string]

	// raises is the count of the driver's requests for a new generation that
	// minGeneration answers. That is zero while none is outstanding.
	raises        int
	minGeneration int64
}

// partition is one that a pod may have got.
type partition struct {
	body.Device
	// stored is set unless it was only in writes that got no answer.
	stored bool
}

// observe takes in the pool's slices. Unwanted is set while it is being removed.
func (h *history) observe(own, newest []*plan.Slice, unwanted bool) {
	if len(newest) > 0 && newest[0].Generation >= h.highest.Generation {
		h.highest = newest[0].Revision
	}
	switch {
	case unwanted, len(own) == 0 && !h.observed: // Bad input must not bring back what a removal deletes.
		h.setUsable(nil, plan.Revision{})
	case plan.Complete(newest) && !lacksCounterSets(newest):
		h.setUsable(plan.Bodies(newest), newest[0].Revision)
	default:
		h.notePublished(plan.Bodies(newest), true)
	}
	h.observed = true
}

// lacksCounterSets reports whether a pool has partitions and nothing for them to
// consume. That happens if its counter sets are made again while their gate is off.
func lacksCounterSets(newest []*plan.Slice) bool {
	hasSets := func(s *plan.Slice) bool { return len(s.Body.CounterSets()) > 0 }
	hasPartitions := func(s *plan.Slice) bool {
		return s.Body.Features().Has(feature.PartitionableDevices) && slices.ContainsFunc(s.Body.Devices(), body.Device.IsPartition)
	}
	return !slices.ContainsFunc(newest, hasSets) && slices.ContainsFunc(newest, hasPartitions)
}

func (h *history) setUsable(bodies []body.Body, revision plan.Revision) {
	h.usable, h.usableRevision, h.usableKnown, h.since = bodies, revision, true, nil
}

// notePublished remembers partitions that a pod may get although the pool is not seen complete with them.
func (h *history) notePublished(bodies []body.Body, stored bool) {
	if len(h.usable) == 0 {
		return
	}
	var known sets.Set[string]
	for device := range body.AllDevices(bodies) {
		if !device.IsPartition() {
			continue
		}
		if known == nil {
			known = body.Names(h.usable)
		}
		if !known.Has(device.Name) {
			if h.since == nil {
				h.since = map[string]partition{}
			}
			h.since[device.Name] = partition{device, stored || h.since[device.Name].stored}
		}
	}
}

// noteWrites remembers the partitions that writes have published, or may have.
func (h *history) noteWrites(report writer.Report) {
	var stored, unanswered []body.Body
	for _, s := range report.Successes {
		if addsDevices(s.Step) {
			stored = append(stored, s.Stored)
		}
	}
	for _, f := range report.Failures {
		switch {
		case f.Inferred: // Had any of those writes been stored, the last would have met a conflict.
			for _, device := range f.Step.Body.Devices() {
				if !h.since[device.Name].stored {
					delete(h.since, device.Name)
				}
			}
		case f.Outcome == apiclient.Unknown && addsDevices(f.Step):
			unanswered = append(unanswered, f.Step.Body)
		}
	}
	h.notePublished(stored, true)
	h.notePublished(unanswered, false)
}

func addsDevices(step plan.Step) bool {
	return step.Old == nil || step.Old.Revision != step.Revision ||
		!slices.EqualFunc(step.Old.Body.Devices(), step.Body.Devices(), body.SameDevice)
}

// noteTarget is for a target that is about to be written. Nothing is forgotten
// before it is stored, as the server may turn out to drop its counters.
func (h *history) noteTarget(t target.Target) {
	h.reserved, h.lost = h.reserved.Union(t.Reserved), h.lost.Union(t.Lost)
}

// lostSets returns the counter sets that this instance or an earlier one has lost.
func (h *history) lostSets(own []*plan.Slice) sets.Set[string] {
	lost := h.lost
	for _, slice := range own {
		if slice.Lost() != "" {
			lost = lost.Union(target.ParseLost(slice.Lost()))
		}
	}
	return lost
}

// damaged reports whether the pool lacks slices, other than for a new generation that is under way.
func (h *history) damaged(newest []*plan.Slice) bool {
	underWay := h.usableKnown && len(newest) > 0 && newest[0].Generation > h.usableRevision.Generation
	return !plan.Complete(newest) && !underWay
}

// base returns the content to fall back on when the input cannot be published.
func (h *history) base(own []*plan.Slice) target.Base {
	if !h.usableKnown {
		return salvage(own)
	}
	base := target.Base{Bodies: h.usable}
	for _, name := range slices.Sorted(maps.Keys(h.since)) {
		base.Lacking = append(base.Lacking, h.since[name].Device)
	}
	return base
}

func salvage(own []*plan.Slice) target.Base {
	return target.Base{Bodies: plan.Salvage(own), Salvaged: true}
}

// noteRaises turns the driver's requests into a generation to reach.
func (h *history) noteRaises(raises int) {
	if raises != h.raises {
		h.raises, h.minGeneration = raises, h.highest.Generation+1
	}
}

// noteDetour keeps a generation with other content from counting as the one that was asked for.
func (h *history) noteDetour(p plan.Plan) {
	if h.minGeneration > 0 && p.Revision.Generation > h.highest.Generation {
		h.minGeneration = max(h.minGeneration, p.Revision.Generation+1)
	}
}

// placement returns the content of each slice of the newest generation. That of
// a deleted slice is taken from memory, and is otherwise nil.
func (h *history) placement(newest []*plan.Slice) []*body.Body {
	count := len(h.usable)
	if len(newest) > 0 {
		count = newest[0].Count
	}
	// A new pool that has no device yet may have been begun in the wrong layout.
	if count > input.MaxSlices || len(h.usable) == 0 && body.CountDevices(plan.Bodies(newest)) == 0 {
		return nil
	}
	published := make([]*body.Body, count)
	if len(newest) == 0 || newest[0].Revision == h.usableRevision {
		for i := range h.usable {
			published[i] = &h.usable[i]
		}
	}
	_, ranked := plan.Ranked(newest, count)
	for i, slice := range newest {
		if ranked {
			published[i] = &slice.Body
			continue
		}
		if slice.Index < 0 || slice.Index >= count {
			return nil
		}
		published[slice.Index] = &slice.Body
	}
	return published
}
