package node

import (
	"fmt"
	"sync"
	"time"
)

// maxBlocked is well above the 45 s after which the kubelet gives up on a call.
const maxBlocked = 2 * time.Minute

// Calls notices a call of the driver that never returns. The Helper runs Prepare and
// Unprepare one at a time, so that blocks them all. The zero value is ready for use.
type Calls struct {
	mu sync.Mutex
	// blocking has when each call began that no later one has overtaken.
	blocking map[*time.Time]struct{}
}

// Begin notes a call, and returns the function for its end. One that the driver
// has answered shows that no earlier call is in the way.
func (c *Calls) Begin(now time.Time) (end func(answered bool)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.blocking == nil {
		c.blocking = map[*time.Time]struct{}{}
	}
	c.blocking[&now] = struct{}{}
	return func(answered bool) {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.blocking, &now)
		for began := range c.blocking {
			if answered && now.Sub(*began) > time.Second { // Calls that begin together get their turns in any order.
				delete(c.blocking, began)
			}
		}
	}
}

// Blocked returns an error if a call has been in the way for too long.
func (c *Calls) Blocked(now time.Time) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	for began := range c.blocking {
		if now.Sub(*began) >= maxBlocked {
			return fmt.Errorf("a call of the kubelet has not returned for %v, and no claim can be prepared until it does", maxBlocked)
		}
	}
	return nil
}
