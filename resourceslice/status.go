package resourceslice

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/slicekeeper/slicekeeper/internal/body"
	"github.com/slicekeeper/slicekeeper/internal/plan"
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

func (s State) stored() bool { return s == StatePublished || s == StateDegraded }

// Status is a snapshot of a controller.
type Status struct {
	// Err is what is wrong beyond single pools: the controller is not running,
	// cannot watch the server, or was given pools outside its set.
	Err error
	// FilterErr is why the newest filter rules may not be in force.
	FilterErr error
	// Pools has the submitted pools, and removed ones until they are gone.
	Pools map[string]PoolStatus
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
	// DevicesPublished counts those that a scheduler sees: none, if the pool is incomplete.
	DevicesPublished int
	// Omitted lists the submitted devices that are held back.
	Omitted []Omission
}

// Omission is a device that is held back.
type Omission struct {
	Device string
	// Reason names the filter rule, the feature gate or the invalid field.
	Reason string
}

var (
	errNotListed    = errors.New("the existing ResourceSlices have not been listed yet")
	errNotSubmitted = errors.New("the driver has not submitted anything yet")
	errNoRules      = errors.New("the filter has no rules yet")
)

// Status returns the current status, without a request.
func (c *Controller) Status() Status {
	c.mu.Lock()
	defer c.mu.Unlock()
	status := Status{Err: errors.Join(c.healthLocked(), c.setErr), FilterErr: c.filterErr, Pools: map[string]PoolStatus{}}
	for name, pool := range c.pools {
		if pool.input == nil && pool.state == StatePublished {
			continue
		}
		s := PoolStatus{
			State: pool.state, Since: pool.since, Err: pool.err,
			DevicesWanted: body.CountDevices(pool.input.content()), Omitted: slices.Clone(pool.omitted),
		}
		if newest := plan.Newest(c.ownSlicesLocked(name)); len(newest) > 0 {
			s.Generation = newest[0].Generation
			if plan.Complete(newest) {
				s.DevicesPublished = body.CountDevices(plan.Bodies(newest))
			}
		}
		status.Pools[name] = s
	}
	return status
}

// Ready is a readiness check, with the signature of controller-runtime's
// healthz.Checker. It returns nil if the controller watches the server, has been
// given something to publish, and has every pool in [StatePublished].
//
// Under leader election, treat [ErrNotStarted] as ready: a rolling update would
// otherwise wait for a replica that cannot lead until the update is over.
func (c *Controller) Ready(*http.Request) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	errs := []error{c.healthLocked(), c.setErr}
	if !c.submitted {
		errs = append(errs, errNotSubmitted)
	}
	if err := c.noRulesLocked(); err != nil {
		return errors.Join(append(errs, err)...)
	}
	return errors.Join(append(errs, describe(c.unsettledLocked())...)...)
}

// Wait blocks until everything submitted so far is stored, or has been refused.
// It returns nil if all is stored as submitted, and otherwise the reasons,
// joined. It waits through transient failures, such as an unreachable server;
// if ctx ends first, the error says what was outstanding and why.
func (c *Controller) Wait(ctx context.Context) error {
	w := waiter{revisions: map[*poolState]uint64{}}
	for {
		c.mu.Lock()
		done, err := w.checkLocked(c)
		progress := c.progress
		if !done && ctx.Err() != nil {
			done, err = true, errors.Join(slices.Concat([]error{context.Cause(ctx), c.healthLocked()}, w.errs, describe(w.pools))...)
		}
		c.mu.Unlock()
		if done {
			return err
		}
		await(ctx, progress)
	}
}

// waiter is one call of Wait.
type waiter struct {
	started   bool
	pools     []*poolState
	revisions map[*poolState]uint64
	errs      []error
}

func (w *waiter) checkLocked(c *Controller) (done bool, err error) {
	switch {
	case c.stopErr != nil:
		return true, c.stopErr
	case apierrors.IsForbidden(c.watchErr):
		return true, c.watchErr
	case !c.synced: // Leftovers are not known yet.
		return false, nil
	case !w.started:
		w.started, w.pools, w.errs = true, c.unsettledLocked(), []error{c.setErr}
		for _, pool := range w.pools {
			w.revisions[pool] = pool.revision
		}
	}
	for len(w.pools) > 0 && w.pools[0].answered >= w.revisions[w.pools[0]] {
		w.errs, w.pools = append(w.errs, w.pools[0].answer), w.pools[1:]
	}
	if len(w.pools) == 0 && c.watchErr == nil {
		return true, errors.Join(w.errs...)
	}
	return false, nil
}

func (c *Controller) healthLocked() error {
	if err := cmp.Or(c.stopErr, c.watchErr); err != nil || c.synced {
		return err
	}
	if c.cancel == nil {
		return ErrNotStarted
	}
	return errNotListed
}

func (c *Controller) noRulesLocked() error {
	if c.options.Filter == nil || c.filter != nil {
		return nil
	}
	return cmp.Or(c.filterErr, errNoRules)
}

func (c *Controller) unsettledLocked() []*poolState {
	pools := c.unsettled.UnsortedList()
	slices.SortFunc(pools, func(a, b *poolState) int { return cmp.Compare(a.name, b.name) })
	return pools
}

// describe says what is wrong with each pool that is not published.
func describe(pools []*poolState) []error {
	var errs []error
	for i, pool := range pools {
		switch {
		case len(errs) == maxListed:
			return append(errs, fmt.Errorf("and up to %d more pools", len(pools)-i))
		case pool.state == StatePublished:
		case pool.state != StatePending:
			errs = append(errs, pool.err)
		case pool.err != nil:
			errs = append(errs, fmt.Errorf("pool %q is pending; its last error was: %w", pool.name, pool.err))
		default:
			errs = append(errs, fmt.Errorf("pool %q is pending", pool.name))
		}
	}
	return errs
}
