package workqueue

import (
	"container/list"
	"context"
	"sync"
	"time"

	"github.com/slicekeeper/slicekeeper/internal/async/chans"
)

// maxPassedOver is how long higher priorities can keep a lane from having a turn.
const maxPassedOver = 2 * time.Second

// lanes is the storage behind client-go's queue, with one lane for each priority.
// It also tells the pools that have a turn when to make way.
//
// A pool with bad news waits in two lanes. The higher one gives it a brief turn,
// and it keeps its place in the other. So its other work neither jumps the queue
// nor starves.
type lanes struct {
	workers int
	// bypassed is set if a driver's own queue decides the order.
	bypassed bool
	// pushed wakes await.
	pushed chan struct{}

	mu     sync.Mutex
	lanes  [urgent + 1]lane
	wanted map[string]request
	// queued holds the pools that wait, and away those that have a brief turn.
	queued, away map[string]places
	// turns holds, for each pool that has a turn, what tells it that a priority is waiting.
	turns map[string]func(priority)
}

// Turn tells a pool how much of its work it may do.
type Turn struct {
	// Brief is set if it is only for bad news, because other pools were first.
	Brief bool
	// Overtaken is closed when the turn holds up what may be bad news, and Preempted
	// too if it is. Only then is it worth giving up a request that may yet be answered.
	Overtaken, Preempted <-chan struct{}
}

// request is what has been asked for a pool since its last turn began.
type request struct {
	rank
	// due is set if that includes a turn right away.
	due bool
}

type lane struct {
	list.List
	// passedOver is when a higher lane was first served while this one waited.
	passedOver time.Time
}

type places struct{ news, work place }

// place has no element if the pool is not in a lane.
type place struct {
	priority priority
	element  *list.Element
}

func newLanes(workers int, bypassed bool) *lanes {
	return &lanes{
		workers: workers, bypassed: bypassed, pushed: make(chan struct{}, 1), wanted: map[string]request{},
		queued: map[string]places{}, away: map[string]places{}, turns: map[string]func(priority){},
	}
}

func (l *lanes) raise(pool string, r request) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if old := l.wanted[pool]; !l.bypassed {
		l.wanted[pool] = request{rank{max(old.news, r.news), max(old.work, r.work)}, old.due || r.due}
	}
	if overtake := l.turns[pool]; overtake != nil {
		overtake(r.news)
	}
}

// begin starts the turn of a pool that the queue has handed out.
func (l *lanes) begin(pool string) Turn {
	l.mu.Lock()
	defer l.mu.Unlock()
	overtaken, preempted := make(chan struct{}), make(chan struct{})
	overtake, preempt := sync.OnceFunc(func() { close(overtaken) }), sync.OnceFunc(func() { close(preempted) })
	l.turns[pool] = func(waiting priority) {
		if waiting >= screening {
			overtake()
		}
		if waiting == urgent {
			preempt()
		}
	}
	l.makeWay()
	_, brief := l.away[pool]
	return Turn{Brief: brief, Overtaken: overtaken, Preempted: preempted}
}

// end gives up the pool's place, unless it is about to be queued again.
func (l *lanes) end(pool string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if delete(l.turns, pool); !l.wanted[pool].due {
		l.leave(l.away[pool].work)
		delete(l.away, pool)
	}
}

// makeWay tells all turns what is waiting, if no worker is free.
func (l *lanes) makeWay() {
	for _, waiting := range []priority{urgent, screening} {
		if l.lanes[waiting].Len() > 0 && len(l.turns) >= l.workers {
			for _, overtake := range l.turns {
				overtake(waiting)
			}
		}
	}
}

// Push queues a pool, or moves a queued one up.
func (l *lanes) Push(pool string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	at, queued := l.queued[pool]
	if !queued {
		at = l.away[pool]
		delete(l.away, pool)
	}
	wanted := l.wanted[pool]
	if at.work = l.enter(pool, at.work, wanted.work); wanted.news > routine {
		at.news = l.enter(pool, at.news, wanted.news)
	}
	l.queued[pool] = at
	l.makeWay()
	select {
	case l.pushed <- struct{}{}:
	default:
	}
}

// await reports whether a pool is queued before ctx ends.
func (l *lanes) await(ctx context.Context) bool {
	for !l.bypassed && l.Len() == 0 {
		if !chans.Await(ctx, l.pushed) {
			return false
		}
	}
	return true
}

// enter returns a place with at least some priority.
func (l *lanes) enter(pool string, old place, p priority) place {
	if old.element != nil && old.priority >= p {
		return old
	}
	if l.leave(old); l.lanes[p].Len() == 0 {
		l.lanes[p].passedOver = time.Time{}
	}
	return place{p, l.lanes[p].PushBack(pool)}
}

func (l *lanes) leave(at place) {
	if at.element != nil {
		l.lanes[at.priority].Remove(at.element)
	}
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
	next := l.next()
	l.lanes[next].passedOver = time.Time{}
	pool, _ := l.first(next)
	at := l.queued[pool]
	delete(l.queued, pool)
	delete(l.wanted, pool)

	if l.leave(at.news); next >= screening && len(l.queued) > 0 {
		l.away[pool] = places{work: at.work}
	} else {
		l.leave(at.work)
	}
	return pool
}

// first returns the first pool of a lane that is not away.
func (l *lanes) first(p priority) (pool string, found bool) {
	for e := l.lanes[p].Front(); e != nil; e = e.Next() {
		pool, _ = e.Value.(string)
		if _, away := l.away[pool]; !away {
			return pool, true
		}
	}
	return "", false
}

// next returns the highest lane, unless a lower one has been passed over for too long.
func (l *lanes) next() priority {
	var waiting []priority
	for p := urgent; p >= routine; p-- {
		if _, found := l.first(p); found {
			waiting = append(waiting, p)
		}
	}
	for _, lower := range waiting[1:] {
		if since := l.lanes[lower].passedOver; !since.IsZero() && time.Since(since) >= maxPassedOver {
			return lower
		}
	}
	for _, lower := range waiting[1:] {
		if l.lanes[lower].passedOver.IsZero() {
			l.lanes[lower].passedOver = time.Now()
		}
	}
	return waiting[0]
}
