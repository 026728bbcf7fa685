package status

import (
	"context"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/slicekeeper/slicekeeper/internal/kube/listwatch"
)

// waiter is one call of Wait.
type waiter struct {
	woken chan struct{}
	// pending holds the revision to wait for in each pool. It is nil while the
	// view may be out of date, since any pool may then be gone unnoticed.
	pending map[string]uint64
	answers map[string]error
	setErr  error
}

func (w *waiter) wake() {
	select {
	case w.woken <- struct{}{}:
	default:
	}
}

// check takes a pool's answer as soon as there is one, before newer input can hide it.
func (w *waiter) check(name string, p *pool) {
	if revision, waits := w.pending[name]; waits && p.answered(revision) {
		delete(w.pending, name)
		if p.answerErr != nil {
			w.answers[name] = p.answerErr
		}
		if len(w.pending) == 0 {
			w.wake()
		}
	}
}

func (w *waiter) errs() []error {
	errs := []error{w.setErr}
	for _, name := range slices.Sorted(maps.Keys(w.answers)) {
		errs = append(errs, w.answers[name])
	}
	return errs
}

// Wait blocks until every revision so far has a final outcome, and returns the
// reasons of those that are not published.
func (b *Board) Wait(ctx context.Context) error {
	w := &waiter{woken: make(chan struct{}, 1)}
	for {
		if done, err := b.poll(ctx, w); done {
			return err
		}
		select {
		case <-w.woken:
		case <-ctx.Done():
		}
	}
}

func (b *Board) poll(ctx context.Context, w *waiter) (done bool, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.waiters.Delete(w)
	c := b.conditions
	switch {
	case c.Stopped != nil:
		return true, c.Stopped
	case listwatch.IsFirmDenial(c.Watch):
		return true, c.Watch
	case c.Health() != nil:
		w.pending = nil
	case w.pending == nil:
		w.pending, w.answers, w.setErr = map[string]uint64{}, map[string]error{}, c.Set
		for name := range b.unsettled {
			w.pending[name] = b.pools[name].Revision
			w.check(name, b.pools[name])
		}
	}

	switch {
	case w.pending != nil && len(w.pending) == 0:
		return true, JoinPools(w.errs()...)
	case ctx.Err() != nil && w.pending == nil:
		return true, JoinPools(append([]error{context.Cause(ctx), c.Health()}, b.describe(sets.List(b.unsettled))...)...)
	case ctx.Err() != nil:
		return true, JoinPools(slices.Concat([]error{context.Cause(ctx)}, w.errs(), b.describe(slices.Sorted(maps.Keys(w.pending))))...)
	}
	b.waiters.Insert(w)
	return false, nil
}
