// Package observer runs a goroutine beside a controller, through its hooks.
package observer

import (
	"context"
	"sync"
)

// Attach adds to three hooks of a controller of type C, any of which may be nil.
// Observe then runs while the controller does, until ctx ends. Its channel delivers
// after each change, without ever blocking the controller.
func Attach[C any](ctx context.Context, started, stopped *func(C), changed *func(), observe func(context.Context, C, <-chan struct{})) {
	innerStarted, innerStopped, innerChanged := *started, *stopped, *changed
	changes := make(chan struct{}, 1)
	var running sync.WaitGroup
	var stop context.CancelFunc

	*started = func(c C) {
		var observing context.Context
		observing, stop = context.WithCancel(ctx)
		running.Go(func() { observe(observing, c, changes) })
		if innerStarted != nil {
			innerStarted(c)
		}
	}
	*stopped = func(c C) {
		stop()
		running.Wait()
		if innerStopped != nil {
			innerStopped(c)
		}
	}
	*changed = func() {
		select {
		case changes <- struct{}{}:
		default:
		}
		if innerChanged != nil {
			innerChanged()
		}
	}
}
