package controller

import (
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/slicekeeper/slicekeeper/internal/async/workqueue"
	"github.com/slicekeeper/slicekeeper/internal/controller/desired"
	"github.com/slicekeeper/slicekeeper/internal/controller/moves"
	"github.com/slicekeeper/slicekeeper/internal/controller/status"
	"github.com/slicekeeper/slicekeeper/internal/pool/body"
	"github.com/slicekeeper/slicekeeper/internal/pool/input"
	"github.com/slicekeeper/slicekeeper/internal/pool/plan"
)

// commitLocked passes on what one update has changed: to the status, to the
// record of moves, and to the queue. Returned is set if the call that made the
// update returns its invalid pools.
func (c *Controller) commitLocked(changes []desired.Change, returned bool, spared ...string) {
	var moved []moves.Change
	for _, change := range changes {
		s := status.Submission{
			Revision: change.Revision, Removed: change.After == nil, Devices: change.After.Count(),
			BadNews: change.BadNews, Returned: returned, Unsubmitted: change.Unsubmitted,
		}
		if !change.After.Valid() && !change.Unsubmitted {
			s.Invalid = new(c.invalid(change.Pool, change.After.Problems...))
		}
		// Until the view is filled there is nothing to compare with. All pools are committed again then.
		if c.queue != nil && (change.Before != change.After || change.After == nil) {
			move, badNews := c.compareLocked(change)
			moved, s.BadNews = append(moved, move), s.BadNews || badNews
			published := sync.OnceValue(func() sets.Set[string] { return body.Names(c.storedBodies(change.Pool)) })
			c.left = c.left.after(change.Pool, move.Left, move.Arrived, published)
			s.Unscreened = change.Before != nil && c.book != nil
		}
		c.board.Revised(change.Pool, s)
	}
	// A leftover that is spared for now is giving up its devices all the same.
	for _, name := range spared {
		move, _ := c.compareLocked(desired.Change{Pool: name})
		moved = append(moved, move)
	}

	c.wakeLocked(c.moves.Record(moved))
	for _, change := range changes {
		c.scheduleLocked(change.Pool, workqueue.Now())
	}
}

// compareLocked finds the devices that leave and arrive, and whether any may have to go off offer.
func (c *Controller) compareLocked(change desired.Change) (move moves.Change, badNews bool) {
	before, first := change.Before.Content(), change.Before == nil || change.Before.Unknown()
	if first {
		before = plan.Bodies(c.ownSlices(change.Pool, change.After != nil))
	}
	move = moves.Change{Pool: change.Pool, Revision: change.Revision, Wants: func(device string) bool {
		return change.After.Unknown() || change.After.Device(device) != nil
	}}
	difference := input.Compare(before, change.After.Content())
	move.Left, move.Arrived = slices.DeleteFunc(difference.Left, move.Wants), difference.Arrived
	// What is stored may predate today's taint edits and rules.
	return move, len(move.Left) > 0 || difference.Sickened || first && len(before) > 0
}

func (c *Controller) wakeLocked(pools []string) {
	for _, name := range pools {
		c.scheduleLocked(name, workqueue.Now())
	}
}

// scheduleLocked does nothing until the view is filled: all pools are queued then.
func (c *Controller) scheduleLocked(name string, next workqueue.Next) {
	if c.queue != nil {
		c.queue.Schedule(name, c.board.Needs(name), next)
	}
}

// ownSlices returns those of a pool's slices that are ours. Wanted tells whether the driver wants the pool.
func (c *Controller) ownSlices(name string, wanted bool) []*plan.Slice {
	all, _ := c.view.Pool(name)
	return slices.DeleteFunc(all, func(s *plan.Slice) bool { return !c.config.Scope.Owns(&s.Meta, wanted) })
}

// commitWithLeftoversLocked is commitLocked for an update that also removes the
// pools which have slices of ours but are outside the whole set.
func (c *Controller) commitWithLeftoversLocked(changes []desired.Change, returned bool) {
	var spared []string
	if c.queue != nil {
		for _, name := range c.view.Pools() {
			switch {
			case !c.isLeftoverLocked(name):
			case c.desired.InGrace():
				spared = append(spared, name)
			default:
				changes = append(changes, c.desired.Remove(name, false)...)
			}
		}
	}
	c.commitLocked(changes, returned, spared...)
	c.wakeLocked(c.moves.ForgetSpared(c.isLeftoverLocked))
}

func (c *Controller) isLeftoverLocked(name string) bool {
	return c.desired.IsLeftover(name) && len(c.ownSlices(name, false)) > 0
}

func (c *Controller) endGrace() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.desired.InGrace() {
		c.desired.SetGrace(false)
		c.commitWithLeftoversLocked(nil, false)
	}
}
