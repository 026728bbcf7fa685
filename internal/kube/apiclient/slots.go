package apiclient

import (
	"context"
	"slices"
	"sync"
	"time"
)

// regrowth is how long it takes to get back one slot after a 429. API Priority and
// Fairness lengthens its Retry-After for all clients at three rejections a second.
const regrowth = time.Second

// slots bounds the writes and dry runs in flight, at as many as the server takes.
// They are given out in order of arrival, but to bad news first.
type slots struct {
	most int

	mu sync.Mutex
	// limit is between one and most.
	limit, taken int
	// reserveFree is set while there is a slot beyond the limit for bad news, which
	// must not wait for requests that hang.
	reserveFree bool
	// Each waiter is sent the function that gives its slot back.
	urgent, routine []chan func()
	// regrow is nil until the first 429.
	regrow *time.Timer
}

func newSlots(most int, reserve bool) *slots {
	return &slots{most: most, limit: most, reserveFree: reserve}
}

func (s *slots) currentLimit() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.limit
}

func (s *slots) acquire(ctx context.Context, badNews bool) (release func(), err error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	queue := &s.routine
	if badNews {
		queue = &s.urgent
	}
	granted := make(chan func(), 1)
	s.change(func() { *queue = append(*queue, granted) })

	select {
	case release := <-granted:
		return release, nil
	case <-ctx.Done():
	}
	s.change(func() { *queue = slices.DeleteFunc(*queue, func(waiter chan func()) bool { return waiter == granted }) })
	if len(granted) > 0 {
		release := <-granted
		release()
	}
	return nil, ctx.Err()
}

// shrink is for a request that has got a 429, and still has its slot. After a
// burst, the limit is the number of requests that the server did not reject.
func (s *slots) shrink() {
	s.change(func() {
		s.limit = max(1, min(s.limit, s.taken)-1)
		if s.regrow == nil {
			s.regrow = time.AfterFunc(regrowth, s.grow)
		}
		s.regrow.Reset(regrowth)
	})
}

func (s *slots) grow() {
	s.change(func() {
		if s.limit < s.most {
			s.limit++
			s.regrow.Reset(regrowth)
		}
	})
}

// change runs an edit under the lock, and then gives out the slots that are free.
func (s *slots) change(edit func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	edit()
	if s.reserveFree && len(s.urgent) > 0 {
		s.reserveFree = false
		s.urgent[0] <- s.releaseReserve
		s.urgent = s.urgent[1:]
	}
	for _, queue := range []*[]chan func(){&s.urgent, &s.routine} {
		for s.taken < s.limit && len(*queue) > 0 {
			s.taken++
			(*queue)[0] <- s.release
			*queue = (*queue)[1:]
		}
	}
}

func (s *slots) release()        { s.change(func() { s.taken-- }) }
func (s *slots) releaseReserve() { s.change(func() { s.reserveFree = true }) }
