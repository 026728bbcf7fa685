package reconcile

import (
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"

	"github.com/slicekeeper/slicekeeper/internal/async/chans"
	"github.com/slicekeeper/slicekeeper/internal/async/workqueue"
	"github.com/slicekeeper/slicekeeper/internal/controller/filtering"
	"github.com/slicekeeper/slicekeeper/internal/controller/status"
	"github.com/slicekeeper/slicekeeper/internal/pool/body"
	"github.com/slicekeeper/slicekeeper/internal/pool/fault"
	"github.com/slicekeeper/slicekeeper/internal/pool/feature"
	"github.com/slicekeeper/slicekeeper/internal/pool/input"
	"github.com/slicekeeper/slicekeeper/internal/pool/plan"
)

// maxSteps is far more than any pass takes. It keeps a server with ever new
// answers from holding a worker.
const maxSteps = 64

// pass is one run of a [Reconciler].
type pass struct {
	*Reconciler
	turn Turn
	// input is nil if the pool is to have no slices.
	input    *input.Input
	screened filtering.Result
	server   feature.Knowledge
	stored   observation

	// listErr is why the view is stale, and ownerErr why no slice may be created.
	listErr, ownerErr error
	ownerChecked      bool
	// denials holds the writes for which the client has lacked a right.
	denials []fault.Fault
	// relevant holds the keys of the content that the pass has considered.
	relevant sets.Set[body.Key]
	// unadvised is set once the server has turned out to answer no dry runs.
	unadvised bool
	// lastNews is the bad news as of the latest step.
	lastNews news
	// executed is the intent of the plan that it has carried out.
	executed intent

	// These go into the result.
	badNews, advanced, madeWay, wasRefused bool
	notice                                 fault.Fault
	// damage is what the pass repairs, if anything.
	damage string
}

// observation is the pool's slices as of one version of the view.
type observation struct {
	own, newest, foreign []*plan.Slice
	version              uint64
}

func newPass(r *Reconciler, turn Turn) *pass {
	p := &pass{Reconciler: r, turn: turn, input: turn.Input, badNews: turn.Urgent}
	if turn.Duty.Withdrawn != nil {
		p.input = nil
	}
	return p
}

func (p *pass) run(ctx context.Context) Result {
	if p.turn.Duty.StandBy {
		p.observe()
		p.badNews = false
		p.rivalry.settle(intent{}, p.history.highest.Generation)
		return Result{Outcome: status.Outcome{State: status.Published, Final: true}}
	}
	if at := p.pacing.resumeAt(p.turn.Urgent); time.Now().Before(at) && !p.turn.Unscreened {
		p.observe()
		return later(at)
	}
	// Bad news tries its luck without a list, which could hang.
	if !p.turn.Urgent && !p.turn.Unscreened || p.pacing.newsWasStale {
		p.refresh(ctx)
	}
	p.reconsider()
	p.observe()
	p.screenDevices(ctx)
	for range maxSteps {
		if ctx.Err() != nil {
			break
		}
		if result := p.step(ctx); result != nil {
			return *result
		}
		p.observe()
	}
	return Result{Next: workqueue.Next{Backoff: true}}
}

// step does the one thing that is due first. Without a result it has learnt or
// written something, and the pool needs another look.
func (p *pass) step(ctx context.Context) *Result {
	// The goal cannot be worked out before every prerequisite is met.
	prerequisite := p.prerequisite()
	g := goal{frozen: true}
	if prerequisite == nil {
		g = p.goal()
	}
	fences := p.writer.Unanswered.Fences(g.plan, p.stored.own, p.sliceName)
	var news news
	if g.patched && len(fences) == 0 {
		news = patchNews(g)
	} else if g.frozen || g.held || !g.plan.Empty() {
		news = p.news(g.frozen || p.pacing.failed)
	}
	p.lastNews = news
	// A lost write may be about to offer a device that has since become bad news.
	lost := len(p.writer.Unanswered) > 0
	p.badNews = news.pending || p.screened.Unfinished || p.turn.Urgent && lost

	if at := p.pacing.resumeAt(p.badNews); time.Now().Before(at) {
		return new(later(at))
	}
	carried := len(fences) == 0 && p.carries(g, news)
	switch {
	case !news.plan.Empty() && !carried:
		return p.sendNews(ctx, g, news)
	case prerequisite != nil:
		return prerequisite(ctx)
	case len(fences) > 0:
		return p.send(ctx, [][]plan.Step{fences}, false)
	case (!news.pending || g.plan.Empty()) && p.mustConfirm(g):
		return p.confirm(ctx, g)
	case g.plan.Empty():
		return p.conclude(g)
	default:
		return p.pursue(ctx, g, news)
	}
}

// pursue takes the next step towards a goal.
func (p *pass) pursue(ctx context.Context, g goal, news news) *Result {
	if p.executed == p.intent(g) { // Someone interfered. The next pass starts from the newest input.
		return &Result{Next: workqueue.Now()}
	}
	if p.mustMakeWay() {
		return new(p.makeWay())
	}
	if result := p.awaitRival(g, g.plan); result != nil {
		return result
	}
	if !p.ownerChecked && slices.ContainsFunc(g.plan.Steps(), p.setsOwner) {
		return p.checkOwner(ctx)
	}
	if probes := p.featureProbes(g); len(probes) > 0 {
		return p.ask(ctx, maxAskWait, func() *Result { return p.sendProbes(ctx, g, probes) })
	}
	if dryRuns := p.dryRuns(g.plan); len(dryRuns) > 0 && !news.pending {
		return p.sendDryRuns(ctx, g.plan, dryRuns)
	}

	klog.FromContext(ctx).V(2).Info("Updating pool", "reason", p.reason(g), "writes", len(g.plan.Steps()),
		"generation", g.plan.Revision.Generation, "slices", len(g.Bodies), "withheld", len(g.Withheld))
	return p.execute(ctx, g, news)
}

// reconsider forgets what the server has said if it may have changed its mind.
func (p *pass) reconsider() {
	var connection uint64
	p.server, connection = p.env.Server.Knowledge()
	reconnected := connection != p.connection
	if reconnected || p.refusals.due() {
		p.refusals.retry()
	}
	if reconnected || !p.recheckAt.IsZero() && !time.Now().Before(p.recheckAt) {
		if p.recheckAt = (time.Time{}); p.writer.Answers.Doubt() {
			p.rivalry.achieved = false
		}
		p.alterations.forget()
	}
	p.server, p.connection = p.alterations.over(p.server), connection
}

// learn adds to what is known about the server, for this pass and for all pools.
func (p *pass) learn(answers feature.Knowledge) {
	p.server = p.server.With(answers)
	p.env.Server.Learn(answers, p.connection)
}

// observe takes the pool's slices from the view.
func (p *pass) observe() {
	all, version := p.env.View.Pool(p.turn.Name)
	p.stored = observation{version: version}
	for _, slice := range all {
		if p.env.Scope.Owns(&slice.Meta, p.turn.Input != nil) {
			p.stored.own = append(p.stored.own, slice)
		} else {
			p.stored.foreign = append(p.stored.foreign, slice)
		}
	}
	p.stored.newest = plan.Newest(p.stored.own)

	first := !p.history.observed
	p.writer.Unanswered.Prune(p.stored.own)
	p.history.observe(p.stored.own, p.stored.newest, p.wantsNoSlice() || p.writer.Unanswered.MayDelete(p.stored.newest))
	p.history.noteRaises(p.turn.Raises)
	if first {
		p.rivalry.generation = p.history.highest.Generation
	}
}

func (p *pass) wantsNoSlice() bool { return !p.input.Unknown() && len(p.input.Content()) == 0 }

// screenDevices applies taint edits and rules: to what is published, if the driver's own devices are unknown.
func (p *pass) screenDevices(ctx context.Context) {
	bodies := p.input.Content()
	if p.input.Unknown() {
		bodies = slices.Concat(p.history.base(p.stored.own).Bodies, plan.Bodies(p.stored.newest))
	}
	p.screened = p.screen.Run(ctx, p.turn.Name, bodies, p.turn.Taints, p.turn.Rules)
	p.last.follow(p.input, p.screened, p.pacing.madeWay)
}

// mustMakeWay never gives up a full turn twice in a row, or a stream of bad news would starve other work.
func (p *pass) mustMakeWay() bool {
	return !p.badNews && (p.turn.Brief || !p.pacing.madeWay && chans.Closed(p.turn.Overtaken))
}

// makeWay ends the pass so that other pools can have a turn.
func (p *pass) makeWay() Result {
	p.madeWay = true
	return Result{Next: workqueue.Now()}
}

func later(at time.Time) Result { return Result{Next: workqueue.Next{At: at}} }
