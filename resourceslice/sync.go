package resourceslice

import (
	"context"
	"errors"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slicekeeper/slicekeeper/internal/apiclient"
	"github.com/slicekeeper/slicekeeper/internal/plan"
	"github.com/slicekeeper/slicekeeper/internal/workqueue"
)

// recheckInterval is how often a degraded pool asks the server again, in case a
// change of its configuration did not break our watch.
const recheckInterval = 10 * time.Minute

// run takes the pool one plan closer to its input.
func (j *job) run(ctx context.Context) result {
	if wait := time.Until(j.notBefore); wait > 0 {
		return result{state: StatePending, after: wait}
	}
	j.renewAttempt()
	if err := j.catchUp(ctx); err != nil {
		return j.failed(err)
	}
	if !j.managed {
		j.observe()
		return result{}
	}
	if _, known := j.c.ownerUID.Get(); !known && j.input != nil && j.attempt.fallback == publishAll {
		if err := j.checkOwner(ctx); err != nil {
			return j.failed(err)
		}
	}
	for {
		r, err := j.pass(ctx)
		if err != nil {
			return j.failed(err)
		}
		if r != nil {
			return *r
		}
	}
}

// pass plans, and takes the next step. Without a result it has learned or
// written something, and wants to plan again. Each step is taken once in a job.
func (j *job) pass(ctx context.Context) (*result, error) {
	j.observe()
	g, err := j.goal(ctx)
	if err != nil {
		return nil, err
	}
	p := j.plan(&g)
	if j.nodeGone != nil && slices.ContainsFunc(p.Steps(), func(s plan.Step) bool { return s.Verb == plan.Create }) {
		if g, err = j.holdGoal(ctx, j.nodeGone, true); err != nil {
			return nil, err
		}
		p = j.plan(&g)
	}
	switch {
	case p.Empty():
		return j.conclude(g), nil
	case j.executed:
		// Someone interfered. A new job starts from the newest input.
		return &result{state: StatePending, again: true}, nil
	}
	if r := j.pace(g, p); r != nil {
		return r, nil
	}

	if !j.ownerChecked && slices.ContainsFunc(p.Steps(), j.setsOwner) {
		before := j.intent(g).owner
		if err := j.checkOwner(ctx); err != nil || j.nodeGone != nil || j.intent(g).owner != before {
			return nil, err
		}
	}
	if steps := j.unvetted(p); len(steps) > 0 {
		return nil, j.vet(ctx, p, steps)
	}
	if err := j.execute(ctx, p); err != nil {
		return nil, err
	}
	if j.stale {
		return &result{state: StatePending, again: true}, nil
	}
	j.pacing.achieved = true
	return nil, nil
}

// plan returns the writes that may be made now, and narrows the goal to them.
func (j *job) plan(g *goal) plan.Plan {
	if g.frozen {
		return plan.Plan{}
	}
	p := j.planFor(*g)
	if !p.Empty() && j.holdBackArrivals(g) {
		return j.plan(g)
	}
	if g.inPlace && !p.Empty() && len(g.bodies) > 0 && p.Revision != j.newest[0].Revision {
		return plan.Plan{}
	}
	return p
}

func (j *job) planFor(g goal) plan.Plan {
	in := plan.Input{MinGeneration: g.minGeneration, Owner: j.ownerReference(), Observed: j.own, Highest: j.highest}
	for _, b := range g.bodies {
		in.Targets = append(in.Targets, plan.Target{Body: b, Stored: j.accepted[b.Key()]})
	}
	return plan.Pool(in)
}

// conclude judges a pool for which there is nothing left to write.
func (j *job) conclude(g goal) *result {
	j.pacing.settle(j.intent(g), j.highest.Generation)
	j.setbacks = 0
	r := &result{state: StatePublished, omitted: g.omitted, final: true, serverBound: g.serverBound}
	if !g.frozen && !g.inPlace {
		j.keepOnly(g.bodies)
	}

	switch {
	case errors.Is(g.problem, ErrNodeGone): // Only polling tells when it is back.
		*r = j.retry(g.problem)
	case g.problem != nil:
		r.state, r.err = StateFailed, g.problem
		if j.attempt.refusal != nil {
			r.serverBound, r.after = true, max(time.Until(j.attempt.expires), time.Millisecond)
		}
	case g.waiting != nil:
		r.state, r.final = StatePending, g.waitingInVain
		if r.final {
			r.err = g.waiting
		}
	case len(g.bodies) == 0 && len(j.own) > 0: // Finalizers hold the slices.
		r.state, r.final = StatePending, false
	default:
		j.trusted, j.refusals = true, 0
		dropped := j.droppedFields(g)
		if r.err = errors.Join(slices.Concat(g.warnings, dropped)...); r.err != nil {
			r.state = StateDegraded
		}
		if r.serverBound = r.serverBound || len(dropped) > 0; r.serverBound && r.err != nil {
			if j.attempt.expires.IsZero() {
				j.attempt.expires = time.Now().Add(recheckInterval + workqueue.Jitter(time.Minute))
			}
			r.after = max(time.Until(j.attempt.expires), time.Millisecond)
		}
		// Remember a stray pool for a while, to notice if someone keeps creating it.
		if j.input == nil && !j.damper.Expired(*j.c.options.SyncDelay) {
			r.after = workqueue.Memory(*j.c.options.SyncDelay)
		}
	}
	return r
}

func (j *job) droppedFields(g goal) []error {
	var errs []error
	for i, b := range g.bodies {
		if j.accepted[b.Key()] == nil || b.Equivalent(j.newest[i].Body) {
			continue
		}
		renderer, step := j.renderer(), plan.Step{Index: i, Old: j.newest[i], Revision: j.newest[i].Revision, Body: b}
		desired := renderer.Object(step)
		step.Body = j.newest[i].Body
		errs = append(errs, &DroppedFieldsError{PoolName: j.pool.name, SliceIndex: i, DesiredSlice: desired, ActualSlice: renderer.Object(step)})
	}
	return errs
}

// ownerReference is nil without an owner, and while its UID is not known.
func (j *job) ownerReference() *metav1.OwnerReference {
	if uid, known := j.c.ownerUID.Get(); known {
		return j.c.scope.Reference(uid)
	}
	return nil
}

// setsOwner reports whether a step would store the owner's UID. With an
// outdated one, the garbage collector would delete the slice.
func (j *job) setsOwner(step plan.Step) bool {
	return step.Verb == plan.Create || step.Verb == plan.Update && !plan.OwnedBy(step.Old, j.ownerReference())
}

func (j *job) checkOwner(ctx context.Context) error {
	j.ownerChecked = true
	ctx, cancel := context.WithTimeout(ctx, apiclient.RequestTimeout)
	defer cancel()
	err := j.c.ownerUID.Refresh(ctx)
	if errors.Is(err, ErrNodeGone) {
		j.nodeGone = err
		return nil
	}
	return err
}
