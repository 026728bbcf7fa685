package controller

import (
	"context"
	"time"

	"k8s.io/client-go/kubernetes"
	clientqueue "k8s.io/client-go/util/workqueue"

	"github.com/slicekeeper/slicekeeper/internal/controller/filtering"
	"github.com/slicekeeper/slicekeeper/internal/controller/status"
	"github.com/slicekeeper/slicekeeper/internal/kube/ownership"
	"github.com/slicekeeper/slicekeeper/internal/pool/fault"
	"github.com/slicekeeper/slicekeeper/internal/pool/validate"
	"github.com/slicekeeper/slicekeeper/owner"
)

// Config is resourceslice.Options after its checks and with its defaults. That explains the fields.
type Config struct {
	Scope      ownership.Scope
	Rules      validate.Rules
	KubeClient kubernetes.Interface
	Owner      *owner.Owner
	// Queue and Filter may be nil.
	Queue               clientqueue.TypedRateLimitingInterface[string]
	Filter              Filter
	SyncDelay           time.Duration
	MaxConcurrentWrites int
	ErrorHandler        func(ctx context.Context, err error, msg string)
	Hooks               Hooks
	// Describe turns a fault into its exported error. Final tells whether the pool has stopped trying.
	Describe func(pool string, f fault.Fault, final bool) status.Problem
}

// Filter is the Run method of a resourceslice.Filter. Rules is nil while there are none.
type Filter func(ctx context.Context, update func(rules *filtering.Rules, err error))

// Hooks is resourceslice.Hooks. Each may be nil.
type Hooks struct {
	Started, Stopped func(*Controller)
	Wrote            func(verb, result string)
	Stored           func(latency time.Duration)
	Repaired         func(damage string)
	WatchEvent       func(eventType string)
	Changed          func()
}

func (h Hooks) withDefaults() Hooks {
	orIgnore(&h.Started)
	orIgnore(&h.Stopped)
	orIgnore(&h.Stored)
	orIgnore(&h.Repaired)
	orIgnore(&h.WatchEvent)
	if h.Changed == nil {
		h.Changed = func() {}
	}
	if h.Wrote == nil {
		h.Wrote = func(string, string) {}
	}
	return h
}

func orIgnore[T any](hook *func(T)) {
	if *hook == nil {
		*hook = func(T) {}
	}
}
