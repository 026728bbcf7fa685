// Package chans has the two selects that the library makes on signals.
package chans

import "context"

// Await blocks until a channel delivers or ctx ends, and reports whether the channel did.
func Await[T any](ctx context.Context, ch <-chan T) bool {
	select {
	case <-ch:
		return true
	case <-ctx.Done():
		return false
	}
}

// Closed reports whether a channel on which nothing is sent has been closed.
func Closed(ch <-chan struct{}) bool {
	select {
	case <-ch:
		return true
	default:
		return false
	}
}
