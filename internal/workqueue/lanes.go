package workqueue

import (
	"container/list"
	"sync"
	"time"
)

// maxPassedOver is how long higher priorities can keep a lane from having a turn.
const maxPassedOver = 2 * time.Second

// lanes is the storage behind client-go's queue, with one lane for each priority.
// It also tells the pools that have a turn when to make way.
type lanes struct {
	workers int
	// bypassed is set if a driver's own queue decides the order.
	bypassed bool

	mu     sync.Mutex
	lanes  [Urgent + 1]lane
	wanted map[string]Priority
	queued map[string]place
	// turns holds, for each pool that has a turn, what tells it that a priority is waiting.
	turns map[string]func(Priority)
}

// Signals tell a pool that its turn holds up more urgent work.
type Signals struct {
	// Overtaken is closed if that may be bad news, and Preempted too if it is.
	// Only then is it worth giving up a request, which a slow server may yet answer.
	Overtaken, Preempted <-chan struct{}
}

type lane struct {
	list.List
	// passedOver is when a higher lane was first served while this one waited.
	passedOver time.Time
}

type place struct {
	priority Priority
	element  *list.Element
}

func newLanes(workers int, bypassed bool) *lanes {
	return &lanes{workers: workers, bypassed: bypassed, wanted: map[string]Priority{}, queued: map[string]place{}, turns: map[string]func(Priority){}}
}

func (l *lanes) raise(pool string, priority Priority) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.bypassed {
		l.wanted[pool] = max(l.wanted[pool], priority)
	}
	if overtake := l.turns[pool]; overtake != nil {
		overtake(priority)
	}
}

// begin starts the turn of a pool that the queue has handed out.
func (l *lanes) begin(pool string) (_ Signals, end func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	overtaken, preempted := make(chan struct{}), make(chan struct{})
	overtake, preempt := sync.OnceFunc(func() { close(overtaken) }), sync.OnceFunc(func() { close(preempted) })
	l.turns[pool] = func(waiting Priority) {
		if waiting >= Screening {
			overtake()
		}
		if waiting == Urgent {
			preempt()
		}
	}
	l.makeWay()
	return Signals{overtaken, preempted}, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		delete(l.turns, pool)
	}
}

// makeWay tells all turns what is waiting, if no worker is free.
func (l *lanes) makeWay() {
	for _, waiting := range []Priority{Urgent, Screening} {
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
	priority := l.wanted[pool]
	if old, ok := l.queued[pool]; ok {
		if old.priority >= priority {
			return
		}
		l.lanes[old.priority].Remove(old.element)
	}
	if l.lanes[priority].Len() == 0 {
		l.lanes[priority].passedOver = time.Time{}
	}
	l.queued[pool] = place{priority, l.lanes[priority].PushBack(pool)}
	l.makeWay()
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
	next.passedOver = time.Time{}
	pool, _ := next.Remove(next.Front()).(string)
	delete(l.queued, pool)
	delete(l.wanted, pool)
	return pool
}

// next returns the highest lane, unless a lower one has been passed over for too long.
func (l *lanes) next() *lane {
	var waiting []*lane
	for priority := Urgent; priority >= Routine; priority-- {
		if l.lanes[priority].Len() > 0 {
			waiting = append(waiting, &l.lanes[priority])
		}
	}
	for _, lower := range waiting[1:] {
		if !lower.passedOver.IsZero() && time.Since(lower.passedOver) >= maxPassedOver {
			return lower
		}
	}
	for _, lower := range waiting[1:] {
		if lower.passedOver.IsZero() {
			lower.passedOver = time.Now()
		}
	}
	return waiting[0]
}
