package resourceslice

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/ptr"

	"github.com/slicekeeper/slicekeeper/internal/controller"
	"github.com/slicekeeper/slicekeeper/internal/kube/apiclient"
	"github.com/slicekeeper/slicekeeper/internal/kube/ownership"
	"github.com/slicekeeper/slicekeeper/internal/pool/check"
	"github.com/slicekeeper/slicekeeper/internal/pool/validate"
)

const defaultMaxConcurrentWrites = 32 + 1

// Options configures a [Controller]. DriverName and KubeClient are required.
type Options struct {
	// DriverName is a DNS subdomain of at most 63 characters.
	DriverName string

	// KubeClient needs to list, watch, create, update and delete ResourceSlices,
	// and to get the Node if that is the owner. It may be a fake clientset.
	KubeClient kubernetes.Interface

	// Owner is a Node, whose pools are then local to it, or another
	// cluster-scoped object. The default is none, in which case the slices
	// outlive the driver unless it calls [Controller.Withdraw].
	Owner *Owner

	// Resources is the initial whole set of pools. For [New], nil means "not
	// known yet"; for [StartController] it means "none".
	Resources *DriverResources

	// Queue replaces the default queue, with its priorities and backoff. The
	// controller shuts it down when it stops.
	Queue workqueue.TypedRateLimitingInterface[string]

	// MutationCacheTTL is ignored: nothing in this controller's cache expires.
	//
	// Deprecated: It has no effect, and exists for programs written for upstream.
	MutationCacheTTL *time.Duration

	// SyncDelay is the longest pause between repairs of a pool that someone
	// keeps changing, and how long [StartController] spares pools that it finds.
	// It does not delay a first repair. The default is [DefaultSyncDelay].
	SyncDelay *time.Duration

	// ErrorHandler hears of each problem once, unless a call has already
	// returned it. Calls come one at a time from a goroutine of their own, and
	// may use any method of the controller but Stop. The default logs.
	ErrorHandler func(ctx context.Context, err error, msg string)

	// ReconcilePoolWithName is PoolNames with one element.
	ReconcilePoolWithName string

	// ValidateQualifiedNames refuses attribute and capacity names that are
	// qualified with DriverName. Unlike upstream's, the default is false.
	ValidateQualifiedNames *bool

	// PoolNames limits the controller to these pools, so that several can share
	// a driver and an owner. With a Node as the owner, the pools are not local
	// to it but have their own node selection. The default, nil, is all pools.
	PoolNames []string

	// MaxConcurrentWrites bounds the writes in flight, as does the number of
	// requests that the client's rate limit allows in a second. Of 8 or more, one
	// is kept for taints and removals. The default is 32 and that one. While the
	// server answers 429, fewer are sent.
	MaxConcurrentWrites int

	// Filter withholds or changes devices before they are published. Package
	// filter has one that administrators configure. The default is none.
	Filter Filter

	// Hooks observe the controller. Package metrics provides them for Prometheus,
	// and package events for Kubernetes Events.
	Hooks Hooks
}

// Hooks are optional callbacks for instrumentation. They may be called
// concurrently and must return quickly. Their strings suit metric labels: there
// are few, though a later release may add some.
type Hooks struct {
	// Started and Stopped bracket the time in which a controller runs.
	Started, Stopped func(*Controller)
	// Wrote follows each "create", "update" and "delete" that is not a dry run.
	// The result is "success", "stale", "refused" or "error".
	Wrote func(verb, result string)
	// Stored receives the time from a submission until it was stored.
	Stored func(latency time.Duration)
	// Repaired precedes each repair of slices that were "deleted" or "changed".
	Repaired func(damage string)
	// WatchEvent receives "ADDED", "MODIFIED" or "DELETED" for each watch event.
	WatchEvent func(eventType string)
	// Changed follows whatever may have changed the status of a pool, or the
	// result of [Controller.Rules].
	Changed func()
}

// config fills in the defaults, and copies what the caller could change later.
func (o Options) config() controller.Config {
	config := controller.Config{
		Scope: o.scope(), Rules: o.rules(), KubeClient: o.KubeClient, Owner: o.Owner.DeepCopy(), Queue: o.Queue,
		SyncDelay:           ptr.Deref(o.SyncDelay, DefaultSyncDelay),
		MaxConcurrentWrites: cmp.Or(o.MaxConcurrentWrites, defaultMaxConcurrentWrites),
		ErrorHandler:        o.ErrorHandler,
		Filter:              forCore(o.Filter),
		Describe:            describe,
		Hooks: controller.Hooks{
			Started: withFront(o.Hooks.Started), Stopped: withFront(o.Hooks.Stopped), Wrote: o.Hooks.Wrote, Stored: o.Hooks.Stored,
			Repaired: o.Hooks.Repaired, WatchEvent: o.Hooks.WatchEvent, Changed: o.Hooks.Changed,
		},
	}
	if config.ErrorHandler == nil {
		config.ErrorHandler = func(ctx context.Context, err error, msg string) { utilruntime.HandleErrorWithContext(ctx, err, msg) }
	}
	return config
}

func withFront(hook func(*Controller)) func(*controller.Controller) {
	if hook == nil {
		return nil
	}
	return func(c *controller.Controller) { hook((*Controller)(c)) }
}

func (o Options) scope() ownership.Scope {
	if o.ReconcilePoolWithName != "" {
		return ownership.NewScope(o.DriverName, o.Owner, []string{o.ReconcilePoolWithName})
	}
	return ownership.NewScope(o.DriverName, o.Owner, o.PoolNames)
}

func (o Options) rules() validate.Rules {
	return validate.Rules{Driver: o.DriverName, NodeLocal: o.scope().NodeName() != "", ForbidOwnDomain: ptr.Deref(o.ValidateQualifiedNames, false)}
}

// validate checks the options. Only a controller needs a client and a complete owner.
func (o Options) validate(forController bool) error {
	path := field.NewPath("Options")
	errs := check.DriverName(o.DriverName, path.Child("DriverName"))
	if forController {
		if o.KubeClient == nil {
			errs = append(errs, field.Required(path.Child("KubeClient"), ""))
		}
		errs = append(errs, validateOwner(o.Owner, o.KubeClient != nil && apiclient.IsFake(o.KubeClient), path.Child("Owner"))...)
	}
	if delay := ptr.Deref(o.SyncDelay, 0); delay < 0 {
		errs = append(errs, field.Invalid(path.Child("SyncDelay"), delay.String(), "must not be negative"))
	}
	if o.MaxConcurrentWrites < 0 {
		errs = append(errs, field.Invalid(path.Child("MaxConcurrentWrites"), o.MaxConcurrentWrites, "must not be negative"))
	}

	if o.ReconcilePoolWithName != "" {
		errs = append(errs, check.PoolName(o.ReconcilePoolWithName, path.Child("ReconcilePoolWithName"))...)
		if o.PoolNames != nil {
			errs = append(errs, field.Forbidden(path.Child("PoolNames"), "cannot be combined with ReconcilePoolWithName"))
		}
	}
	if o.PoolNames != nil && len(o.PoolNames) == 0 {
		// A shard that was dealt no pools must not take over all of them.
		errs = append(errs, field.Required(path.Child("PoolNames"), "must name a pool, or be nil for all pools"))
	}
	for i, name := range o.PoolNames {
		errs = append(errs, check.PoolName(name, path.Child("PoolNames").Index(i))...)
	}
	if len(errs) > 0 {
		return fmt.Errorf("invalid options: %w", errs.ToAggregate())
	}
	return nil
}

// validateOwner lets a unit test leave out the UID, which only a real server demands.
func validateOwner(o *Owner, fake bool, path *field.Path) field.ErrorList {
	if o == nil {
		return nil
	}
	var errs field.ErrorList
	if version, err := schema.ParseGroupVersion(o.APIVersion); err != nil || version.Version == "" {
		errs = append(errs, field.Invalid(path.Child("APIVersion"), o.APIVersion, `must be like "v1" or "example.com/v1"`))
	}
	if o.Kind == "" {
		errs = append(errs, field.Required(path.Child("Kind"), ""))
	}
	switch {
	case o.Name == "":
		errs = append(errs, field.Required(path.Child("Name"), ""))
	case ownership.IsNode(o):
		for _, message := range content.IsDNS1123Subdomain(o.Name) {
			errs = append(errs, field.Invalid(path.Child("Name"), o.Name, message))
		}
	case o.UID == "" && !fake:
		errs = append(errs, field.Required(path.Child("UID"), "only a Node's UID is looked up"))
	}
	return errs
}
