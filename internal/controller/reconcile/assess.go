package reconcile

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slicekeeper/slicekeeper/internal/pool/plan"
)

// agenda is what a step may have to send, and the situation that picks from it.
type agenda struct {
	situation situation

	goal   goal
	intent intent
	news   news

	fences, probes, dryRuns []plan.Step
	// newsFixes and planFixes are nil unless those writes would be repairs.
	newsFixes, planFixes []fix
}

// assess works out where the pool stands.
func (p *pass) assess(now time.Time) agenda {
	lacks, g := p.lacks(), goal{frozen: true}
	if lacks.remedy() == nothingNeeded {
		g = p.goal()
	}
	a := agenda{goal: g, intent: p.intent(g)}
	a.fences = p.writer.Unanswered.Fences(g.plan, p.stored.own, p.sliceName)
	switch {
	case g.patched && len(a.fences) == 0:
		a.news = patchNews(g)
	case g.frozen || g.held || !g.plan.Empty():
		a.news = p.news(g.frozen || p.pacing.failed)
	}
	if !p.server.advice.unavailable {
		a.probes = p.server.probes(g)
		a.dryRuns = p.writer.Answers.DryRuns(g.plan, p.stored.newest, p.alterations.rehearse)
	}
	if p.rivalry.isRepair(a.intent, p.turn.Stray, p.stored.newest) {
		a.newsFixes = fixesOf(a.news.plan, p.writer.Unanswered)
		a.planFixes = fixesOf(g.plan, p.writer.Unanswered)
	}

	// A lost write may be about to offer a device that has since become bad news.
	mayBecomeNews := p.turn.Urgent && len(p.writer.Unanswered) > 0
	p.lastNews = a.news
	p.badNews = a.news.pending || p.screened.Unfinished || mayBecomeNews

	a.situation = situation{
		lacks:           lacks,
		news:            a.news.state(g, p.stored, p.pacing.failed || p.wasRefused),
		plan:            a.planState(p.executed),
		needsFences:     len(a.fences) > 0,
		needsOwnerCheck: !p.ownerChecked && setsOwner(g.plan, p.ownerReference()),
		needsProbes:     len(a.probes) > 0,
		needsDryRuns:    len(a.dryRuns) > 0,
		gatesInDoubt:    p.server.unconfirmed(p.stored, g) != 0,
		mustMakeWay:     !p.badNews && p.pacing.mustMakeWay(p.turn.Turn),
		freshNews:       p.badNews && a.intent.revision != p.rivalry.intent.revision,
		resumeAt:        p.pacing.resumeAt(p.badNews),
		confirmAt:       p.env.Server.PostponedUntil(),
		rivalDoneAt:     p.rivalry.finishedBy(p.stored.newest, now),
		newsRepairAt:    p.rivalry.damper.due(a.newsFixes),
		planRepairAt:    p.rivalry.damper.due(a.planFixes),
	}
	return a
}

func (a agenda) planState(executed intent) planState {
	switch {
	case a.goal.plan.Empty():
		return planEmpty
	case a.intent == executed:
		return planUndone
	default:
		return planDue
	}
}

func (p *pass) lacks() lacks {
	l := lacks{
		view:     p.env.View.Stale(p.turn.Name),
		list:     p.listErr != nil,
		verdicts: p.screened.Unfinished,
		cause:    p.alterations.suspected != 0,
	}
	// Only a pool that is to get its input needs the rest.
	if p.input != nil && len(p.obstacles()) == 0 {
		_, ownerKnown := p.env.Owner.Get()
		l.owner = !ownerKnown && !p.ownerChecked
		l.layout = p.input.NeedsLayout() && p.server.mayAskForLayout() && p.inline()
	}
	return l
}

func (p *pass) intent(g goal) intent {
	owner, _ := p.env.Owner.Get()
	return intent{
		revision:    p.turn.Revision,
		refusals:    p.refusals.changes,
		alterations: p.alterations.changes,
		arriving:    len(g.arriving),
		dropped:     p.server.Off(),
		layout:      p.server.Layout,
		held:        g.held,
		owner:       owner,
	}
}

// setsOwner reports whether a plan would store the owner's UID.
func setsOwner(writes plan.Plan, owner *metav1.OwnerReference) bool {
	return slices.ContainsFunc(writes.Steps(), func(s plan.Step) bool {
		return s.Verb == plan.Create || s.Verb == plan.Update && !plan.OwnedBy(s.Old, owner)
	})
}
