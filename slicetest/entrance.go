package slicetest

import (
	"net"
	"net/http"
	"sync"
	"syscall"

	"github.com/slicekeeper/slicekeeper/internal/testcluster/memserver"
	"github.com/slicekeeper/slicekeeper/internal/testcluster/release"
)

// entrance is the client's way to the server. A request is served wholly before
// an outage or an upgrade, or wholly after it, so no watch can outlive one.
type entrance struct {
	server *memserver.Server

	mu      sync.RWMutex
	release release.Release
	// outages counts those that have not ended.
	outages int
}

// RoundTrip implements http.RoundTripper.
func (e *entrance) RoundTrip(request *http.Request) (*http.Response, error) {
	e.mu.RLock()
	defer e.mu.RUnlock()
	if err := e.reachableLocked(); err != nil {
		return nil, err
	}
	defer e.server.TakeRequests() // Nobody reads them, and they hold whole slices.
	return e.server.RoundTrip(request)
}

func (e *entrance) reachable() error {
	e.mu.RLock()
	defer e.mu.RUnlock()
	return e.reachableLocked()
}

func (e *entrance) reachableLocked() error {
	if e.outages > 0 {
		return &net.OpError{Op: "dial", Net: "tcp", Err: syscall.ECONNREFUSED}
	}
	return nil
}

func (e *entrance) currentRelease() release.Release {
	e.mu.RLock()
	defer e.mu.RUnlock()
	return e.release
}

func (e *entrance) startOutage() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.outages++
	e.server.BreakWatches()
}

func (e *entrance) endOutage() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.outages--
}

func (e *entrance) restart(next release.Release, rules memserver.Rules) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.release = next
	e.server.SetRules(rules)
	e.server.BreakWatches()
}
