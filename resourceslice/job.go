package resourceslice

import (
	"context"
	"slices"
	"time"

	"k8s.io/klog/v2"

	"github.com/slicekeeper/slicekeeper/internal/plan"
	"github.com/slicekeeper/slicekeeper/internal/workqueue"
)

// job is one sync of one pool. It works on a snapshot of what is wanted, without
// the controller's lock.
type job struct {
	c    *Controller
	pool *poolState
	*memory

	managed, stray  bool
	input           *input
	taints          taintEdits
	filter          FilterFunc
	noRules         error
	revision, epoch uint64

	// own, newest and foreign are the pool's slices as of version seen of the view.
	own, newest, foreign []*plan.Slice
	seen                 uint64

	// prepared caches the result of prepare.
	prepared *prepared
	// ownerChecked, vetted and executed say how far the job has got.
	ownerChecked, vetted, executed bool
	// nodeGone is set if the check of the owner forbids creating slices.
	nodeGone error
}

// result is how a job ended.
type result struct {
	state   State
	err     error
	omitted []Omission
	// final is set if Wait has its answer.
	final bool
	// serverBound is set if a reconfigured server may change the result.
	serverBound bool

	// The pool is synced again after a backoff, at once, or after a delay.
	retry, again bool
	after        time.Duration
}

func (c *Controller) sync(ctx context.Context, name string) {
	j := c.startJob(name)
	if j == nil {
		return
	}
	ctx = klog.NewContext(ctx, klog.LoggerWithValues(klog.FromContext(ctx), "pool", name))
	r := j.run(ctx)
	if ctx.Err() != nil {
		return
	}
	c.finishJob(j, r)
	if r.state.stored() && !j.submittedAt.IsZero() {
		c.options.Hooks.Stored(time.Since(j.submittedAt))
	}
	if r.final {
		j.submittedAt = time.Time{}
	}
}

func (c *Controller) startJob(name string) *job {
	c.mu.Lock()
	defer c.mu.Unlock()
	pool := c.pools[name]
	if pool == nil {
		return nil
	}
	j := &job{
		c: c, pool: pool, memory: &pool.memory,
		managed: pool.managed(), stray: pool.stray, input: pool.input, taints: pool.taints, filter: c.filter, noRules: c.noRulesLocked(),
		revision: pool.revision, epoch: c.epoch, seen: max(pool.seen, pool.changed),
	}
	if j.submittedAt.IsZero() {
		j.submittedAt = pool.waitingSince
	}
	j.stale, j.raise = j.stale || pool.relist, j.raise || pool.atomic
	pool.syncing, pool.relist, pool.atomic, pool.waitingSince = true, false, false, time.Time{}
	pool.inFlight = slices.Concat(pool.inFlight, pool.input.content())
	return j
}

func (c *Controller) finishJob(j *job, r result) {
	c.mu.Lock()
	defer c.mu.Unlock()
	pool := j.pool
	pool.syncing, pool.seen, pool.serverBound = false, j.seen, r.serverBound
	pool.inFlight = j.doubtfulBodies()

	outdated := pool.changed > j.seen
	if outdated && r.state.stored() {
		r = result{state: StatePending}
	}
	if j.managed {
		c.recordLocked(j, r)
	}
	c.handovers.Changed(pool.name)
	c.claimLeftoverLocked(pool.name)

	// Leaving a pool incomplete is worse than making all others wait.
	priority := workqueue.Routine
	if j.executed || len(j.newest) > 0 && !plan.Complete(j.newest) || j.input.tainted() || len(j.taints) > 0 {
		priority = workqueue.Urgent
	}
	switch {
	case r.retry:
		c.queue.Retry(pool.name, priority)
	case r.again:
		c.queue.Schedule(pool.name, max(priority, workqueue.Repair), 0)
	case r.after > 0:
		c.queue.Schedule(pool.name, workqueue.Routine, r.after)
	}
	if r.final || !j.managed {
		c.queue.Forget(pool.name)
	}
	if outdated || pool.relist {
		c.queue.Schedule(pool.name, workqueue.Repair, 0)
	} else if pool.input == nil && pool.state == StatePublished && r.after == 0 && !r.retry {
		delete(c.pools, pool.name)
		c.handovers.Recompute(pool.name)
	}
}

// recordLocked makes a job's result visible to Status, Wait and the ErrorHandler.
func (c *Controller) recordLocked(j *job, r result) {
	pool := j.pool
	if r.final {
		if r.state == StateFailed && pool.answered < j.revision {
			c.handovers.Wake(pool.name) // Those that wait for this pool need not wait on.
		}
		pool.answered, pool.answer, pool.omitted = j.revision, r.err, r.omitted
		c.notifyLocked()
	} else if pool.state != StateFailed {
		c.unsettleLocked(pool)
	}

	current := pool.revision == j.revision
	if r.err != nil && (current || j.input.refusal() == nil) {
		if j.noRules == nil { // That is reported once, not for each pool.
			c.reportNew(pool.reported, r.err, "Publishing ResourceSlices failed")
		}
		pool.reported = r.err
	}
	switch {
	case !current:
		if r.state == StatePublished {
			pool.since = time.Now() // Busy, but not falling behind.
		}
	case r.final:
		pool.err, pool.reported = r.err, r.err
		c.setStateLocked(pool, r.state)
		if r.state.stored() {
			pool.moved = nil
		}
	case r.err != nil:
		pool.err = r.err
	}
}
