package plan

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Pool returns the writes that take a pool from its observed to its desired state.
func Pool(in Input) Plan {
	if len(in.Targets) == 0 {
		return removal(in.Observed)
	}
	holders, surplus := assign(in.Observed, len(in.Targets))
	p, ok := sameGeneration(in, holders)
	if !ok {
		p = newGeneration(in, holders)
	}
	// Surplus slices are of older generations by now, and so invisible.
	p.then(retire(surplus))
	return p
}

// sameGeneration changes, restores or finishes the newest generation, if that
// can be done safely.
func sameGeneration(in Input, holders []*Slice) (Plan, bool) {
	revision := in.Highest // stands for a pool that was wiped
	newest := Newest(in.Observed)
	if len(newest) > 0 {
		revision = newest[0].Revision
	}
	fitting := 0
	for _, holder := range holders {
		if holder != nil && holder.Revision == revision {
			fitting++
		}
	}
	if revision.Count != len(in.Targets) || revision.Generation < in.MinGeneration || fitting < len(newest) {
		return Plan{}, false
	}

	var edits []edit
	var relabelled, missing []Step
	for i, holder := range holders {
		step := put(i, holder, revision, in.Targets[i])
		switch {
		case holder == nil || holder.Revision != revision:
			missing = append(missing, step)
		case !in.Targets[i].MetBy(holder.Body):
			edits = append(edits, newEdit(step, in.Targets[i]))
		// An annotation that an operator has removed stays away until the next change.
		case !OwnedBy(holder, in.Owner), holder.Lost() != "" && holder.Lost() != step.Lost:
			relabelled = append(relabelled, step)
		}
	}

	p, ok := orderEdits(edits, len(missing) == 0)
	if !ok {
		return Plan{}, false
	}
	if p.Risky {
		p = p.LedBy(suspect(in.Targets))
	}
	// The gaps close last, so the pool turns complete with its final content.
	p.then(relabelled, missing)
	p.Revision = revision
	p.Risky = p.Risky || len(missing) > 0 && revision.Count > 1
	return p, true
}

// newGeneration rewrites every slice. The pool is unusable from the first write
// to the last, so all but one run at once. That one goes ahead as a lock: of two
// instances that want the same generation with different counts, one loses it.
// A suspect slice is the best lock, since its refusal then spoils nothing.
func newGeneration(in Input, holders []*Slice) Plan {
	generation := in.Highest.Generation
	for _, slice := range in.Observed {
		generation = max(generation, slice.Generation)
	}
	revision := Revision{Generation: max(generation+1, in.MinGeneration), Count: len(in.Targets)}

	steps := make([]Step, len(holders))
	for i, holder := range holders {
		steps[i] = put(i, holder, revision, in.Targets[i])
	}
	return rewrite(steps, max(0, suspect(in.Targets)))
}

// suspect returns the position of the first suspect target, or -1.
func suspect(targets []Target) int {
	return slices.IndexFunc(targets, func(t Target) bool { return t.Suspect })
}

func rewrite(steps []Step, lock int) Plan {
	p := Plan{Revision: steps[lock].Revision, Risky: steps[lock].Count > 1}
	p.then(steps[lock:lock+1], slices.Concat(steps[:lock], steps[lock+1:]))
	return p
}

// removal deletes the newest generation last, or an older one would come back
// to life. While a finalizer holds an older slice, the newest are only emptied.
func removal(observed []*Slice) Plan {
	newest := Newest(observed)
	older := slices.DeleteFunc(slices.Clone(observed), func(s *Slice) bool { return s.Generation == newest[0].Generation })

	last := retire(newest)
	if slices.ContainsFunc(older, func(s *Slice) bool { return len(s.Meta.Finalizers) > 0 }) {
		last = empty(newest)
	}
	// A pool stays complete while its slices are emptied, and would lose its
	// partitions one slice at a time. As a new generation it loses all at once.
	if len(last) > 1 && Complete(newest) && slices.ContainsFunc(last, Step.FreesCounters) {
		for i := range last {
			last[i].Generation = newest[0].Generation + 1
		}
	}
	var p Plan
	p.then(retire(older), last)
	return p
}

// retire deletes slices. Those that a finalizer keeps alive lose their devices.
func retire(unwanted []*Slice) []Step {
	var steps []Step
	for _, slice := range unwanted {
		if slice.Meta.DeletionTimestamp == nil {
			steps = append(steps, Step{Verb: Delete, Index: slice.Index, Old: slice})
		} else {
			steps = append(steps, empty([]*Slice{slice})...)
		}
	}
	return steps
}

func empty(unwanted []*Slice) []Step {
	var steps []Step
	for _, slice := range unwanted {
		if len(slice.Body.Devices()) > 0 {
			emptied := Target{Body: slice.Body.WithDevices(nil), Lost: slice.Lost()}
			steps = append(steps, put(slice.Index, slice, slice.Revision, emptied))
		}
	}
	return steps
}

func put(index int, old *Slice, revision Revision, target Target) Step {
	step := Step{Verb: Update, Index: index, Old: old, Revision: revision, Body: target.Body, Lost: target.Lost}
	if old == nil {
		step.Verb = Create
	}
	return step
}

// OwnedBy reports whether one of our slices already refers to this incarnation
// of the owner. It does so trivially if there is no owner.
func OwnedBy(slice *Slice, owner *metav1.OwnerReference) bool {
	ref := metav1.GetControllerOfNoCopy(&slice.Meta)
	return owner == nil || ref != nil && ref.UID == owner.UID
}
