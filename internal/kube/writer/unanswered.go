package writer

import (
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/slicekeeper/slicekeeper/internal/pool/plan"
)

// lifetime is how long a write that nothing can stop is waited for. The server
// itself gives up on a request after a minute.
const lifetime = time.Minute

// Unanswered holds the writes that got no answer, by slice name. One may have
// been stored, or still be on its way and land on top of a later plan.
//
// An update or a delete is over once its slice has another resource version,
// which a fence brings about. A create has no precondition. It is made harmless
// by a newer generation, and is otherwise waited for.
type Unanswered map[string]*lostWrite

// lostWrite stands for all such writes that share their precondition.
type lostWrite struct {
	last plan.Step
	// varied is set if they were not all the same.
	varied bool
	// lowest and highest bound their generations.
	lowest, highest int64
	devices         sets.Set[string]
	expires         time.Time
	// unstoppable is set for a create, and once the server has refused a fence.
	unstoppable bool
	// listed is set once a list has been asked for since the last of them.
	listed bool
}

func (u Unanswered) add(name string, step plan.Step) {
	lost := u[name]
	if lost == nil || version(lost.last.Old) != version(step.Old) {
		lost = &lostWrite{last: step, lowest: step.Generation, devices: sets.New[string](), unstoppable: step.Verb == plan.Create}
		u[name] = lost
	}
	lost.varied = lost.varied || !sameWrite(lost.last, step)
	lost.last, lost.expires, lost.listed = step, time.Now().Add(lifetime), false
	lost.lowest, lost.highest = min(lost.lowest, step.Generation), max(lost.highest, step.Generation)
	for _, device := range step.Body.Devices() {
		lost.devices.Insert(device.Name)
	}
}

func version(slice *plan.Slice) string {
	if slice == nil {
		return ""
	}
	return slice.Meta.ResourceVersion
}

func sameWrite(a, b plan.Step) bool {
	return a.Verb == b.Verb && a.Revision == b.Revision && a.Body.Identical(b.Body)
}

// Prune forgets the writes that can no longer land on the pool's slices.
func (u Unanswered) Prune(own []*plan.Slice) {
	maps.DeleteFunc(u, func(name string, lost *lostWrite) bool {
		overtaken := lost.last.Old != nil && version(find(own, name)) != version(lost.last.Old)
		expired := lost.unstoppable && !time.Now().Before(lost.expires)
		// Only a list shows that a write which is past waiting for has not landed.
		return overtaken || expired && (lost.listed || lost.nameTaken(own, name))
	})
}

// nameTaken reports whether the write is a create that an existing slice would make fail.
func (l *lostWrite) nameTaken(own []*plan.Slice, name string) bool {
	return l.last.Old == nil && find(own, name) != nil
}

func find(own []*plan.Slice, name string) *plan.Slice {
	if i := slices.IndexFunc(own, func(s *plan.Slice) bool { return s.Meta.Name == name }); i >= 0 {
		return own[i]
	}
	return nil
}

// MayDelete reports whether one of some slices may be gone already, or go yet.
func (u Unanswered) MayDelete(some []*plan.Slice) bool {
	return slices.ContainsFunc(some, func(s *plan.Slice) bool {
		lost := u[s.Meta.Name]
		return lost != nil && lost.last.Verb == plan.Delete
	})
}

// Explain reports whether a plan only deletes slices that our own creates may have left.
func (u Unanswered) Explain(p plan.Plan) bool {
	return !slices.ContainsFunc(p.Steps(), func(step plan.Step) bool {
		return step.Verb != plan.Delete || u[step.Old.Meta.Name] == nil || u[step.Old.Meta.Name].last.Verb != plan.Create
	})
}

// threats returns the writes that could spoil a plan. One cannot if the plan
// starts by repeating it, or with a lone write that only one of the two can win.
func (u Unanswered) threats(p plan.Plan, own []*plan.Slice, name func(plan.Step) string) (threats []*lostWrite) {
	if len(u) == 0 {
		return nil
	}
	first := map[string]plan.Step{}
	if !p.Empty() {
		for _, step := range p.Stages[0] {
			first[name(step)] = step
		}
	}
	for _, slice := range slices.Sorted(maps.Keys(u)) {
		lost := u[slice]
		step, rewritten := first[slice]
		harmless := rewritten && (len(first) == 1 || !lost.varied && sameWrite(lost.last, step))
		if !harmless && !lost.nameTaken(own, slice) {
			threats = append(threats, lost)
		}
	}
	return threats
}

// Threaten reports whether any write could spoil a plan.
func (u Unanswered) Threaten(p plan.Plan, own []*plan.Slice, name func(plan.Step) string) bool {
	return len(u.threats(p, own, name)) > 0
}

// Fences returns the writes that have to go before a plan, which may be empty.
func (u Unanswered) Fences(p plan.Plan, own []*plan.Slice, name func(plan.Step) string) (fences []plan.Step) {
	for _, lost := range u.threats(p, own, name) {
		if !lost.unstoppable {
			fences = append(fences, plan.Fence(lost.last.Old))
		}
	}
	return fences
}

// Collide reports whether a write that cannot be fenced could land in a plan's
// own generation. The plan then has to take a [Unanswered.Spare] one.
func (u Unanswered) Collide(p plan.Plan, own []*plan.Slice, name func(plan.Step) string) bool {
	return !p.Empty() && slices.ContainsFunc(u.threats(p, own, name), func(lost *lostWrite) bool {
		inGeneration := lost.lowest <= p.Revision.Generation && p.Revision.Generation <= lost.highest
		return inGeneration && lost.unstoppable && lost.last.Verb != plan.Delete
	})
}

// Spare returns a generation above that of any such write, and above highest.
func (u Unanswered) Spare(highest int64) int64 {
	for _, lost := range u {
		highest = max(highest, lost.highest)
	}
	return highest + 1
}

// GiveUpFence notes that the server refuses to have a slice fenced.
func (u Unanswered) GiveUpFence(slice *plan.Slice) {
	if lost := u[slice.Meta.Name]; lost != nil {
		lost.unstoppable = true
	}
}

// NeedList reports, once, that a write which cannot be fenced may have been
// stored without the view knowing.
func (u Unanswered) NeedList(own []*plan.Slice) (needed bool) {
	for name, lost := range u {
		if lost.unstoppable && !lost.listed && !lost.nameTaken(own, name) {
			lost.listed, needed = true, true
		}
	}
	return needed
}

// Devices returns those that may yet come to be on offer in the pool, and until
// when that has to be feared if no fence ends it.
func (u Unanswered) Devices(own []*plan.Slice) (devices sets.Set[string], until time.Time) {
	devices = sets.New[string]()
	newest := plan.Newest(own)
	for name, lost := range u {
		hidden := lost.last.Old == nil && (find(own, name) != nil || len(newest) > 0 && newest[0].Generation > lost.highest)
		if hidden {
			continue
		}
		maps.Copy(devices, lost.devices)
		if lost.unstoppable && lost.expires.After(until) {
			until = lost.expires
		}
	}
	return devices, until
}
