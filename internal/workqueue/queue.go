// Package workqueue is the library's policy over client-go's work queue: which
// pool goes first, how failures are retried, and how repairs slow down.
package workqueue

import (
	"container/list"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/workqueue"
)

// Priority orders waiting pools. Pools of one priority are served in turn.
type Priority int

const (
	// Routine is for ordinary new input.
	Routine Priority = iota
	// Repair is for pools that someone damaged.
	Repair
	// Urgent is for devices that must stop being offered, and for pools that
	// are unusable until we finish.
	Urgent
)

const (
	firstRetry = 50 * time.Millisecond
	// MaxRetry is the longest pause after a transient failure.
	MaxRetry = 30 * time.Second
)

// Queue holds the names of pools that need work.
type Queue struct {
	workqueue.TypedRateLimitingInterface[string]
	lanes *lanes
}

// New returns a queue, which must be shut down. A driver's own queue, if given,
// replaces the default one with its priorities and backoff.
func New(custom workqueue.TypedRateLimitingInterface[string]) *Queue {
	if custom != nil {
		return &Queue{TypedRateLimitingInterface: custom}
	}
	storage := &lanes{wanted: map[string]Priority{}, queued: map[string]place{}}
	delaying := workqueue.NewTypedDelayingQueueWithConfig(workqueue.TypedDelayingQueueConfig[string]{
		Queue: workqueue.NewTypedWithConfig(workqueue.TypedQueueConfig[string]{Queue: storage}),
	})
	backoff := jittered{workqueue.NewTypedItemExponentialFailureRateLimiter[string](firstRetry, MaxRetry)}
	return &Queue{
		TypedRateLimitingInterface: workqueue.NewTypedRateLimitingQueueWithConfig(backoff,
			workqueue.TypedRateLimitingQueueConfig[string]{DelayingQueue: delaying}),
		lanes: storage,
	}
}

// Schedule adds a pool after a delay, which may be zero. The highest priority
// asked for since the pool's last turn applies.
func (q *Queue) Schedule(pool string, priority Priority, delay time.Duration) {
	q.lanes.raise(pool, priority)
	q.AddAfter(pool, delay)
}

// Retry adds a pool after a backoff that grows until Forget is called.
func (q *Queue) Retry(pool string, priority Priority) {
	q.lanes.raise(pool, priority)
	q.AddRateLimited(pool)
}

// Jitter returns a random duration between half of d and d.
func Jitter(d time.Duration) time.Duration { return wait.Jitter(d/2, 1) }

type jittered struct {
	workqueue.TypedRateLimiter[string]
}

func (j jittered) When(pool string) time.Duration { return Jitter(j.TypedRateLimiter.When(pool)) }

// lanes is the storage behind client-go's queue: one list for each priority.
type lanes struct {
	mu     sync.Mutex
	lists  [Urgent + 1]list.List
	wanted map[string]Priority
	queued map[string]place
}

type place struct {
	priority Priority
	element  *list.Element
}

func (l *lanes) raise(pool string, priority Priority) {
	if l == nil {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.wanted[pool] = max(l.wanted[pool], priority)
}

// Push queues a pool, or moves a queued one up.
func (l *lanes) Push(pool string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	priority := l.wanted[pool]
	if old, ok := l.queued[pool]; ok {
		if old.priority >= priority {
			return
		}
		l.lists[old.priority].Remove(old.element)
	}
	l.queued[pool] = place{priority, l.lists[priority].PushBack(pool)}
}

// Touch is called for a pool that is added while it is queued.
func (l *lanes) Touch(pool string) { l.Push(pool) }

// Len returns the number of queued pools.
func (l *lanes) Len() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.queued)
}

// Pop is only called when a pool is queued.
func (l *lanes) Pop() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	priority := Urgent
	for l.lists[priority].Len() == 0 {
		priority--
	}
	pool, _ := l.lists[priority].Remove(l.lists[priority].Front()).(string)
	delete(l.queued, pool)
	delete(l.wanted, pool)
	return pool
}
