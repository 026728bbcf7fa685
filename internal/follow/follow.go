// Package follow runs an informer for callers that care about the state of its
// store, not about single events.
package follow

import (
	"context"
	"sync"

	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/tools/cache"
)

// Handlers say what to do with an informer's news.
type Handlers struct {
	// Changed is called when the store is filled, and after changes. Those that
	// happen during one call are merged into the next.
	Changed func(cache.Store)
	// Relevant reports whether an update is a change. The default is always.
	Relevant func(before, after any) bool
	// Failed receives the errors of lists and watches, and whether the store has
	// ever been filled. All are retried.
	Failed func(err error, filled bool)
}

// Run runs a new informer until ctx ends.
func Run(ctx context.Context, informer cache.SharedInformer, handlers Handlers) {
	changed := make(chan struct{}, 1)
	signal := func(any) {
		select {
		case changed <- struct{}{}:
		default:
		}
	}
	// These two fail only if the informer has been started.
	_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: signal, DeleteFunc: signal, UpdateFunc: func(before, after any) {
		if handlers.Relevant == nil || handlers.Relevant(before, after) {
			signal(after)
		}
	}})
	utilruntime.Must(err)
	utilruntime.Must(informer.SetWatchErrorHandler(func(r *cache.Reflector, err error) {
		if ctx.Err() == nil {
			handlers.Failed(err, r.LastSyncResourceVersion() != "")
		}
	}))

	var wg sync.WaitGroup
	defer wg.Wait()
	wg.Go(func() { informer.RunWithContext(ctx) })
	if !cache.WaitFor(ctx, "", informer.HasSyncedChecker()) {
		return
	}
	for {
		handlers.Changed(informer.GetStore())
		select {
		case <-ctx.Done():
			return
		case <-changed:
		}
	}
}
