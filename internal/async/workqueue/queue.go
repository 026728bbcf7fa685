// Package workqueue is the library's policy over client-go's work queue: which
// pool goes first, when one has to make way, and how failures are retried.
package workqueue

import (
	"context"
	"sync"
	"time"

	"k8s.io/client-go/util/workqueue"

	"github.com/slicekeeper/slicekeeper/internal/async/jitter"
)

const (
	firstRetry = 50 * time.Millisecond
	// maxRetry is the longest pause after a transient failure.
	maxRetry = 30 * time.Second
	// UrgentRetry is the longest that bad news pauses after any failure.
	UrgentRetry = 3 * time.Second
)

// Stagger is for simulations on a virtual clock, and otherwise zero. It is a pause
// before each turn, in which all else that happens at that instant comes to rest.
// The order of turns then does not depend on how goroutines are scheduled.
var Stagger time.Duration

// Next is when a pool needs another pass. The zero value is never.
type Next struct {
	// At is a time, which may be in the past.
	At time.Time
	// Backoff asks for a pause that grows with each failure in a row.
	Backoff bool
}

// Now is a pass as soon as it is the pool's turn.
func Now() Next { return Next{At: time.Now()} }

// Queue holds the names of pools that need work.
type Queue struct {
	queue workqueue.TypedRateLimitingInterface[string]
	lanes *lanes
}

// New returns a queue for some workers, which must be shut down. A driver's own
// queue, if given, replaces the default one with its order and backoff.
func New(custom workqueue.TypedRateLimitingInterface[string], workers int) *Queue {
	q := &Queue{queue: custom, lanes: newLanes(workers, custom != nil)}
	if custom == nil {
		delaying := workqueue.NewTypedDelayingQueueWithConfig(workqueue.TypedDelayingQueueConfig[string]{
			Queue: workqueue.NewTypedWithConfig(workqueue.TypedQueueConfig[string]{Queue: q.lanes}),
		})
		backoff := jittered{workqueue.NewTypedItemExponentialFailureRateLimiter[string](firstRetry, maxRetry)}
		q.queue = workqueue.NewTypedRateLimitingQueueWithConfig(backoff, workqueue.TypedRateLimitingQueueConfig[string]{DelayingQueue: delaying})
	}
	return q
}

// Schedule asks for a pass. The earliest time and the highest priority that were
// asked for since the pool's last turn apply.
func (q *Queue) Schedule(pool string, needs Needs, next Next) {
	if next == (Next{}) {
		return
	}
	q.lanes.raise(pool, request{needs.rank(), !next.At.IsZero() && !next.At.After(time.Now())})
	if !next.At.IsZero() {
		q.queue.AddAfter(pool, time.Until(next.At))
	}
	if next.Backoff {
		q.queue.AddRateLimited(pool)
	}
	if next.Backoff && needs.BadNews {
		q.queue.AddAfter(pool, jitter.UpTo(UrgentRetry))
	}
}

// ResetBackoff makes a pool's next failure count as its first.
func (q *Queue) ResetBackoff(pool string) { q.queue.Forget(pool) }

// ShutDown makes Run return.
func (q *Queue) ShutDown() { q.queue.ShutDown() }

// Run gives each queued pool its turn. A pool is taken only when a worker is
// free, so that an urgent one can get ahead until the last moment.
func (q *Queue) Run(ctx context.Context, work func(pool string, turn Turn)) {
	var wg sync.WaitGroup
	defer wg.Wait()
	workers := make(chan struct{}, q.lanes.workers)
	for {
		workers <- struct{}{}
		if Stagger > 0 && q.lanes.await(ctx) {
			time.Sleep(Stagger)
		}
		pool, shutdown := q.queue.Get()
		if shutdown || ctx.Err() != nil {
			return
		}
		turn := q.lanes.begin(pool)
		wg.Go(func() {
			defer func() { <-workers }()
			defer q.queue.Done(pool)
			defer q.lanes.end(pool)
			work(pool, turn)
		})
	}
}

type jittered struct {
	workqueue.TypedRateLimiter[string]
}

func (j jittered) When(pool string) time.Duration { return jitter.UpTo(j.TypedRateLimiter.When(pool)) }
