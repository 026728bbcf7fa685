package apiclient

import (
	"context"
	"sync"
	"time"

	"github.com/slicekeeper/slicekeeper/internal/feature"
)

const (
	// answerLifetime bounds how long a mixed control plane can mislead us.
	answerLifetime = 5 * time.Minute
	maxAskWait     = time.Second
)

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
}

// NewServer returns one that knows nothing.
func NewServer() *Server { return &Server{asking: make(chan struct{}, 1)} }

// Ask waits until no other pool is asking about feature gates, as its answer may
// do for all. A question that takes too long is not waited for.
func (s *Server) Ask(ctx context.Context) (done func()) {
	select {
	case s.asking <- struct{}{}:
		return func() { <-s.asking }
	case <-time.After(maxAskWait):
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
}

func (s *Server) expire() {
	if !time.Now().Before(s.expires) {
		s.knowledge = s.knowledge.Outdated()
	}
}
