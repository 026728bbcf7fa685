package controller

import (
	"maps"
	"slices"

	"github.com/slicekeeper/slicekeeper/internal/controller/desired"
	"github.com/slicekeeper/slicekeeper/internal/controller/filtering"
	"github.com/slicekeeper/slicekeeper/internal/controller/status"
	"github.com/slicekeeper/slicekeeper/internal/pool/body"
	"github.com/slicekeeper/slicekeeper/internal/pool/feature"
	"github.com/slicekeeper/slicekeeper/internal/pool/input"
	"github.com/slicekeeper/slicekeeper/internal/pool/kept"
	"github.com/slicekeeper/slicekeeper/internal/pool/plan"
)

// The parts of a kubelet plugin report facts about their node through these
// methods. The controller alone decides what follows for the slices.

// Supervise is called before Start. The controller then stands by until it gets
// a role, and retries whatever the server answers. BeforeSubmission precedes each
// call of the driver that can take a device away, and changed joins Hooks.Changed.
// Both may report facts.
func (c *Controller) Supervise(beforeSubmission, changed func()) {
	hook := c.config.Hooks.Changed
	c.config.Hooks.Changed = func() {
		changed()
		hook()
	}
	c.supervised, c.beforeSubmission = true, beforeSubmission
	c.SetRole(desired.Role{StandBy: true})
}

// Report passes a problem of the plugin on to the ErrorHandler. It does not block.
func (c *Controller) Report(err error) { c.board.Enqueue(err, "The kubelet plugin has a problem") }

// SetRole says whether to publish, stand by, wait or withdraw.
func (c *Controller) SetRole(role desired.Role) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.commitLocked(c.desired.SetRole(role), false)
	if role.Withdrawn != nil {
		c.addUnsubmittedLocked(c.view.Pools()...)
	}
	c.board.Update(func(conditions *status.Conditions) { conditions.Withdrawn = role.Withdrawn })
	c.board.Report("The devices are taken off offer", status.ProblemOf(role.Withdrawn))
}

// SetUnregistered says why the kubelet does not have the plugin, or that it does.
// This only informs; what follows from it is part of the role.
func (c *Controller) SetUnregistered(err error) {
	c.updateConditions(func(conditions *status.Conditions) { conditions.Unregistered = err })
}

// SetHealthTaints replaces the health taints of all pools. For a pool that has
// not been submitted yet, they apply to the stored slices.
func (c *Controller) SetHealthTaints(pools map[string]filtering.Health) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.commitLocked(c.desired.SetHealth(pools), false)
	c.addUnsubmittedLocked(slices.Sorted(maps.Keys(pools))...)
}

// addUnsubmittedLocked starts work on those of some pools that have bad news
// for their slices, although the driver has said nothing about them.
func (c *Controller) addUnsubmittedLocked(names ...string) {
	for _, name := range names {
		if c.queue != nil && !c.desired.Has(name) && c.needsBadNewsLocked(name) {
			c.commitLocked(c.desired.AddUnsubmitted(name), false)
		}
	}
}

func (c *Controller) needsBadNewsLocked(name string) bool {
	return c.desired.HasBadNews(name) && len(c.ownSlices(name, false)) > 0
}

// SetKept replaces the devices that claims have, by pool. The controller copies
// each from its input or its slice, and uses the given copy only if it finds none.
// With publish, a device stays when an input lacks it.
func (c *Controller) SetKept(claimed map[string]kept.Copies, publish bool) {
	claimed = maps.Clone(claimed)
	maps.DeleteFunc(claimed, func(name string, _ kept.Copies) bool { return c.config.Scope.CheckPool(name) != nil })
	c.mu.Lock()
	defer c.mu.Unlock()
	c.commitLocked(append(c.desired.SetClaimed(claimed, publish), c.completeKeptLocked()...), false)
}

func (c *Controller) completeKeptLocked() (changes []desired.Change) {
	for _, name := range slices.Sorted(maps.Keys(c.desired.Claimed())) {
		changes = append(changes, c.desired.CompleteClaimed(name, c.storedBodies(name))...)
	}
	return changes
}

func (c *Controller) storedBodies(name string) []body.Body {
	return plan.Bodies(plan.Newest(c.ownSlices(name, true)))
}

// Kept returns the devices that claims have, each as it was last seen.
func (c *Controller) Kept() map[string]kept.Copies {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.desired.Claimed()
}

// Submitted returns the inputs that the driver has submitted, by pool, without any kept device.
func (c *Controller) Submitted() map[string]*input.Input {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.desired.AllSubmitted()
}

// Lookup returns a device as it was submitted or is kept, and otherwise as it is stored.
func (c *Controller) Lookup(pool, name string) (body.Device, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if device := c.desired.Input(pool).Device(name); device != nil {
		return *device, true
	}
	if claimed := c.desired.Claimed()[pool][name]; claimed != nil {
		return claimed.Device, true
	}
	for device := range body.AllDevices(c.storedBodies(pool)) {
		if device.Name == name {
			return device, true
		}
	}
	return body.Device{}, false
}

// DropsTaints reports whether the server is known not to store taints.
func (c *Controller) DropsTaints() bool {
	knowledge, _ := c.env.Server.Knowledge()
	return knowledge.Dropped.Has(feature.Taints)
}

// Conditions returns what holds for all pools.
func (c *Controller) Conditions() status.Conditions { return c.board.Conditions() }

// Driver returns the driver's name.
func (c *Controller) Driver() string { return c.config.Scope.Driver() }
