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
	// turns holds what closes the overtaken channel of each pool that has a turn.
	turns map[string]func()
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
	return &lanes{workers: workers, bypassed: bypassed, wanted: map[string]Priority{}, queued: map[string]place{}, turns: map[string]func(){}}
}

func (l *lanes) raise(pool string, priority Priority) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.bypassed {
		l.wanted[pool] = max(l.wanted[pool], priority)
	}
	if overtake := l.turns[pool]; overtake != nil && priority == Urgent {
		overtake()
	}
}

// begin starts the turn of a pool that the queue has handed out.
func (l *lanes) begin(pool string) (overtaken <-chan struct{}, end func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	signal := make(chan struct{})
	l.turns[pool] = sync.OnceFunc(func() { close(signal) })
	l.makeWay()
	return signal, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		delete(l.turns, pool)
	}
}

// makeWay asks all turns to end if bad news finds no free worker.
func (l *lanes) makeWay() {
	if l.lanes[Urgent].Len() > 0 && len(l.turns) >= l.workers {
		for _, overtake := range l.turns {
			overtake()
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
