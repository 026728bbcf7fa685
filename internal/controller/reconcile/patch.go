package reconcile

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/slicekeeper/slicekeeper/internal/controller/filtering"
	"github.com/slicekeeper/slicekeeper/internal/pool/body"
	"github.com/slicekeeper/slicekeeper/internal/pool/feature"
	"github.com/slicekeeper/slicekeeper/internal/pool/input"
	"github.com/slicekeeper/slicekeeper/internal/pool/plan"
	"github.com/slicekeeper/slicekeeper/internal/pool/target"
)

// lastTarget is the target that the pool has reached, for as long as the input
// differs from it only in single devices. Patching it spares a large pool from
// being worked out anew for each taint.
type lastTarget struct {
	// target is nil if there is none to patch.
	target   *target.Target
	settings input.Settings
	// connection and dropped are those of the server which it was made for.
	connection uint64
	dropped    feature.Set
	// changed holds the devices that have been replaced since.
	changed []body.Device
}

// follow takes in how the input has changed since the last pass.
func (l *lastTarget) follow(in *input.Input, screened filtering.Result, madeWay bool) {
	switch {
	case in == nil || len(in.Problems) > 0 || in.Settings != l.settings || !screened.Replaced:
		*l = lastTarget{}
	case len(l.changed) == 0:
		l.changed = screened.Changed
	case !madeWay || len(screened.Changed) > 0: // The last pass did not get its patch through.
		*l = lastTarget{}
	}
}

// remember notes that a goal is stored.
func (p *pass) remember(g goal) {
	if p.last = (lastTarget{}); p.input == nil || g.held || len(g.Faults)+len(g.arriving) > 0 {
		return
	}
	// Slices that were cut in two for a taint have to be joined when it goes.
	if p.input.Inventory || len(g.Bodies) == len(p.input.Bodies) {
		p.last = lastTarget{target: &g.Target, settings: p.input.Settings, connection: p.connection, dropped: p.server.Dropped}
	}
}

// patchedGoal returns the goal if a patch of the last target gives it, and the
// stored slices are still those of that target.
func (p *pass) patchedGoal() (g goal, ok bool) {
	last := p.last.target
	if last == nil || p.last.connection != p.connection || p.last.dropped != p.server.Dropped ||
		len(p.turn.Arrivals.From)+len(p.refusals.steps) > 0 || p.alterations.exist() || p.atomic() || p.pacing.failed && len(p.last.changed) > 0 ||
		!plan.Complete(p.stored.newest) || !slices.EqualFunc(p.stored.newest, last.Bodies, func(s *plan.Slice, b body.Body) bool { return s.Body.Equivalent(b) }) {
		return goal{}, false
	}
	if g.Target, ok = target.Patch(*last, p.last.changed, p.server.Dropped); !ok {
		return goal{}, false
	}
	g.plan, g.patched = p.plan(g.Target, 0), true
	return g, !slices.ContainsFunc(g.plan.Steps(), func(s plan.Step) bool { return s.Verb != plan.Update || s.Revision != s.Old.Revision || p.setsOwner(s) })
}

// patchNews finds the bad news in the plan of a patch, which keeps each device in its place.
func patchNews(g goal) news {
	n := news{slices: sets.New[string](), wanted: g.Bodies}
	for _, step := range g.plan.Steps() {
		for i, device := range step.Body.Devices() {
			if input.Sickened(step.Old.Body.Devices()[i], device) {
				n.pending = true
				n.slices.Insert(step.Old.Meta.Name)
			}
		}
	}
	return n
}
