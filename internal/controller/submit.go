package controller

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"
	upstream "k8s.io/dynamic-resource-allocation/resourceslice"

	"github.com/slicekeeper/slicekeeper/internal/async/chans"
	"github.com/slicekeeper/slicekeeper/internal/controller/desired"
	"github.com/slicekeeper/slicekeeper/internal/controller/status"
	"github.com/slicekeeper/slicekeeper/internal/pool/fault"
	"github.com/slicekeeper/slicekeeper/internal/pool/input"
	"github.com/slicekeeper/slicekeeper/internal/pool/validate"
)

// RemovePool removes one pool, whether or not it was submitted.
func (c *Controller) RemovePool(name string) {
	if err := c.checkScope(name); err != nil {
		// Only once, since the handler may answer an InvalidError by removing its pool.
		c.board.Report("The pool cannot be removed", status.ProblemOf(err))
		return
	}
	c.beforeSubmission()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.commitLocked(c.desired.Remove(name, false), false)
	c.board.Update(markSubmitted)
}

// RemovePoolsExcept states the whole set of pools by name.
func (c *Controller) RemovePoolsExcept(names ...string) {
	c.beforeSubmission()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.commitWithLeftoversLocked(c.desired.StateWholeSet(sets.New(names...)), false)
	c.board.Update(markSubmitted)
	c.setSetErr(nil, false)
}

// ReportScan records why the driver cannot look for its devices, or that it can.
func (c *Controller) ReportScan(err error) {
	if err != nil {
		err = fmt.Errorf("the driver cannot scan its devices: %w", err)
	}
	c.updateConditions(func(conditions *status.Conditions) { conditions.Scan = err })
}

// updateConditions also tells the hooks, since no pass need follow.
func (c *Controller) updateConditions(change func(*status.Conditions)) {
	before := c.board.Conditions()
	c.board.Update(change)
	if fmt.Sprint(before) != fmt.Sprint(c.board.Conditions()) {
		c.config.Hooks.Changed()
	}
}

// Withdraw removes all slices, and waits until they are gone. It also works after Stop.
func (c *Controller) Withdraw(ctx context.Context) error {
	c.mu.Lock()
	c.desired.SetGrace(false)
	c.commitLocked(c.desired.AbandonClaimed(), false)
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
	config := c.config
	config.Queue, config.Filter, config.Hooks = nil, nil, Hooks{}
	// What goes wrong is returned, and this may be running in the driver's handler.
	config.ErrorHandler = func(context.Context, error, string) {}
	sweeper := New(config)
	sweeper.RemovePoolsExcept()
	go func() { _ = sweeper.Start(ctx) }()
	defer sweeper.Stop()
	return sweeper.Wait(ctx)
}

// SubmitAll installs all pools in one step, so that a device which moves
// between two of them is seen to leave before it arrives.
func (c *Controller) SubmitAll(pools map[string]upstream.Pool, draft func(string, upstream.Pool) input.Draft, errorsReturned bool) error {
	if err := input.CheckPoolCount(len(pools)); err != nil {
		c.setSetErr(err, errorsReturned)
		return err
	}

	names, inputs := sets.New[string](), make(map[string]*input.Input, len(pools))
	var outside, invalid []error
	order := slices.Sorted(maps.Keys(pools))
	for _, name := range order {
		if err := c.checkScope(name); err != nil {
			outside = append(outside, err)
			continue
		}
		names.Insert(name)
		inputs[name] = c.seal(draft(name, pools[name]))
		invalid = append(invalid, c.refusal(name, inputs[name]))
	}

	c.beforeSubmission()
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

// Submit adds or replaces one pool.
func (c *Controller) Submit(d input.Draft) error {
	if err := c.checkScope(d.Pool); err != nil {
		return err
	}
	in := c.seal(d)

	c.beforeSubmission()
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.stopped(); err != nil {
		return err
	}
	if err := input.CheckPoolCount(c.desired.Len() + 1); err != nil && !c.desired.Has(d.Pool) {
		return err
	}
	c.commitLocked(c.desired.Submit(d.Pool, in), true)
	c.board.Update(markSubmitted)
	return c.refusal(d.Pool, in)
}

// seal does its work without the lock.
func (c *Controller) seal(d input.Draft) *input.Input {
	c.mu.Lock()
	previous := c.desired.Submitted(d.Pool)
	c.mu.Unlock()
	return d.Seal(c.config.Rules, previous)
}

func markSubmitted(conditions *status.Conditions) { conditions.Submitted = true }

// setSetErr records what is wrong with a whole set, apart from its pools.
func (c *Controller) setSetErr(err error, returned bool) {
	c.board.Update(func(conditions *status.Conditions) { conditions.Set = err })
	if !returned || err == nil {
		c.board.Report("Some pools cannot be published", status.ProblemOf(err))
	}
}

func (c *Controller) checkScope(pool string) error {
	if err := c.config.Scope.CheckPool(pool); err != nil {
		return c.invalid(pool, validate.Problem{Slice: -1, Err: err}).Err
	}
	return nil
}

// refusal returns why an input cannot be published, or nil.
func (c *Controller) refusal(pool string, in *input.Input) error {
	if in.Valid() {
		return nil
	}
	return c.invalid(pool, in.Problems...).Err
}

func (c *Controller) invalid(pool string, problems ...validate.Problem) status.Problem {
	return c.config.Describe(pool, fault.Invalid{Problems: problems}, true)
}
