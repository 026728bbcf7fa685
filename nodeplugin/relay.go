package nodeplugin

import (
	"context"
	"fmt"
	"sync"

	"github.com/slicekeeper/slicekeeper/internal/duty"
)

// relay hands the duty to the controller before set returns. Its zero value publishes.
type relay struct {
	mu      sync.Mutex
	current duty.Duty
	follow  func(duty.Duty)
}

// run is a duty.Source.
func (r *relay) run(ctx context.Context, follow func(duty.Duty)) {
	r.attach(follow)
	<-ctx.Done()
	r.attach(nil)
}

func (r *relay) attach(follow func(duty.Duty)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.follow = follow; follow != nil {
		follow(r.current)
	}
}

func (r *relay) set(next duty.Duty) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if next.StandBy == r.current.StandBy && fmt.Sprint(next.Withdrawn) == fmt.Sprint(r.current.Withdrawn) {
		return
	}
	if r.current = next; r.follow != nil {
		r.follow(next)
	}
}
