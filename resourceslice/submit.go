package resourceslice

import (
	"context"
	"errors"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/slicekeeper/slicekeeper/internal/body"
	"github.com/slicekeeper/slicekeeper/internal/workqueue"
)

// PublishResources states the whole set of pools; any other is removed. It
// returns an [InvalidError] for each bad pool, joined, and publishes the others
// all the same. It does not wait; see [Controller.Wait].
func (c *Controller) PublishResources(_ context.Context, resources DriverResources) error {
	return c.submitAll(resources.Pools, true)
}

// Update is [Controller.PublishResources] with errors going to the
// ErrorHandler. Nil means no pools.
func (c *Controller) Update(resources *DriverResources) {
	if resources == nil {
		resources = &DriverResources{}
	}
	_ = c.submitAll(resources.Pools, false)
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
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := checkScope(c.scope, name); err != nil {
		// Only once, since the handler may answer an InvalidError by removing its pool.
		if !slices.Contains(c.unremovable, name) && len(c.unremovable) < maxListed {
			c.unremovable = append(c.unremovable, name)
			c.reportNew(nil, err, "The pool cannot be removed")
		}
		return
	}
	c.submitted = true
	c.removeLocked(name)
}

// RemovePoolsExcept states the whole set of pools by name, for drivers that
// submit them one at a time. Any other pool is removed, leftovers of an earlier
// instance included. A named pool that has not been submitted yet stays as it is.
func (c *Controller) RemovePoolsExcept(names ...string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	wanted := sets.New(names...)
	c.setErr = nil
	c.stateWholeSetLocked(wanted.Has, wanted)
}

// Withdraw removes all of this controller's slices, and waits until they are
// gone. Later submissions publish again.
//
// It also works after the controller has stopped, given a fresh context. Do not
// call it then if another instance may have taken over.
func (c *Controller) Withdraw(ctx context.Context) error {
	c.mu.Lock()
	c.leftovers.grace = false
	c.mu.Unlock()
	c.RemovePoolsExcept()
	err := c.Wait(ctx)

	c.mu.Lock()
	ran := c.cancel != nil
	c.mu.Unlock()
	if !ran || !errors.Is(err, ErrStopped) {
		return err
	}
	if !await(ctx, c.done) {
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
	go func() { _ = sweeper.Start(ctx) }()
	defer sweeper.Stop()
	return sweeper.Wait(ctx)
}

// submitAll installs all pools in one step, so that a device which moves
// between two of them is seen to leave before it arrives.
func (c *Controller) submitAll(pools map[string]Pool, errorsReturned bool) error {
	if err := checkPoolCount(len(pools)); err != nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.setSetErrLocked(err, errorsReturned)
		return err
	}

	names := slices.Sorted(maps.Keys(pools))
	inputs := make(map[string]*input, len(names))
	var outside, invalid []error
	for _, name := range names {
		if err := checkScope(c.scope, name); err != nil {
			outside = append(outside, err)
			continue
		}
		inputs[name] = draftPool(name, pools[name]).seal(c.rules, c.currentInput(name))
		invalid = append(invalid, inputs[name].refusal())
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	if c.stopErr != nil {
		return c.stopErr
	}
	c.noteMovesLocked(inputs)
	for _, name := range names {
		if in := inputs[name]; in != nil {
			c.installLocked(name, in, errorsReturned)
		}
	}
	c.stateWholeSetLocked(func(name string) bool { return inputs[name] != nil }, nil)
	c.setSetErrLocked(errors.Join(outside...), errorsReturned)
	return errors.Join(append(outside, invalid...)...)
}

func (c *Controller) setSetErrLocked(err error, errorsReturned bool) {
	if !errorsReturned {
		c.reportNew(c.setErr, err, "Some pools cannot be published")
	}
	c.setErr = err
}

func (c *Controller) submitOne(d draft) error {
	if err := checkScope(c.scope, d.name); err != nil {
		return err
	}
	in := d.seal(c.rules, c.currentInput(d.name))

	c.mu.Lock()
	defer c.mu.Unlock()
	if c.stopErr != nil {
		return c.stopErr
	}
	if err := checkPoolCount(len(c.pools) + 1); err != nil && c.pools[d.name] == nil {
		return err
	}
	c.installLocked(d.name, in, true)
	return in.refusal()
}

func (c *Controller) currentInput(name string) *input {
	c.mu.Lock()
	defer c.mu.Unlock()
	if pool := c.pools[name]; pool != nil {
		return pool.input
	}
	return nil
}

func (c *Controller) installLocked(name string, in *input, errorsReturned bool) {
	c.submitted = true
	pool := c.poolLocked(name)
	previous := pool.input
	taints, taintsChanged := pool.taints.afterSubmission(in)
	if in == previous && !taintsChanged {
		return
	}

	priority := workqueue.Routine
	if previous != nil {
		// The stored generation may be well ahead of the driver's, so a raise
		// counts even if it does not overtake it.
		pool.atomic = pool.atomic || in.generation > previous.generation && !previous.unread
		if in.health != previous.health || body.CountDevices(in.bodies) < body.CountDevices(previous.bodies) {
			priority = workqueue.Urgent
		}
	} else if in.tainted() && len(c.ownSlicesLocked(name)) > 0 {
		priority = workqueue.Urgent
	}
	pool.input, pool.taints, pool.removed, pool.stray = in, taints, false, false
	if errorsReturned && in.invalid != nil {
		pool.reported = in.invalid
	}
	c.reviseLocked(pool, priority)
}
