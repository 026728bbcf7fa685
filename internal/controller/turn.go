package controller

import (
	"cmp"
	"context"
	"slices"

	"k8s.io/klog/v2"

	"github.com/slicekeeper/slicekeeper/internal/async/chans"
	"github.com/slicekeeper/slicekeeper/internal/async/workqueue"
	"github.com/slicekeeper/slicekeeper/internal/controller/reconcile"
	"github.com/slicekeeper/slicekeeper/internal/controller/status"
	"github.com/slicekeeper/slicekeeper/internal/pool/fault"
	"github.com/slicekeeper/slicekeeper/internal/rules/rulebook"
)

// reconcile gives a pool its turn: a snapshot goes in, and a result comes out.
func (c *Controller) reconcile(ctx context.Context, name string, granted workqueue.Turn) {
	reconciler, turn := c.takeTurn(name)
	if reconciler == nil {
		return
	}
	turn.Turn = granted
	if turn.NoRules != nil {
		ctx = rulebook.WithHold(ctx)
	}
	turn.NoRules = cmp.Or(turn.Role.Waiting, turn.NoRules)
	logger := klog.LoggerWithValues(klog.FromContext(ctx), "pool", name)
	result := reconciler.Run(klog.NewContext(ctx, logger), turn)
	if ctx.Err() != nil {
		return
	}
	defer c.config.Hooks.Changed()
	if turn.Tentative {
		result = tentative(result, turn.Unsubmitted)
	}
	if !turn.Unsubmitted {
		c.book.Passed(name, turn.Input)
	}

	if result.Notice != nil {
		c.board.Notice(name, c.config.Describe(name, result.Notice, true))
	}
	problems := make([]status.Problem, len(result.Faults))
	for i, f := range result.Faults {
		problems[i] = c.config.Describe(name, f, result.Final)
	}
	if before, after := c.endTurn(name, result, problems); before != after {
		logger.V(2).Info("Pool changed its state", "from", before, "to", after, "withheld", len(result.Withheld), "err", status.Join(problems))
	}
	if result.Latency != nil {
		c.config.Hooks.Stored(*result.Latency)
	}
}

// tentative corrects the result of a pass that was only meant to bring bad news:
// the pool has not failed for getting nothing else.
func tentative(result reconcile.Result, unsubmitted bool) reconcile.Result {
	others := slices.DeleteFunc(slices.Clone(result.Faults), func(f fault.Fault) bool {
		_, invalid := f.(fault.Invalid)
		_, imposed := f.(fault.Imposed)
		return imposed || invalid && unsubmitted
	})
	switch {
	case result.State != status.Failed:
	case len(others) > 0:
		result.Faults = others
	case unsubmitted:
		result.State, result.Faults = status.Published, nil
	default:
		result.State, result.Final = status.Pending, false
	}
	return result
}

// takeTurn reads the input and the moves together, so that no update comes between them.
func (c *Controller) takeTurn(name string) (*reconcile.Reconciler, reconcile.Turn) {
	c.mu.Lock()
	defer c.mu.Unlock()
	pool, ok := c.desired.Snapshot(name)
	if !ok {
		return nil, reconcile.Turn{}
	}
	if c.reconcilers[name] == nil {
		c.reconcilers[name] = reconcile.New(c.env, name)
	}
	if !pool.Unsubmitted {
		pool.NoRules = cmp.Or(pool.NoRules, c.book.Holds(name))
	}
	needs := c.board.Needs(name)
	awaitsFilter := c.config.Filter != nil && !chans.Closed(c.filterLoaded) && pool.Role.Withdrawn == nil
	return c.reconcilers[name], reconcile.Turn{
		Pool: pool, Arrivals: c.moves.Waiting(name), Urgent: needs.BadNews, Unscreened: needs.Unscreened,
		Tentative: pool.Unsubmitted || pool.Role.Waiting != nil || awaitsFilter,
	}
}

func (c *Controller) endTurn(name string, result reconcile.Result, problems []status.Problem) (before, after status.State) {
	c.mu.Lock()
	defer c.mu.Unlock()
	before, after = c.board.Record(name, result.Outcome, problems)
	c.wakeLocked(c.moves.Passed(name, result.Revision, result.Progress, result.MayHave))
	if result.Advanced || result.Final && !result.Next.Backoff {
		c.queue.ResetBackoff(name)
	}
	if _, connection := c.env.Server.Knowledge(); result.ServerBound && connection != result.Connection {
		result.Next = workqueue.Now() // The watch came back before the board knew that this pool cares.
	}
	c.scheduleLocked(name, result.Next)
	over := result.Gone || c.desired.IsUnsubmitted(name) && !c.needsBadNewsLocked(name)
	if over && after == status.Published && c.desired.Forget(name, result.Revision) {
		c.board.Forget(name)
		c.wakeLocked(c.moves.Forget(name))
		delete(c.reconcilers, name)
	}
	return before, after
}
