package resourceslice

import (
	"context"
	"net/http"
	"time"

	resourceapi "k8s.io/api/resource/v1"

	"github.com/slicekeeper/slicekeeper/internal/probe"
)

// State says how a pool's stored slices compare with what was submitted.
type State string

const (
	// StatePending means that the controller is still working on the pool.
	StatePending State = "Pending"
	// StatePublished means that the pool is stored as submitted, less what a
	// [Filter] withholds.
	StatePublished State = "Published"
	// StateDegraded means that the pool is stored without some fields or devices.
	StateDegraded State = "Degraded"
	// StateFailed means that the pool is invalid, refused or contested. What
	// was published before may well be usable.
	StateFailed State = "Failed"
)

// Status is a snapshot of a controller.
type Status struct {
	// Err is what is wrong beyond single pools: the controller is not running,
	// cannot watch the server, or was given pools outside its set.
	Err error
	// FilterErr is why the newest filter rules may not be in force.
	FilterErr error
	// FilterWarnings are signs that rules in force do not do what was meant, such
	// as an attribute that no device has. [Controller.Rules] has the details.
	FilterWarnings []string
	// ScanErr is what the driver has last told [Controller.ReportScan].
	ScanErr error
	// RegistrationErr is why the kubelet does not have a kubelet plugin. It is nil for any other controller.
	RegistrationErr error
	// StandBy is set while another instance of a kubelet plugin publishes in
	// place of this one, whose valid pools then count as published.
	StandBy bool
	// Pools has the submitted pools, and removed ones until they are gone.
	Pools map[string]PoolStatus
	// Left names, by pool, the last 50 devices that were published and that the
	// driver's submissions have since lost. One that returns is taken out.
	Left map[string][]string
}

// PoolStatus is a snapshot of one pool.
type PoolStatus struct {
	State State
	// Since is when the pool last entered or left [StatePublished]. For a pool
	// whose input keeps changing, it is when some input was last stored.
	Since time.Time
	// Err is the last error. It is nil in StatePublished.
	Err error
	// Generation is the highest one stored.
	Generation int64
	// DevicesWanted counts the submitted devices.
	DevicesWanted int
	// DevicesPublished counts those that a scheduler sees and that are not
	// withheld: none, if the pool is incomplete.
	DevicesPublished int
	// DevicesOffered counts the published devices that are neither tainted nor
	// kept. A claim may have them all the same.
	DevicesOffered int
	// Tainted lists the published devices that have a NoSchedule or NoExecute taint
	// in their slice. A DeviceTaintRule does not show there.
	Tainted []TaintedDevice
	// Kept names the others that a kubelet plugin publishes only because a claim has them.
	Kept []string
	// Omitted lists the submitted devices that are withheld.
	Omitted []Omission
}

// TaintedDevice is a device that a taint keeps off offer.
type TaintedDevice struct {
	Device string
	// Taint is its strictest.
	Taint resourceapi.DeviceTaint
	// Source tells people where that comes from, such as "the health source xid".
	Source string
}

// Omission is a device that is withheld.
//
// Such a device is usually left out of its slice. A partition is not: it may be
// in use, and the scheduler charges shared counters only for published devices.
// It stays, with the NoSchedule taint slicekeeper/withheld, and so does a device
// with a NoExecute taint. A claim that tolerates every taint can still get it.
// Where that is not possible, every device that shares counters with the
// partition is left out too.
type Omission struct {
	Device string
	// Reason names the filter rule, the feature gate, the invalid field or the
	// partition that took the device along. It also says if the device stays published.
	Reason string
}

// Status returns the current status, without a request.
func (c *Controller) Status() Status {
	core := c.core().Status()
	result := Status{
		Err: core.Err(), FilterErr: core.Filter, FilterWarnings: c.core().RuleReport().Warnings(), StandBy: core.StandBy,
		ScanErr: core.Scan, RegistrationErr: core.Unregistered, Pools: make(map[string]PoolStatus, len(core.Pools)),
	}
	if len(core.Left) > 0 {
		result.Left = map[string][]string{}
	}
	for _, id := range core.Left {
		result.Left[id.Pool] = append(result.Left[id.Pool], id.Device)
	}
	for name, pool := range core.Pools {
		s := PoolStatus{
			State: State(pool.State.String()), Since: pool.Since, Err: pool.Err, Generation: pool.Generation,
			DevicesWanted: pool.Devices, DevicesPublished: pool.Published, DevicesOffered: pool.Offered, Kept: pool.Kept,
		}
		for _, tainted := range pool.Tainted {
			s.Tainted = append(s.Tainted, TaintedDevice(tainted))
		}
		for _, omission := range pool.Withheld {
			s.Omitted = append(s.Omitted, Omission(omission))
		}
		result.Pools[name] = s
	}
	return result
}

// Ready is a readiness check, with the signature of controller-runtime's
// healthz.Checker. It returns nil if the controller watches the server, has been
// given something to publish, and has every pool in [StatePublished], unless the
// driver has reported that its scan fails.
//
// Under leader election, treat [ErrNotStarted] as ready: a rolling update would
// otherwise wait for a replica that cannot lead until the update is over.
func (c *Controller) Ready(*http.Request) error { return c.core().Ready() }

// ReadinessHandler answers a readiness probe with 200, or with 503 and the reason.
// Unlike [Controller.Ready] it passes degraded pools while some device is on offer,
// that is, published without a blocking taint: one bad device does not stall a
// rolling update, and an update that leaves no device does not spread.
func (c *Controller) ReadinessHandler() http.Handler { return probe.Handler(c.core().Serving) }

// Wait blocks until everything submitted so far is stored, or has been refused.
// It returns nil if all is stored as submitted, and otherwise the reasons,
// joined. It waits through transient failures, such as an unreachable server;
// if ctx ends first, the error says what was outstanding and why.
func (c *Controller) Wait(ctx context.Context) error { return c.core().Wait(ctx) }
