package reconcile

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/slicekeeper/slicekeeper/internal/pool/body"
	"github.com/slicekeeper/slicekeeper/internal/pool/plan"
	"github.com/slicekeeper/slicekeeper/internal/pool/target"
)

// news is the least that takes off offer what the input, the taints and the
// rules say has to go. It changes nothing else, so it needs no dry run.
type news struct {
	pending bool
	// plan is empty if the server is known to refuse it, or a slice has to be cut in two for it.
	plan plan.Plan
	// needsRoom is set in the second case.
	needsRoom bool
	// slices names the slices that it is about.
	slices sets.Set[string]
	// target is what the slices hold afterwards.
	target target.Target
	// wanted is what they would hold if the server refused nothing.
	wanted []body.Body
}

// news works out the bad news for the stored slices. Unless it is the last
// resort, it leaves a slice that is too full for a taint to the goal.
func (p *pass) news(lastResort bool) (n news) {
	newest := p.stored.newest
	if len(newest) == 0 {
		return news{}
	}
	spare := p.writer.Unanswered.Spare(p.history.highest.Generation)
	planFor := func(t target.Target) plan.Plan {
		if n.wanted == nil {
			n.wanted = t.Bodies
		}
		if len(t.Bodies) != len(newest) {
			n.pending, n.needsRoom = true, true
			return plan.Plan{}
		}
		writes := plan.Reduce(newest, p.targets(t), spare)
		n.pending = n.pending || !writes.Empty()
		// A lost write could bring back a partition that overlaps one which goes.
		threatened := p.writer.Unanswered.Threaten(writes, p.stored.own, p.sliceName)
		if threatened && slices.ContainsFunc(writes.Steps(), plan.Step.FreesCounters) {
			return plan.Renew(newest, p.targets(t), spare)
		}
		return writes
	}
	// A gate that was off is taken to be off still: asking would take a request.
	request := p.request(p.server.Dropped)
	t, writes := p.reduce(request, target.Base{Bodies: plan.Bodies(newest), Fixed: lastResort}, planFor)

	n.target, n.slices = t, sets.New[string]()
	for _, step := range writes.Steps() {
		if !step.Body.Identical(step.Old.Body) {
			n.slices.Insert(step.Old.Meta.Name)
		}
	}
	// A generation that cannot be finished would take all devices off offer.
	spoils := writes.Revision.Generation > newest[0].Generation && len(p.refusals.in(writes)) > 0
	if !spoils && !p.denials.stopBadNews() {
		n.plan = writes.Without(p.refusals.has)
	}
	return n
}

// state says whether the goal's own plan can deliver the bad news, which saves a
// write. After a failure, nothing else gets to ride along.
func (n news) state(g goal, stored observation, afterFailure bool) newsState {
	switch {
	case !n.pending:
		return noNews
	case n.plan.Empty() && n.needsRoom:
		return newsInPlan
	case n.plan.Empty():
		return newsRefused
	case afterFailure || g.plan.Empty() || !n.leads(g, stored):
		return newsAlone
	default:
		return newsEitherWay
	}
}

// leads reports whether the first stage of a goal's plan delivers the bad news.
func (n news) leads(g goal, stored observation) bool {
	if len(g.Bodies) == 0 {
		return len(stored.own) == len(stored.newest) // Older generations would be deleted first.
	}
	delivered := 0
	for _, step := range g.plan.Stages[0] {
		if step.Verb == plan.Update && n.slices.Has(step.Old.Meta.Name) {
			delivered++
		}
	}
	return delivered == len(n.slices) || g.plan.Revision.Generation > stored.newest[0].Generation
}

// first returns the stages with the steps that carry bad news ahead of the others.
func (n news) first(stages [][]plan.Step) [][]plan.Step {
	var carrying, others []plan.Step
	for _, step := range stages[0] {
		if step.Old != nil && n.slices.Has(step.Old.Meta.Name) {
			carrying = append(carrying, step)
		} else {
			others = append(others, step)
		}
	}
	return slices.Concat([][]plan.Step{append(carrying, others...)}, stages[1:])
}
