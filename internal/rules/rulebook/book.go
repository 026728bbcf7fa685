// Package rulebook lets package filter tell a controller more than its exported
// interface can carry: what each rule does, and which pools a broken one holds.
// It knows nothing of CEL, which the controller must not link.
package rulebook

import (
	"context"
	"iter"
	"sync"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/slicekeeper/slicekeeper/internal/pool/body"
	"github.com/slicekeeper/slicekeeper/internal/pool/input"
)

// Edition is one version of a filter's rules.
type Edition interface {
	// Holds returns why a pool must gain nothing, although others may.
	Holds(pool string) error
	// Keep forgets all but some devices of a pool, and reports whether the rules are done with those.
	Keep(pool string, devices sets.Set[string]) bool
	Report() Report
}

// Book holds the edition that one controller goes by. It is safe for concurrent
// use. Propose, Holds and Passed treat nil as a book that stays empty.
type Book struct {
	changed chan struct{}

	mu                sync.Mutex
	proposed, current Edition
	// done holds the pools that the current edition has been through, with their input then.
	done map[string]*input.Input

	// reporting guards last. It is a lock of its own so that submissions never wait for a report.
	reporting sync.Mutex
	last      Report
}

// New returns an empty book.
func New() *Book { return &Book{changed: make(chan struct{}, 1)} }

type contextKey struct{}

// NewContext returns the context for a filter's Run. A context also reaches a
// filter that the driver has wrapped in one of its own.
func NewContext(ctx context.Context, b *Book) context.Context {
	return context.WithValue(ctx, contextKey{}, b)
}

// FromContext returns the controller's book, or nil.
func FromContext(ctx context.Context) *Book {
	b, _ := ctx.Value(contextKey{}).(*Book)
	return b
}

type holdKey struct{}

// WithHold returns the context for a pass over a pool that gains nothing. Its
// rules still run, for their bad news, but a broken one need not withhold what is published.
func WithHold(ctx context.Context) context.Context { return context.WithValue(ctx, holdKey{}, true) }

// IsHeld reports whether a context comes from [WithHold].
func IsHeld(ctx context.Context) bool { return ctx.Value(holdKey{}) != nil }

// Propose names the edition that the filter's next update belongs to.
func (b *Book) Propose(e Edition) {
	if b == nil {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.proposed = e
}

// Adopt makes that edition the current one. The controller calls it in one step
// with changing the rules, or a pool could lose its hold before it has the mended rule.
func (b *Book) Adopt() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.current, b.done = b.proposed, map[string]*input.Input{}
	b.signal()
}

// Holds returns why a pool must gain nothing, although others may.
func (b *Book) Holds(pool string) error {
	if e, _ := b.edition(); e != nil {
		return e.Holds(pool)
	}
	return nil
}

// Passed follows each pass over a pool. The input is nil if the pool is removed.
func (b *Book) Passed(pool string, in *input.Input) {
	e, done := b.edition()
	if e == nil {
		return
	}
	b.mu.Lock()
	seen := in != nil && done[pool] == in
	b.mu.Unlock()
	finished := seen || e.Keep(pool, body.Names(in.Content()))

	b.mu.Lock()
	defer b.mu.Unlock()
	if in == nil {
		delete(done, pool)
	} else if finished {
		done[pool] = in
	}
	b.signal()
}

// Report tells what the rules do to some pools. Until they have been through
// all of them it repeats itself, since a name that the first pool lacks is no
// reason for a warning.
func (b *Book) Report(pools iter.Seq[string]) Report {
	b.reporting.Lock()
	defer b.reporting.Unlock()
	if e := b.doneWith(pools); e != nil {
		b.last = e.Report()
	}
	return b.last
}

func (b *Book) doneWith(pools iter.Seq[string]) Edition {
	b.mu.Lock()
	defer b.mu.Unlock()
	for pool := range pools {
		if b.done[pool] == nil {
			return nil
		}
	}
	return b.current
}

func (b *Book) edition() (Edition, map[string]*input.Input) {
	if b == nil {
		return nil, nil
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.current, b.done
}

func (b *Book) signal() {
	select {
	case b.changed <- struct{}{}:
	default:
	}
}
