package integration

import (
	"context"
	"io"
	"math/rand/v2"
	"net/http"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slicekeeper/slicekeeper/test/integration/wire"
)

// faultRate is the share of requests that go wrong.
const faultRate = 0.1

// saboteur breaks the traffic of one instance.
type saboteur struct {
	count func(fault string)

	mu   sync.Mutex
	rand *rand.Rand
	// writesLeft, if not negative, is how many writes pass before a crash.
	writesLeft int
	crashed    bool
	stalled    chan struct{} // nil unless watches are stalled
	watches    []io.Closer
	expire     bool

	// inFlight lets a crash wait for requests that the server already has.
	inFlight sync.WaitGroup
	lateMu   sync.Mutex
	late     []func()
}

func (s *saboteur) intercept(r *http.Request, next http.RoundTripper) (*http.Response, error) {
	request := wire.Describe(r)
	if request.Watch {
		return s.watch(r, next)
	}
	fault, delay, alive := s.draw(request)
	if !alive {
		return nil, errLost
	}
	defer s.inFlight.Done()
	if request.IsWrite() {
		defer s.deliverLate()
	}
	if fault != "" {
		s.count(fault)
	}

	switch fault {
	case "lost request":
		return nil, errLost
	case "late commit":
		s.lateMu.Lock()
		defer s.lateMu.Unlock()
		deliver := detach(r, next)
		// It lands only after the next write, which may belong to another plan.
		s.late = append(s.late, func() { s.late = append(s.late, deliver) })
		return nil, errLost
	case "409":
		return wire.Reply(r, http.StatusConflict, metav1.StatusReasonConflict), nil
	case "429":
		return wire.Reply(r, http.StatusTooManyRequests, metav1.StatusReasonTooManyRequests), nil
	case "500":
		return wire.Reply(r, http.StatusInternalServerError, metav1.StatusReasonInternalError), nil
	}

	// Cancelling would not stop the server, so the request is seen through.
	response, err := next.RoundTrip(r.WithContext(context.WithoutCancel(r.Context())))
	switch {
	case err == nil && fault == "lost reply":
		_ = response.Body.Close()
		return nil, errLost
	case fault == "late reply":
		time.Sleep(delay)
	}
	return response, err
}

func (s *saboteur) draw(request wire.Request) (fault string, delay time.Duration, alive bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if request.IsWrite() && s.writesLeft >= 0 {
		s.crashed = s.crashed || s.writesLeft == 0
		s.writesLeft--
	}
	if s.crashed {
		return "", 0, false
	}
	s.inFlight.Add(1)
	faults := []string{"lost request", "lost reply", "late reply", "429", "500"}
	if request.IsWrite() {
		faults = append(faults, "409", "late commit")
	}
	if s.rand.Float64() < faultRate {
		fault = faults[s.rand.IntN(len(faults))]
	}
	return fault, time.Duration(s.rand.IntN(50)) * time.Millisecond, true
}

func (s *saboteur) deliverLate() {
	s.lateMu.Lock()
	defer s.lateMu.Unlock()
	due := s.late
	s.late = nil
	for _, deliver := range due {
		deliver()
	}
}

func (s *saboteur) watch(r *http.Request, next http.RoundTripper) (*http.Response, error) {
	s.mu.Lock()
	expire := s.expire
	s.expire = false
	s.mu.Unlock()
	if expire {
		return wire.Reply(r, http.StatusGone, metav1.StatusReasonExpired), nil
	}
	response, err := next.RoundTrip(r)
	if err != nil {
		return nil, err
	}
	stream := response.Body
	response.Body = wire.Body(readerFunc(func(p []byte) (int, error) {
		n, err := stream.Read(p)
		s.mu.Lock()
		stalled := s.stalled
		s.mu.Unlock()
		if stalled != nil {
			select {
			case <-stalled:
			case <-r.Context().Done():
			}
		}
		return n, err
	}), stream)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.watches = append(s.watches, stream)
	return response, nil
}

func (s *saboteur) stall(on bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case on && s.stalled == nil:
		s.stalled = make(chan struct{})
	case !on && s.stalled != nil:
		close(s.stalled)
		s.stalled = nil
	}
}

// expireWatch ends the watch, and makes the next one fail as too old.
func (s *saboteur) expireWatch() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, watch := range s.watches {
		_ = watch.Close()
	}
	s.watches, s.expire = nil, true
}

func (s *saboteur) set(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
}

// die lets no more requests out, and waits until the server has those that are.
func (s *saboteur) die() {
	s.set(func() { s.crashed = true })
	s.inFlight.Wait()
	s.deliverLate()
	s.deliverLate()
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }
