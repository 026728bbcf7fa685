package resourceslice

import (
	"context"
	"errors"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/slicekeeper/slicekeeper/internal/async/chans"
	"github.com/slicekeeper/slicekeeper/internal/controller/desired"
	"github.com/slicekeeper/slicekeeper/internal/controller/status"
	"github.com/slicekeeper/slicekeeper/internal/duty"
	"github.com/slicekeeper/slicekeeper/internal/pool/input"
)

// PublishResources states the whole set of pools; any other is removed. It
// returns an [InvalidError] for each bad pool, joined, and publishes the others
// all the same. It does not wait; see [Controller.Wait].
func (c *Controller) PublishResources(_ context.Context, resources DriverResources) error {
	return c.submitAll(resources.Pools, draftPool, true)
}

// Update is [Controller.PublishResources] with errors going to the
// ErrorHandler. Nil means no pools.
func (c *Controller) Update(resources *DriverResources) {
	if resources == nil {
		resources = &DriverResources{}
	}
	_ = c.submitAll(resources.Pools, draftPool, false)
}

// UpdatePool adds or replaces one pool, at a cost that does not depend on how
// many others there are. It returns an [InvalidError] if the pool is bad.
func (c *Controller) UpdatePool(name string, pool Pool) error {
	return c.submitOne(draftPool(name, pool))
}

// RemovePool removes one pool, even if it was published by an earlier instance
// and never submitted to this one. A pool outside Options.PoolNames stays, and is
// reported to the ErrorHandler.
func (c *Controller) RemovePool(name string) {
	if err := checkScope(c.scope, name); err != nil {
		// Only once, since the handler may answer an InvalidError by removing its pool.
		c.board.Report("The pool cannot be removed", problemOf(err))
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.commitLocked(c.desired.Remove(name, false), false)
	c.board.Update(markSubmitted)
}

// RemovePoolsExcept states the whole set of pools by name, for drivers that
// submit them one at a time. Any other pool is removed, leftovers of an earlier
// instance included. A named pool that has not been submitted yet stays as it is.
func (c *Controller) RemovePoolsExcept(names ...string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.commitWithLeftoversLocked(c.desired.StateWholeSet(sets.New(names...)), false)
	c.board.Update(markSubmitted)
	c.setSetErr(nil, false)
}

// Withdraw removes all of this controller's slices, and waits until they are
// gone. Later submissions publish again.
//
// It also works after the controller has stopped, given a fresh context. Do not
// call it then if another instance may have taken over.
func (c *Controller) Withdraw(ctx context.Context) error {
	c.mu.Lock()
	c.desired.SetGrace(false)
	c.mu.Unlock()
	c.RemovePoolsExcept()
	err := c.Wait(ctx)

	c.mu.Lock()
	ran := c.cancel != nil
	c.mu.Unlock()
	if !ran || !errors.Is(err, ErrStopped) {
		return err
	}
	// Not for the end of Start, which waits for the ErrorHandler that may be calling.
	if !chans.Await(ctx, c.idle) {
		return context.Cause(ctx)
	}
	options := c.options
	options.Resources, options.Queue, options.Filter, options.Hooks = &DriverResources{}, nil, nil, Hooks{}
	// What goes wrong is returned, and this may be running in the driver's handler.
	options.ErrorHandler = func(context.Context, error, string) {}
	sweeper, err := New(options)
	if err != nil {
		return err
	}
	go func() { _ = sweeper.Start(duty.NewContext(ctx, nil)) }()
	defer sweeper.Stop()
	return sweeper.Wait(ctx)
}

// submitAll installs all pools in one step, so that a device which moves
// between two of them is seen to leave before it arrives.
func (c *Controller) submitAll(pools map[string]Pool, draft func(string, Pool) input.Draft, errorsReturned bool) error {
	if err := checkPoolCount(len(pools)); err != nil {
		c.setSetErr(err, errorsReturned)
		return err
	}

	names, inputs := sets.New[string](), make(map[string]*input.Input, len(pools))
	var outside, invalid []error
	order := slices.Sorted(maps.Keys(pools))
	for _, name := range order {
		if err := checkScope(c.scope, name); err != nil {
			outside = append(outside, err)
			continue
		}
		names.Insert(name)
		inputs[name] = c.seal(draft(name, pools[name]))
		invalid = append(invalid, refusal(name, inputs[name]))
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.stopped(); err != nil {
		return err
	}
	var changes []desired.Change
	for _, name := range order {
		if in := inputs[name]; in != nil {
			changes = append(changes, c.desired.Submit(name, in)...)
		}
	}
	c.commitWithLeftoversLocked(append(changes, c.desired.StateWholeSet(names)...), errorsReturned)
	c.board.Update(markSubmitted)
	c.setSetErr(status.JoinPools(outside...), errorsReturned)
	return status.JoinPools(append(outside, invalid...)...)
}

func (c *Controller) submitOne(d input.Draft) error {
	if err := checkScope(c.scope, d.Pool); err != nil {
		return err
	}
	in := c.seal(d)

	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.stopped(); err != nil {
		return err
	}
	if err := checkPoolCount(c.desired.Len() + 1); err != nil && !c.desired.Has(d.Pool) {
		return err
	}
	c.commitLocked(c.desired.Submit(d.Pool, in), true)
	c.board.Update(markSubmitted)
	return refusal(d.Pool, in)
}

// seal does its work without the lock.
func (c *Controller) seal(d input.Draft) *input.Input {
	c.mu.Lock()
	previous := c.desired.Input(d.Pool)
	c.mu.Unlock()
	return d.Seal(c.rules, previous)
}

func markSubmitted(conditions *status.Conditions) { conditions.Submitted = true }

// setSetErr records what is wrong with a whole set, apart from its pools.
func (c *Controller) setSetErr(err error, returned bool) {
	c.board.Update(func(conditions *status.Conditions) { conditions.Set = err })
	if !returned || err == nil {
		c.board.Report("Some pools cannot be published", problemOf(err))
	}
}
