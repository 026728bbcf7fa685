package workqueue

import (
	"container/list"
	"sync"
	"time"
)

const (
	// maxPassedOver is how long higher priorities can keep a lane from having a turn.
	maxPassedOver = 2 * time.Second
	// slowNews is how long an urgent turn may last before others are suspected of
	// holding all that it could send with.
	slowNews = time.Second
)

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
	turns  map[string]*turn
}

type lane struct {
	list.List
	// passedOver is when a higher lane was first served while this one waited.
	passedOver time.Time
}

// turn is that of a pool which has left the queue.
type turn struct {
	urgent    bool
	overtaken chan struct{}
	overtake  func()
}

func newTurn(urgent bool) *turn {
	overtaken := make(chan struct{})
	return &turn{urgent: urgent, overtaken: overtaken, overtake: sync.OnceFunc(func() { close(overtaken) })}
}

type place struct {
	priority Priority
	element  *list.Element
}

func newLanes(workers int, bypassed bool) *lanes {
	return &lanes{workers: workers, bypassed: bypassed, wanted: map[string]Priority{}, queued: map[string]place{}, turns: map[string]*turn{}}
}

func (l *lanes) raise(pool string, priority Priority) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.bypassed {
		l.wanted[pool] = max(l.wanted[pool], priority)
	}
	if current := l.turns[pool]; current != nil && priority == Urgent {
		current.overtake()
		l.overtakeRoutine() // That turn may itself be waiting for others.
	}
}

// begin starts the turn of a pool that the queue has handed out.
func (l *lanes) begin(pool string) (overtaken <-chan struct{}, end func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.bypassed {
		l.turns[pool] = newTurn(false)
	}
	current := l.turns[pool]
	l.makeWay()
	slow := time.AfterFunc(slowNews, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		if current.urgent {
			l.overtakeRoutine()
		}
	})
	return current.overtaken, func() {
		slow.Stop()
		l.mu.Lock()
		defer l.mu.Unlock()
		delete(l.turns, pool)
	}
}

// overtakeRoutine asks the turns that are not for bad news to end.
func (l *lanes) overtakeRoutine() {
	for _, current := range l.turns {
		if !current.urgent {
			current.overtake()
		}
	}
}

// makeWay asks all turns to end if bad news finds no free worker.
func (l *lanes) makeWay() {
	if l.lanes[Urgent].Len() > 0 && len(l.turns) >= l.workers {
		for _, current := range l.turns {
			current.overtake()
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
	l.turns[pool] = newTurn(next == &l.lanes[Urgent])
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
