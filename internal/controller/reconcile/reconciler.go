// Package reconcile makes one pass over one pool. A pass works on a snapshot of
// what is wanted, and repeats three things until the pool is settled or has to wait:
//
//  1. [pass.assess] works out the goal and the bad news, and sums them up as a [situation].
//  2. [nextStep], a pure function, chooses what is due first.
//  3. The [sender] does that, and notes what the replies teach.
package reconcile

import (
	"context"
	"errors"
	"time"

	"github.com/slicekeeper/slicekeeper/internal/async/chans"
	"github.com/slicekeeper/slicekeeper/internal/async/workqueue"
	"github.com/slicekeeper/slicekeeper/internal/controller/desired"
	"github.com/slicekeeper/slicekeeper/internal/controller/filtering"
	"github.com/slicekeeper/slicekeeper/internal/controller/moves"
	"github.com/slicekeeper/slicekeeper/internal/controller/status"
	"github.com/slicekeeper/slicekeeper/internal/kube/apiclient"
	"github.com/slicekeeper/slicekeeper/internal/kube/ownership"
	"github.com/slicekeeper/slicekeeper/internal/kube/writer"
	"github.com/slicekeeper/slicekeeper/internal/pool/fault"
	"github.com/slicekeeper/slicekeeper/internal/pool/target"
)

// Env is what the passes over all pools share.
type Env struct {
	writer.Env
	Scope  ownership.Scope
	Owner  *ownership.UID
	Server *apiclient.Server
	// Refresh lists a pool if the view of it is stale.
	Refresh   func(ctx context.Context, pool string) error
	SyncDelay time.Duration
	// Repaired precedes each repair of slices that were "deleted" or "changed".
	Repaired func(damage string)
}

// Turn is what one pass is given.
type Turn struct {
	desired.Pool
	Arrivals moves.Wait
	// Urgent is set if the pool may have bad news, and Unscreened if rules have yet to see its input.
	Urgent, Unscreened bool
	// Tentative is set if the pool gets only bad news, since it is too early for its input.
	Tentative bool
	workqueue.Turn
}

// Result is how a pass ended.
type Result struct {
	status.Outcome
	Faults []fault.Fault
	// Notice is for the ErrorHandler only, as the pass went on in spite of it.
	Notice fault.Fault
	// Latency is the time from a submission until this pass stored it, if it did.
	Latency *time.Duration

	Next workqueue.Next
	// Connection is that of the server whose answers the pass relied on.
	Connection uint64
	// Advanced is set if the pass got somewhere, so that a failure counts as the first.
	Advanced bool
	// Gone is set if a removed pool has left nothing to remember.
	Gone bool

	// Progress and MayHave are for pools that wait for this one's devices.
	Progress moves.Progress
	MayHave  func(device string) bool

	// madeWay is set if the pass gave up its turn for other pools.
	madeWay bool
}

// Reconciler is what one pass over a pool leaves for the next. All of it can be
// lost in a crash. The queue makes sure that only one pass uses it at a time.
type Reconciler struct {
	env    *Env
	writer *writer.Writer
	screen filtering.Screen

	server      server
	recheck     recheck
	history     history
	refusals    refusals
	alterations alterations
	rivalry     rivalry
	pacing      pacing
	last        lastTarget

	// submittedAt is the time of the oldest submission without an answer.
	submittedAt time.Time
}

// New returns the reconciler of a pool.
func New(env *Env, pool string) *Reconciler {
	return &Reconciler{
		env:         env,
		writer:      writer.NewWriter(env.Env, pool),
		server:      server{shared: env.Server, client: env.Client},
		alterations: alterations{stripped: target.Stripped{}},
		refusals:    newRefusals(env.SyncDelay),
		rivalry:     rivalry{damper: damper{limit: env.SyncDelay}},
	}
}

var errPreempted = errors.New("bad news could not wait any longer")

// Run takes the pool as close to what is wanted as it can get now.
func (r *Reconciler) Run(ctx context.Context, turn Turn) Result {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	// A request that hangs must not hold up bad news until it times out.
	go func(grace time.Duration) {
		if chans.Await(ctx, turn.Preempted) && chans.Await(ctx, time.After(grace)) {
			cancel(errPreempted)
		}
	}(r.pacing.grace())

	if r.submittedAt.IsZero() {
		r.submittedAt = turn.SubmittedAt
	}
	r.server.advice.unavailable = false // Each pass tries again.
	s := sender{pass: newPass(r, turn), preempt: func() { cancel(errPreempted) }}
	result := s.run(ctx)
	cutOff := errors.Is(context.Cause(ctx), errPreempted) && !result.Final
	if cutOff {
		result = *givenWay()
		if s.lastNews.pending {
			r.refusals.retry()
		}
	}
	failed := cutOff || result.Next.Backoff || s.wasRefused
	r.pacing.ended(result.madeWay, failed, cutOff && s.badNews && !s.advanced)

	now := time.Now()
	// A dry run that passes each time must not keep a missing right from backing off.
	result.Notice, result.Advanced = s.notice, s.advanced && len(s.denials) == 0
	s.complete(&result, now)
	if result.Final && !r.submittedAt.IsZero() {
		if result.State.Stored() {
			result.Latency = new(now.Sub(r.submittedAt))
		}
		r.submittedAt = time.Time{}
	}
	return result
}

// reconsider forgets what the server has said if it may have changed its mind.
func (r *Reconciler) reconsider(now time.Time) {
	shared, connection := r.env.Server.Knowledge()
	reconnected := connection != r.server.connection
	if reconnected || r.refusals.due(now) {
		r.refusals.retry()
	}
	if reconnected || isDue(r.recheck.at, now) {
		r.recheck = recheck{}
		r.alterations.forget()
		hadAltered := r.writer.Answers.Doubt()
		if hadAltered { // To write that content again is no repair.
			r.rivalry.achieved = false
		}
	}
	r.server.Knowledge, r.server.connection = r.alterations.over(shared), connection
}
