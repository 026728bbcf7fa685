package controller

import (
	"cmp"
	"context"

	"k8s.io/klog/v2"

	"github.com/slicekeeper/slicekeeper/internal/async/workqueue"
	"github.com/slicekeeper/slicekeeper/internal/controller/reconcile"
	"github.com/slicekeeper/slicekeeper/internal/controller/status"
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
	logger := klog.LoggerWithValues(klog.FromContext(ctx), "pool", name)
	result := reconciler.Run(klog.NewContext(ctx, logger), turn)
	if ctx.Err() != nil {
		return
	}
	defer c.config.Hooks.Changed()
	c.book.Passed(name, turn.Input)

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
	pool.NoRules = cmp.Or(pool.NoRules, c.book.Holds(name))
	needs := c.board.Needs(name)
	return c.reconcilers[name], reconcile.Turn{Pool: pool, Arrivals: c.moves.Waiting(name), Urgent: needs.BadNews, Unscreened: needs.Unscreened}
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
	if result.Gone && after == status.Published && c.desired.Forget(name, result.Revision) {
		c.board.Forget(name)
		c.wakeLocked(c.moves.Forget(name))
		delete(c.reconcilers, name)
	}
	return before, after
}
