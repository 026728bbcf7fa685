// Package listwatch keeps a copy of objects on the API server current. Every watch
// of the library goes through it, so that all recover from outages alike.
package listwatch

import (
	"context"
	"sync"
	"sync/atomic"

	"k8s.io/client-go/tools/cache"
)

// Handlers say what to do with the news of [Run]. Changed and Failed are required.
type Handlers struct {
	// Changed is called when the store is filled, and after changes. Those that
	// happen during one call are merged into the next.
	Changed func(cache.Store)
	// Relevant reports whether an update is a change. The default is always.
	Relevant func(before, after any) bool
	// Transform trims objects before they are stored.
	Transform cache.TransformFunc
	// Failed receives the errors of lists and watches, and whether the store has
	// ever been filled. All are retried.
	Failed func(err error, filled bool)
	// Watching is called whenever a watch opens, which ends a failure.
	Watching func()
}

// Run follows a source until ctx ends. It is for callers that care about the
// state of a store, not about single events.
func Run(ctx context.Context, source Source, handlers Handlers) {
	store := &signallingStore{
		Store:    cache.NewStore(cache.MetaNamespaceKeyFunc, cache.WithTransformer(handlers.Transform)),
		relevant: handlers.Relevant,
		changed:  make(chan struct{}, 1),
	}
	hooks := Hooks{Watching: handlers.Watching, Interrupted: func(err error) error {
		if err != nil {
			handlers.Failed(err, store.filled.Load())
		}
		return nil
	}}

	var wg sync.WaitGroup
	defer wg.Wait()
	wg.Go(func() { _ = source.Reflect(ctx, store, hooks) }) // The hooks never give up.
	for {
		select {
		case <-ctx.Done():
			return
		case <-store.changed:
			handlers.Changed(store.Store)
		}
	}
}

// signallingStore tells when a reflector has changed it.
type signallingStore struct {
	cache.Store
	relevant func(before, after any) bool
	changed  chan struct{}
	filled   atomic.Bool
}

func (s *signallingStore) Add(object any) error {
	defer s.signal()
	return s.Store.Add(object)
}

func (s *signallingStore) Update(object any) error {
	before, found, _ := s.Get(object) // It fails only where Update does.
	if !found || s.relevant == nil || s.relevant(before, object) {
		defer s.signal()
	}
	return s.Store.Update(object)
}

func (s *signallingStore) Delete(object any) error {
	defer s.signal()
	return s.Store.Delete(object)
}

func (s *signallingStore) Replace(objects []any, resourceVersion string) error {
	if err := s.Store.Replace(objects, resourceVersion); err != nil {
		return err
	}
	s.filled.Store(true)
	s.signal()
	return nil
}

func (s *signallingStore) signal() {
	select {
	case s.changed <- struct{}{}:
	default:
	}
}
