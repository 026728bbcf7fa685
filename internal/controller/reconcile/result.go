package reconcile

import (
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/slicekeeper/slicekeeper/internal/async/workqueue"
	"github.com/slicekeeper/slicekeeper/internal/controller/moves"
	"github.com/slicekeeper/slicekeeper/internal/controller/status"
	"github.com/slicekeeper/slicekeeper/internal/kube/cache"
	"github.com/slicekeeper/slicekeeper/internal/pool/body"
	"github.com/slicekeeper/slicekeeper/internal/pool/fault"
	"github.com/slicekeeper/slicekeeper/internal/pool/feature"
	"github.com/slicekeeper/slicekeeper/internal/pool/plan"
	"github.com/slicekeeper/slicekeeper/internal/pool/target"
)

func again() *Result             { return &Result{Next: workqueue.Now()} }
func later(at time.Time) *Result { return &Result{Next: workqueue.Next{At: at}} }
func backOff() *Result           { return &Result{Next: workqueue.Next{Backoff: true}} }

// givenWay ends a pass so that other pools can have a turn.
func givenWay() *Result { return &Result{Next: workqueue.Now(), madeWay: true} }

// outdoneBy ends a pass whose repair has to wait, as a rival keeps undoing them.
func outdoneBy(manager string, until time.Time) *Result {
	return &Result{
		Outcome: status.Outcome{State: status.Failed, Final: true},
		Faults:  []fault.Fault{fault.Rival{Manager: manager}},
		Next:    workqueue.Next{At: until},
	}
}

// conclude judges a pool for which there is nothing left to write.
func (p *pass) conclude(g goal, now time.Time) *Result {
	if p.writer.Unanswered.NeedList(p.stored.own) {
		p.env.View.MarkStale(p.turn.Name)
		return nil
	}
	p.rivalry.settle(p.intent(g), p.history.highest.Generation)
	if len(p.denials) == 0 { // Or the next 403 would be taken for a stale view again, and end the backoff.
		p.pacing.staleRetries = 0
	}
	serverBound := p.stored.exposed() != 0 || p.input.NeedsLayout() && p.inline()
	r := &Result{Outcome: status.Outcome{Final: true, Withheld: g.Withheld, ServerBound: serverBound}}

	switch {
	case len(g.obstacles) > 0:
		p.concludeHeld(g, r, now)
	case len(g.arriving) > 0:
		from := slices.Min(slices.Collect(maps.Values(g.arriving)))
		r.Final = p.turn.Arrivals.InVain
		r.Faults = []fault.Fault{fault.Move{From: from, Devices: slices.Sorted(maps.Keys(g.arriving))}}
	case len(g.Bodies) == 0 && len(p.stored.own) > 0: // Finalizers hold the slices.
		r.Final = false
	case p.turn.Input != nil && p.turn.Role.Withdrawn != nil:
		r.State, r.Faults = status.Failed, []fault.Fault{fault.Imposed{Err: p.turn.Role.Withdrawn}}
	default:
		p.concludeStored(g, r, now)
	}
	p.alterations.rehearse = false
	if p.alterations.exist() {
		p.recheck.plan(now)
	}
	r.Next.At = earliest(r.Next.At, p.refusals.retryAt, p.recheck.at)
	if p.server.unconfirmed(p.stored, g) != 0 {
		r.Next.At = earliest(r.Next.At, p.env.Server.PostponedUntil())
	}
	return r
}

func (p *pass) concludeHeld(g goal, r *Result, now time.Time) {
	r.State, r.Faults = status.Failed, g.obstacles
	if is[fault.Failed](g.obstacles[0]) { // The Node is gone.
		r.State, r.Final = status.Pending, false
	}
	// Only polling tells when a right is granted or the Node is back.
	r.Next.Backoff = len(p.denials) > 0 || p.ownerErr != nil
	if p.lastNews.pending {
		p.refusals.hurry(0, now)
	}
	if is[fault.Refused](g.obstacles[0]) && p.refusals.retryAt.IsZero() && !r.Next.Backoff {
		p.recheck.plan(now)
	}
}

func (p *pass) concludeStored(g goal, r *Result, now time.Time) {
	r.State, r.Faults = status.Published, slices.Concat(g.Faults, p.droppedFields(g))
	if p.screened.Failure != nil {
		r.Faults = slices.Insert(r.Faults, 0, fault.Fault(*p.screened.Failure))
	}
	if len(r.Faults) > 0 {
		r.State = status.Degraded
	}
	if !slices.ContainsFunc(r.Faults, is[fault.Refused]) {
		p.refusals.reset()
		p.rivalry.intent = p.intent(g)
	}
	if slices.ContainsFunc(r.Faults, is[fault.FeatureGate]) || slices.ContainsFunc(r.Faults, is[fault.Dropped]) {
		p.recheck.plan(now)
	} else if !p.alterations.exist() {
		p.recheck = recheck{}
	}

	p.stored.share(g.Bodies, p.env.View, p.turn.Name)
	p.history.observe(p.stored.own, p.stored.newest, wantsNoSlice(p.input))
	p.last.remember(g, p.input, &p.server)
	p.writer.ForgetFailures()
	p.writer.Answers.Lapse()
	p.history.minGeneration, p.history.reserved, p.history.lost = 0, g.Reserved, g.Lost

	// A stray pool is remembered for a while, to notice if someone keeps creating it.
	if at := p.rivalry.damper.forgetsAt(); p.turn.Input == nil && now.Before(at) {
		r.Next.At = at
	}
}

// share saves memory: it lets the view and the observation use the target's copy of what is stored.
func (o observation) share(bodies []body.Body, view *cache.View, pool string) {
	for i, slice := range o.newest {
		if !slice.Body.Shares(bodies[i]) && slice.Body.Identical(bodies[i]) {
			shared := *slice
			shared.Body = bodies[i]
			o.newest[i] = &shared
			view.Share(pool, &shared)
		}
	}
}

// droppedFields describes each slice that is not stored whole.
func (p *pass) droppedFields(g goal) (faults []fault.Fault) {
	renderer := plan.NewRenderer(p.env.Scope, p.turn.Name, nil, nil)
	describe := func(i int, desired, actual body.Body) {
		step := plan.Step{Index: i, Body: desired}
		if count := len(p.stored.newest); count > 0 {
			step.Old = p.stored.newest[min(i, count-1)]
			step.Revision = step.Old.Revision
		}
		dropped := fault.Dropped{Slice: i, Desired: renderer.Object(step)}
		step.Body = actual
		dropped.Actual = renderer.Object(step)
		faults = append(faults, dropped)
	}

	var gates feature.Set
	for i, b := range g.Bodies {
		if stored := p.stored.newest[i].Body; p.writer.Answers.Altered(b) != nil && !b.Equivalent(stored) {
			describe(i, b, stored)
			gates |= b.Features() &^ stored.Features() &^ target.Probed // Of those, the target tells.
		}
	}
	for _, name := range gates.All() {
		faults = append(faults, fault.FeatureGate{Gate: name})
	}
	// Drivers that cut their own slices look for this error, as they do with upstream.
	unsent := target.Unsent(p.server.Off())
	if p.input != nil && p.input.Inventory {
		unsent &= feature.EffectNone // No error about a gate tells of that.
	}
	for i, b := range p.input.Content() {
		if unsent == 0 {
			break
		}
		screened := b.WithDevices(p.screened.Devices[i])
		if screened.Features().Has(unsent) {
			describe(i, screened, screened.Without(unsent))
		}
	}
	return faults
}

// complete adds to a result what every pass has to say.
func (p *pass) complete(r *Result, now time.Time) {
	r.Revision, r.Version, r.BadNews = p.turn.Revision, p.stored.version, p.badNews
	r.Incomplete = len(p.stored.newest) > 0 && !plan.Complete(p.stored.newest)
	if p.lastNews.pending && len(r.Faults) > 0 {
		devices := target.Leaving(plan.Bodies(p.stored.newest), p.lastNews.wanted, p.server.Dropped)
		if len(devices) > 0 {
			r.StillOffered = true
			r.Faults = slices.Concat([]fault.Fault{fault.StillOffered{Devices: devices}}, r.Faults)
		}
	}
	r.Connection = p.server.connection
	switch {
	case r.Final && r.State == status.Failed:
		r.Progress = moves.GaveUp
	case slices.ContainsFunc(r.Faults, is[fault.Failed]):
		r.Progress = moves.Stalled
	}

	own, stale := p.stored.own, p.env.View.Stale(p.turn.Name)
	unanswered, until := p.writer.Unanswered.Devices(own)
	stored := sync.OnceValue(func() sets.Set[string] { return body.Names(plan.Bodies(own)) })
	r.MayHave = func(device string) bool { return stale || unanswered.Has(device) || stored().Has(device) }
	if now.Before(until) && !r.Next.Backoff {
		r.Next.At = earliest(r.Next.At, until)
	}
	r.Gone = p.turn.Input == nil && r.State == status.Published && len(own) == 0 && r.Next == workqueue.Next{}

	if p.relevant != nil {
		p.writer.Answers.KeepOnly(p.relevant)
		p.refusals.keepOnly(p.relevant, p.input.Device)
	}
}

func is[F fault.Fault](f fault.Fault) bool {
	_, ok := f.(F)
	return ok
}

// isDue reports whether a time is set and has come.
func isDue(at, now time.Time) bool { return !at.IsZero() && !now.Before(at) }

// earliest ignores zero times.
func earliest(times ...time.Time) (first time.Time) {
	for _, t := range times {
		if !t.IsZero() && (first.IsZero() || t.Before(first)) {
			first = t
		}
	}
	return first
}
