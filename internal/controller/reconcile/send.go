package reconcile

import (
	"context"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"

	"github.com/slicekeeper/slicekeeper/internal/kube/writer"
	"github.com/slicekeeper/slicekeeper/internal/pool/plan"
)

// tryPlan sends dry runs, and then lets the rate limiter recover. If that holds up the
// plan, the waiting is done before its first write, not while the pool is incomplete.
func (s *sender) tryPlan(ctx context.Context, writes plan.Plan, dryRuns []plan.Step) *Result {
	result := s.dryRun(ctx, dryRuns)
	if result != nil || s.wasRefused || s.server.advice.unavailable {
		return result
	}
	pause := s.env.Client.RefillTime(len(dryRuns), len(writes.Steps()))
	if pause > 0 && writes.Risky {
		select {
		case <-time.After(pause):
		case <-s.turn.Overtaken:
		case <-ctx.Done():
		}
	}
	return nil
}

func (s *sender) writeNews(ctx context.Context, n news) *Result {
	klog.FromContext(ctx).V(2).Info("Updating pool", "reason", "devices have to go off offer",
		"writes", len(n.plan.Steps()), "generation", n.plan.Revision.Generation)
	s.history.noteDetour(n.plan)
	s.history.noteTarget(n.target)

	result := s.send(ctx, s.batch(nil, n.plan.Stages...))
	s.refusals.accuse(n.plan)
	return result
}

func (s *sender) writePlan(ctx context.Context, a agenda) *Result {
	g := a.goal
	klog.FromContext(ctx).V(2).Info("Updating pool", "reason", reason(g, s.damage), "writes", len(g.plan.Steps()),
		"generation", g.plan.Revision.Generation, "slices", len(g.Bodies), "withheld", len(g.Withheld))
	if g.held {
		s.history.noteDetour(g.plan)
	}
	s.history.noteTarget(g.Target)

	denied := len(s.denials)
	result := s.send(ctx, s.batch(s.ownerReference(), a.news.first(g.plan.Stages)...))
	if !g.held {
		s.refusals.accuse(g.plan)
	}
	switch {
	case result != nil:
		return result
	case s.intent(g) != a.intent || len(s.denials) > denied: // A reply calls for another plan.
		return nil
	case s.env.View.Stale(s.turn.Name):
		return again()
	}
	s.executed, s.rivalry.achieved = a.intent, true
	s.last.remember(g, s.input, &s.server)
	return nil
}

// reason says for the log why a goal's plan is due.
func reason(g goal, damage string) string {
	switch {
	case damage != "":
		return "someone else has " + damage + " slices"
	case g.held:
		return "the input cannot be published, so the pool is held"
	case len(g.Bodies) == 0:
		return "the pool is not wanted"
	default:
		return "the input, the rules or the server's features differ from what is stored"
	}
}

// batch prepares stages for sending. Without an owner, references stay as they are.
func (s *sender) batch(owner *metav1.OwnerReference, stages ...[]plan.Step) writer.Batch {
	// Each taint's time is found in what is stored, or was before a wipe.
	earlier := plan.Bodies(s.stored.newest)
	if !plan.Complete(s.stored.newest) {
		earlier = slices.Concat(earlier, s.history.usable, plan.Bodies(s.stored.own))
	}
	return writer.Batch{
		Stages:    stages,
		BadNews:   s.badNews,
		Renderer:  plan.NewRenderer(s.env.Scope, s.turn.Name, owner, earlier),
		Overtaken: s.turn.Overtaken,
	}
}

func (s *sender) dryRun(ctx context.Context, steps []plan.Step) *Result {
	batch := s.batch(s.ownerReference(), steps)
	batch.DryRun, batch.BadNews = true, false
	return s.send(ctx, batch)
}

// send is the one place where a pass writes.
func (s *sender) send(ctx context.Context, batch writer.Batch) *Result {
	report := s.writer.Send(ctx, batch)
	for _, success := range report.Successes {
		s.advanced = true
		s.alterations.noteReply(&s.server, success, s.writer.Answers)
	}
	failures := report.Failures
	if batch.DryRun {
		var ignored []writer.Failure
		failures, ignored = s.server.advice.heed(ctx, report)
		if len(ignored) > 0 { // That slice goes first, in case the refusal was about its content after all.
			s.refusals.suspect = ignored[0].Step.Index
		}
	} else {
		// Whether or not it was answered, that generation is no rival's.
		s.rivalry.generation = max(s.rivalry.generation, batch.Stages[0][0].Generation)
		s.history.noteWrites(report)
		s.refusals.confirmSuspect(report.Failures)
	}

	result := s.handle(failures)
	switch {
	case result != nil:
		s.observe()
		s.writer.Control(ctx, batch, report.Failures, s.stored.own)
	case report.Unfinished && len(report.Failures) == 0:
		s.observe()
		result = again()
	}
	return result
}
