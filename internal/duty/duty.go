// Package duty lets a kubelet plugin tell its controller not to publish for a
// while, without that becoming part of the exported API.
package duty

import "context"

// Duty is what a controller does with its submissions. The zero value publishes them.
type Duty struct {
	// Withdrawn, if set, is why no device may be on offer. The controller deletes
	// the slices of its submitted pools, and its status gives this error.
	Withdrawn error
	// StandBy forbids all writes, because another instance makes them. It
	// overrides Withdrawn. Submitted pools count as published.
	StandBy bool
}

// Source calls set with the first duty and with each later one, until ctx ends.
// The controller writes nothing before the first call.
type Source func(ctx context.Context, set func(Duty))

type key struct{}

// NewContext returns a context with which Controller.Start follows the source, or none if it is nil.
func NewContext(ctx context.Context, source Source) context.Context {
	return context.WithValue(ctx, key{}, source)
}

// Supervised reports whether the context has a source. Its plugin then also
// decides whether a denied list is the end.
func Supervised(ctx context.Context) bool {
	source, _ := ctx.Value(key{}).(Source)
	return source != nil
}

// FromContext returns the context's source, or one that always publishes.
func FromContext(ctx context.Context) Source {
	if source, ok := ctx.Value(key{}).(Source); ok && source != nil {
		return source
	}
	return func(_ context.Context, set func(Duty)) { set(Duty{}) }
}
