// Package chore repeats work that may hang, such as that on a disk, in a
// goroutine of its own. Others can ask for a round, and need not wait for it.
package chore

import (
	"context"
	"sync"
	"time"
)

// Interval is the longest pause between two rounds.
const Interval = 500 * time.Millisecond

// Stagger is for simulations on a virtual clock, and otherwise zero. It is a pause
// before each round, and half of it before each Await. Which round a caller gets
// then does not depend on how goroutines are scheduled.
var Stagger time.Duration

// Chore is safe for concurrent use.
type Chore struct {
	due chan struct{}

	mu sync.Mutex
	// began is zero between rounds.
	began time.Time
	// next is closed at the end of the next round to begin, or if there will be none.
	next chan struct{}
}

// New returns a chore that has yet to be run.
func New() *Chore { return &Chore{due: make(chan struct{}, 1), next: make(chan struct{})} }

// Run makes rounds until ctx ends, the first one at once.
func (c *Chore) Run(ctx context.Context, round func()) {
	for ctx.Err() == nil {
		time.Sleep(Stagger)
		ended := c.begin()
		round()
		c.end(ended)
		select {
		case <-ctx.Done():
		case <-c.due:
		case <-time.After(Interval):
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	close(c.next)
}

func (c *Chore) begin() (ended chan struct{}) {
	c.mu.Lock()
	defer c.mu.Unlock()
	select {
	case <-c.due: // This round answers it.
	default:
	}
	ended, c.next, c.began = c.next, make(chan struct{}), time.Now()
	return ended
}

func (c *Chore) end(ended chan struct{}) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.began = time.Time{}
	close(ended)
}

// Soon asks for a round.
func (c *Chore) Soon() {
	select {
	case c.due <- struct{}{}:
	default:
	}
}

// Await asks for a round, and waits for its end. It gives up once that or the
// round under way has taken the given time, so a chore that hangs costs it only once.
func (c *Chore) Await(patience time.Duration) {
	time.Sleep(Stagger / 2)
	c.mu.Lock()
	next := c.next
	if !c.began.IsZero() {
		patience -= time.Since(c.began)
	}
	c.mu.Unlock()

	c.Soon()
	select {
	case <-next:
	case <-time.After(patience):
	}
}
