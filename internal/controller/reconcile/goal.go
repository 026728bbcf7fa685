package reconcile

import (
	"cmp"
	"errors"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/slicekeeper/slicekeeper/internal/kube/ownership"
	"github.com/slicekeeper/slicekeeper/internal/pool/body"
	"github.com/slicekeeper/slicekeeper/internal/pool/fault"
	"github.com/slicekeeper/slicekeeper/internal/pool/feature"
	"github.com/slicekeeper/slicekeeper/internal/pool/plan"
	"github.com/slicekeeper/slicekeeper/internal/pool/target"
	"github.com/slicekeeper/slicekeeper/owner"
)

// goal is what a pool should hold now, and the writes that get it there.
type goal struct {
	target.Target
	plan plan.Plan
	// held is set if the pool keeps what it has instead of getting its input, and
	// obstacles says why. Frozen is set if even that allows no write but for bad news.
	held, frozen bool
	obstacles    []fault.Fault
	// patched is set if the plan only replaces single devices of the last target.
	patched bool
	// arriving holds the devices that have yet to leave another pool.
	arriving map[string]string
}

// obstacles returns what rules out the input, whatever its target would be.
func (p *pass) obstacles() []fault.Fault {
	switch {
	case p.turn.Tentative && len(p.denials) > 0: // It matters more than the lack of an input.
		return p.denials[:1]
	case !p.input.Valid():
		return []fault.Fault{fault.Invalid{Problems: p.input.Problems}}
	case p.input != nil && len(p.stored.foreign) > 0:
		return []fault.Fault{conflict(p.stored.foreign)}
	case p.input != nil && p.turn.NoRules != nil:
		return []fault.Fault{fault.Imposed{Err: p.turn.NoRules}}
	case len(p.denials) > 0:
		return p.denials[:1]
	}
	return nil
}

func conflict(foreign []*plan.Slice) fault.Conflict {
	slice := slices.MinFunc(foreign, func(a, b *plan.Slice) int { return cmp.Compare(a.Meta.Name, b.Meta.Name) })
	// In a wanted pool, a slice without a controller would be ours.
	ref := metav1.GetControllerOfNoCopy(&slice.Meta)
	return fault.Conflict{SliceName: slice.Meta.Name, Owner: owner.Owner{APIVersion: ref.APIVersion, Kind: ref.Kind, Name: ref.Name, UID: ref.UID}}
}

// goal returns the whole input if nothing stands in its way, and otherwise holds the pool.
func (p *pass) goal() goal {
	p.relevant = make(sets.Set[body.Key], len(p.stored.own))
	if obstacles := p.obstacles(); len(obstacles) > 0 {
		return p.hold(goal{obstacles: obstacles})
	}

	if g, ok := p.patchedGoal(); ok {
		return g
	}

	g, stored := goal{arriving: p.arriving()}, slices.Clone(p.stored.own)
	slices.SortStableFunc(stored, func(a, b *plan.Slice) int { return cmp.Compare(b.Generation, a.Generation) })
	var unfit fault.Fault
	g.Target, unfit = target.Whole(p.request(p.server.Off()), target.Surroundings{
		Stored: plan.Bodies(stored), Usable: p.history.usable, Placement: p.history.placement(p.stored.newest),
		Inline: p.inline(), Refusals: p.refusals.devices, Arriving: g.arriving,
	})
	if unfit != nil {
		return p.hold(goal{obstacles: []fault.Fault{unfit}})
	}
	if p.input != nil && !p.input.Inventory {
		g.Bodies = plan.Match(g.Bodies, p.stored.newest)
	}
	g.plan = p.plan(g.Target, p.minGeneration())

	var obstacles []fault.Fault
	for _, refused := range p.refusals.in(g.plan) {
		obstacles = append(obstacles, refused)
	}
	switch {
	case len(obstacles) > 0:
		p.refusals.heldFor, p.refusals.heldUnder = obstacles[:min(len(obstacles), fault.MaxListed)], p.intent(g)
		return p.hold(goal{obstacles: p.refusals.heldFor})
	// The writes of a hold can change the target, which is no reason to try that at once.
	case p.refusals.heldFor != nil && p.refusals.heldUnder == p.intent(g) && !g.plan.Empty():
		return p.hold(goal{obstacles: p.refusals.heldFor})
	case p.ownerErr != nil && g.plan.Creates():
		return p.hold(goal{obstacles: []fault.Fault{ownerFault(p.ownerErr)}})
	case len(g.arriving) > 0 && p.atomic(): // Without those devices it would be half a change.
		return p.hold(goal{arriving: g.arriving})
	}
	return g
}

func ownerFault(err error) fault.Fault {
	if errors.Is(err, ownership.ErrNodeGone) {
		return fault.Failed{Err: err}
	}
	return fault.Refused{Slice: -1, Err: err}
}

// hold keeps a pool usable although its input cannot be published.
func (p *pass) hold(g goal) goal {
	g.held = true
	request := p.request(p.server.Off())
	refusedWrite := func(writes plan.Plan) bool {
		return slices.ContainsFunc(writes.Steps(), func(s plan.Step) bool { return s.Verb != plan.Delete && p.refusals.has(s) })
	}
	var held plan.Plan
	base := p.history.base(p.stored.own)
	g.Target, held = p.reduce(request, base, p.planHold)
	if refusedWrite(held) && len(p.stored.newest) > 0 && !plan.Complete(p.stored.newest) {
		// The last good content cannot come back, so make do with what is stored.
		base = salvage(p.stored.own)
		g.Target, held = p.reduce(request, base, p.planHold)
	}

	// In a contested pool, a new slice or generation would spoil the other's.
	contested := p.input != nil && len(p.stored.foreign) > 0
	// Slices that the driver has yet to vouch for are not put back when someone deletes them.
	wiped := p.turn.Tentative && p.history.damaged(p.stored.newest)
	// Beside partitions that cannot go, an empty slice would free the counters of the lost ones.
	freesCounters := base.Salvaged && held.Creates() && slices.ContainsFunc(g.Bodies, target.SharesCounters)
	g.frozen = contested || wiped || freesCounters || refusedWrite(held) || len(p.denials) > 1 || p.ownerErr != nil && held.Creates()
	if g.frozen {
		return g
	}
	// Slices that cannot be deleted are of an older generation, or are bad news.
	if g.plan = held.Without(p.refusals.has); len(g.Bodies) == 0 && len(p.refusals.in(held)) > 0 {
		g.plan, g.frozen = plan.Plan{}, true
	}
	return g
}

// planHold goes back to the last usable generation if a newer one cannot be
// finished, because the server now refuses a slice that it once took.
func (p *pass) planHold(t target.Target) plan.Plan {
	forward := p.plan(t, 0)
	if len(p.refusals.in(forward)) == 0 {
		return forward
	}
	back, ok := plan.Revert(p.stored.own, p.targets(t), p.history.usableRevision)
	if !ok || len(p.refusals.in(back)) > 0 || p.writer.Unanswered.Collide(back, p.stored.own, p.sliceName) {
		return forward
	}
	return back
}

// reduce gives published content the bad news, and gives up more of each slice
// for as long as the server is known to refuse it.
func (p *pass) reduce(r target.Request, base target.Base, planFor func(target.Target) plan.Plan) (target.Target, plan.Plan) {
	base.Limits = map[int]target.Limit{}
	var newest int64
	if len(p.stored.newest) > 0 {
		newest = p.stored.newest[0].Generation
	}
	for {
		t, origins := target.Reduced(r, base)
		writes, before := planFor(t), maps.Clone(base.Limits)
		for _, step := range writes.Steps() {
			if step.Verb == plan.Delete || !p.refusals.has(step) {
				continue
			}
			for i, b := range t.Bodies {
				if b.Identical(step.Body) {
					lossy := base.Bodies[origins[i]].Features().Has(r.Dropped&feature.Harmful) || len(r.Stripped) > 0
					base.Limits[origins[i]] = p.refusals.nextLimit(before[origins[i]], step, newest, lossy)
				}
			}
		}
		if maps.Equal(before, base.Limits) {
			return t, limitedFirst(writes, t, origins, base.Limits)
		}
	}
}

// limitedFirst sends a slice that was refused in another form ahead of the rest of
// its stage. If it is refused again, no linked partition has gone for nothing.
func limitedFirst(writes plan.Plan, t target.Target, origins []int, limits map[int]target.Limit) plan.Plan {
	if len(limits) == 0 {
		return writes
	}
	for _, step := range writes.Steps() {
		if i := slices.IndexFunc(t.Bodies, step.Body.Identical); i >= 0 && limits[origins[i]] != 0 {
			writes = writes.LedBy(step.Index)
		}
	}
	return writes
}

func (p *pass) request(dropped feature.Set) target.Request {
	return target.Request{
		Input: p.input, Devices: p.screened.Devices, Withheld: p.screened.Withheld, Dropped: dropped,
		Stripped: p.alterations.stripped, Reserved: p.history.reserved, Lost: p.history.lostSets(p.stored.own),
	}
}

// plan returns the writes that make the pool hold some content.
func (p *pass) plan(t target.Target, minGeneration int64) plan.Plan {
	in := plan.Input{Targets: p.targets(t), MinGeneration: minGeneration, Owner: p.ownerReference(), Observed: p.stored.own, Highest: p.history.highest}
	writes := plan.Pool(in)
	if len(t.Bodies) > 0 && p.writer.Unanswered.Collide(writes, p.stored.own, p.sliceName) {
		in.MinGeneration = max(minGeneration, p.writer.Unanswered.Spare(p.history.highest.Generation))
		writes = plan.Pool(in)
	}
	for _, step := range writes.Steps() {
		p.consider(refusalKey(step))
	}
	return writes
}

func (p *pass) targets(t target.Target) []plan.Target {
	targets, lost := make([]plan.Target, len(t.Bodies)), target.FormatLost(t.Lost)
	suspect := p.refusals.suspectAmong(t.Bodies)
	for i, b := range t.Bodies {
		p.consider(b.Key())
		targets[i] = plan.Target{
			Body: b, Lost: lost, Altered: p.writer.Answers.Altered(b), TaintsIgnored: p.server.Dropped.Has(feature.Taints),
			Suspect: i == suspect,
		}
	}
	return targets
}

// consider keeps what is known about some content from being forgotten after this pass.
func (p *pass) consider(key body.Key) {
	if p.relevant != nil {
		p.relevant.Insert(key)
	}
}

func (p *pass) minGeneration() int64 {
	if p.input == nil {
		return 0
	}
	return max(p.input.Generation, p.history.minGeneration)
}

// atomic reports whether the driver has asked for a new generation that has yet to begin.
func (p *pass) atomic() bool {
	return len(p.stored.newest) > 0 && p.stored.newest[0].Generation < p.minGeneration()
}

// arriving returns the devices that have to wait. One that is stored is not new to the pool.
func (p *pass) arriving() map[string]string {
	if p.input == nil || len(p.turn.Arrivals.From) == 0 {
		return nil
	}
	arriving := maps.Clone(p.turn.Arrivals.From)
	maps.DeleteFunc(arriving, func(name, _ string) bool { return p.input.Device(name) == nil })
	for device := range body.AllDevices(plan.Bodies(p.stored.newest)) {
		if !target.IsWithheld(device) {
			delete(arriving, device.Name)
		}
	}
	return arriving
}
