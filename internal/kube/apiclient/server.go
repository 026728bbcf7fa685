package apiclient

import (
	"context"
	"math"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/slicekeeper/slicekeeper/internal/async/jitter"
	"github.com/slicekeeper/slicekeeper/internal/pool/feature"
)

// answerLifetime bounds how long a mixed control plane can mislead us.
const answerLifetime = 5 * time.Minute

var questionBackoff = wait.Backoff{Duration: time.Second, Factor: 2, Steps: math.MaxInt, Cap: 10 * time.Minute}

// Server holds what any pool has learnt about the server.
type Server struct {
	// asking is held by the one pool that may ask about feature gates.
	asking chan struct{}

	mu        sync.Mutex
	knowledge feature.Knowledge
	expires   time.Time
	// connection counts the times that the watch has come back.
	connection   uint64
	disconnected bool
	// postponedUntil is zero unless a question has failed on this connection.
	postponedUntil time.Time
	backoff        wait.Backoff
}

// NewServer returns one that knows nothing.
func NewServer() *Server { return &Server{asking: make(chan struct{}, 1)} }

// Ask waits until no other pool is asking about feature gates, as its answer may
// do for all, or until patience runs out.
func (s *Server) Ask(ctx context.Context, patience time.Duration) (done func()) {
	select {
	case s.asking <- struct{}{}:
		return func() { <-s.asking }
	case <-time.After(patience):
	case <-ctx.Done():
	}
	return func() {}
}

// Knowledge returns what is known, and on which connection. A server changes
// its configuration only by a restart, which breaks the watch.
func (s *Server) Knowledge() (_ feature.Knowledge, connection uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.expire()
	return s.knowledge, s.connection
}

// Learn adds answers, unless the server may have changed since they were given.
func (s *Server) Learn(answers feature.Knowledge, connection uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.expire(); s.disconnected || connection != s.connection {
		return
	}
	if s.knowledge == s.knowledge.Outdated() {
		s.expires = time.Now().Add(answerLifetime)
	}
	s.knowledge = s.knowledge.With(answers)
}

// Postpone puts off the questions that can wait, for all pools, as one has
// failed. It reports whether that is the first on this connection.
func (s *Server) Postpone(err error) (first bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if first = s.postponedUntil.IsZero(); first {
		s.backoff = questionBackoff
	}
	if now := time.Now(); !now.Before(s.postponedUntil) {
		pause := s.backoff.Step()
		s.postponedUntil = now.Add(max(pause+jitter.UpTo(pause/10), RetryAfter(err)))
	}
	return first
}

// PostponedUntil returns when such questions may be asked again.
func (s *Server) PostponedUntil() time.Time {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.postponedUntil
}

// Disconnected reports whether the watch is down.
func (s *Server) Disconnected() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.disconnected
}

// Doubt outdates all answers.
func (s *Server) Doubt() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.knowledge = s.knowledge.Outdated()
}

// SetConnected outdates all answers, and keeps none while the watch is down.
func (s *Server) SetConnected(connected bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.knowledge, s.disconnected = s.knowledge.Outdated(), !connected; connected {
		s.connection++
	}
	s.knowledge.Confirmed, s.postponedUntil = 0, time.Time{}
}

func (s *Server) expire() {
	if !time.Now().Before(s.expires) {
		s.knowledge = s.knowledge.Outdated()
	}
}
