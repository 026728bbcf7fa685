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
	case in == nil || len(in.Problems) > 0 || in.Kept.Any() || in.Settings != l.settings || !screened.Replaced:
		*l = lastTarget{}
	case len(l.changed) == 0:
		l.changed = screened.Changed
	case !madeWay || len(screened.Changed) > 0: // The last pass did not get its patch through.
		*l = lastTarget{}
	}
}

// remember notes that the goal for an input is stored.
func (l *lastTarget) remember(g goal, in *input.Input, s *server) {
	*l = lastTarget{}
	if in == nil || in.Kept.Any() || g.held || len(g.Faults) > 0 || len(g.arriving) > 0 {
		return
	}
	// Slices that were cut in two for a taint have to be joined when it goes.
	if in.Inventory || len(g.Bodies) == len(in.Bodies) {
		*l = lastTarget{target: &g.Target, settings: in.Settings, connection: s.connection, dropped: s.Dropped}
	}
}

// holds reports whether the target is what is stored, and was made for this server.
func (l *lastTarget) holds(newest []*plan.Slice, s *server) bool {
	if l.target == nil || l.connection != s.connection || l.dropped != s.Dropped || !plan.Complete(newest) {
		return false
	}
	return slices.EqualFunc(plan.Bodies(newest), l.target.Bodies, body.Body.Equivalent)
}

// patchedGoal returns the goal if a patch of the last target gives it.
func (p *pass) patchedGoal() (goal, bool) {
	troubled := len(p.refusals.steps) > 0 || p.alterations.exist() || p.pacing.failed && len(p.last.changed) > 0
	if troubled || len(p.turn.Arrivals.From) > 0 || p.atomic() || !p.last.holds(p.stored.newest, &p.server) {
		return goal{}, false
	}
	patched, ok := target.Patch(*p.last.target, p.last.changed, p.server.Dropped)
	if !ok {
		return goal{}, false
	}
	writes := p.plan(patched, 0)
	inPlace := !slices.ContainsFunc(writes.Steps(), func(s plan.Step) bool {
		return s.Verb != plan.Update || s.Revision != s.Old.Revision
	})
	return goal{Target: patched, plan: writes, patched: true}, inPlace && !setsOwner(writes, p.ownerReference())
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
