package reconcile

import (
	"context"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slicekeeper/slicekeeper/internal/async/workqueue"
	"github.com/slicekeeper/slicekeeper/internal/controller/status"
	"github.com/slicekeeper/slicekeeper/internal/kube/writer"
	"github.com/slicekeeper/slicekeeper/internal/pool/fault"
	"github.com/slicekeeper/slicekeeper/internal/pool/plan"
)

// sendDryRuns then lets the rate limiter recover. If that holds up the plan, the
// waiting is done before its first write, not while the pool is incomplete.
func (p *pass) sendDryRuns(ctx context.Context, writes plan.Plan, dryRuns []plan.Step) *Result {
	if result := p.send(ctx, [][]plan.Step{dryRuns}, true); result != nil || p.wasRefused || p.unadvised {
		return result
	}
	if pause := p.env.Client.RefillTime(len(dryRuns), len(writes.Steps())); pause > 0 && writes.Risky {
		select {
		case <-time.After(pause):
		case <-p.turn.Overtaken:
		case <-ctx.Done():
		}
	}
	return nil
}

// execute carries out a goal's plan.
func (p *pass) execute(ctx context.Context, g goal, n news) *Result {
	if g.held {
		p.history.noteDetour(g.plan)
	}
	p.history.noteTarget(g.Target)

	current, setbacks := p.intent(g), p.setbacks()
	result := p.send(ctx, n.first(g.plan.Stages), false)
	if !g.held {
		p.refusals.accuse(g.plan)
	}
	if result != nil || p.setbacks() != setbacks {
		return result
	}
	if p.env.View.Stale(p.turn.Name) {
		return &Result{Next: workqueue.Now()}
	}
	p.executed, p.rivalry.achieved = current, true
	p.remember(g)
	return nil
}

// setbacks changes whenever a reply has given the pass a reason to plan anew.
func (p *pass) setbacks() [5]int {
	return [5]int{p.refusals.changes, p.alterations.changes, len(p.denials), int(p.server.Off()), int(p.server.Layout)}
}

func (p *pass) send(ctx context.Context, stages [][]plan.Step, dryRun bool) *Result {
	owner := p.ownerReference()
	if stages[0][0].IsFence() {
		owner = nil
	}
	return p.sendAs(ctx, p.renderer(owner), stages, dryRun)
}

// sendAs returns a result if the pass cannot go on.
func (p *pass) sendAs(ctx context.Context, renderer plan.Renderer, stages [][]plan.Step, dryRun bool) *Result {
	if !dryRun { // Whether or not it is answered, that generation is no rival's.
		p.rivalry.generation = max(p.rivalry.generation, stages[0][0].Generation)
	}
	batch := writer.Batch{Stages: stages, DryRun: dryRun, BadNews: p.badNews && !dryRun, Renderer: renderer, Overtaken: p.turn.Overtaken}
	report := p.writer.Send(ctx, batch)
	p.advanced = p.advanced || len(report.Successes) > 0
	for _, success := range report.Successes {
		p.noteReply(success)
	}
	failures := report.Failures
	if dryRun {
		failures = p.heed(ctx, report)
	} else {
		p.history.noteWrites(report)
	}

	if result := p.handle(failures); result != nil {
		p.observe()
		p.writer.Control(ctx, batch, report.Failures, p.stored.own)
		return result
	}
	if report.Unfinished && len(report.Failures) == 0 {
		p.observe()
		return &Result{Next: workqueue.Now()}
	}
	return nil
}

// renderer finds each taint's time in what is stored, or was before a wipe.
func (p *pass) renderer(owner *metav1.OwnerReference) plan.Renderer {
	earlier := plan.Bodies(p.stored.newest)
	if !plan.Complete(p.stored.newest) {
		earlier = slices.Concat(earlier, p.history.usable, plan.Bodies(p.stored.own))
	}
	return plan.NewRenderer(p.env.Scope, p.turn.Name, owner, earlier)
}

func (p *pass) sliceName(step plan.Step) string { return plan.Name(p.env.Scope, p.turn.Name, step) }

func (p *pass) intent(g goal) intent {
	owner, _ := p.env.Owner.Get()
	return intent{
		revision: p.turn.Revision, refusals: p.refusals.changes, alterations: p.alterations.changes, arriving: len(g.arriving),
		dropped: p.server.Off(), layout: p.server.Layout, held: g.held, owner: owner,
	}
}

// awaitRival returns a result if some writes have to wait for another writer.
// Our own work never waits long, nor does a first repair, and fresh bad news not at all.
func (p *pass) awaitRival(g goal, writes plan.Plan) *Result {
	current, newest := p.intent(g), p.stored.newest
	fresh := p.badNews && current.revision != p.rivalry.intent.revision
	if at := p.rivalry.finishedBy(newest); time.Now().Before(at) && !fresh {
		return new(later(at))
	}
	if p.rivalry.isRepair(current, p.turn.Stray, newest) && !p.writer.Unanswered.Explain(writes) {
		fixes, rival := fixesOf(writes), fault.Rival{Manager: lastWriter(newest)}
		at, suspected := p.rivalry.damper.due(fixes)
		if time.Now().Before(at) {
			return &Result{Outcome: status.Outcome{State: status.Failed, Final: true}, Faults: []fault.Fault{rival}, Next: workqueue.Next{At: at}}
		}
		if suspected {
			p.notice = rival
		}
		p.rivalry.damper.repaired(fixes)
		if p.damage = "changed"; fixes[0].verb == plan.Create {
			p.damage = "deleted"
		}
		p.env.Repaired(p.damage)
	}
	p.rivalry.begin(current, p.history.highest.Generation)
	return nil
}

// reason says for the log why a goal's plan is due.
func (p *pass) reason(g goal) string {
	switch {
	case p.damage != "":
		return "someone else has " + p.damage + " slices"
	case g.held:
		return "the input cannot be published, so the pool is held"
	case len(g.Bodies) == 0:
		return "the pool is not wanted"
	default:
		return "the input, the rules or the server's features differ from what is stored"
	}
}
