package controller

import (
	"github.com/slicekeeper/slicekeeper/internal/async/workqueue"
	"github.com/slicekeeper/slicekeeper/internal/controller/status"
	"github.com/slicekeeper/slicekeeper/internal/kube/apiclient"
	"github.com/slicekeeper/slicekeeper/internal/kube/cache"
	"github.com/slicekeeper/slicekeeper/internal/pool/plan"
)

// onListed starts work on all that was submitted before the view was filled.
func (c *Controller) onListed() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.queue = workqueue.New(c.config.Queue, c.env.Client.ParallelPools())
	c.completeKeptLocked() // All pools are committed next.
	c.commitWithLeftoversLocked(c.desired.All(), false)
	c.addUnsubmittedLocked(c.view.Pools()...)
	c.board.Update(func(conditions *status.Conditions) { conditions.Starting = nil })
	close(c.listed)
}

// onChange reacts to what others did to a pool.
func (c *Controller) onChange(change cache.Change) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.queue == nil:
	case c.board.Changed(change.Pool, change.Version):
		needs := c.board.Needs(change.Pool)
		if change.Echo { // With the pool's urgency, it would interrupt the pass that has caused it.
			needs = workqueue.Needs{}
		}
		c.queue.Schedule(change.Pool, needs, workqueue.Now())
	case c.desired.InGrace():
		c.wakeLocked(c.moves.ForgetSpared(func(name string) bool { return name != change.Pool || c.isLeftoverLocked(name) }))
	case c.isLeftoverLocked(change.Pool):
		c.commitLocked(c.desired.Remove(change.Pool, true), false)
	default:
		c.addUnsubmittedLocked(change.Pool)
	}
}

func (c *Controller) onHealth(err error) {
	c.updateConditions(func(conditions *status.Conditions) { conditions.Watch = err })
	c.board.Report("Watching ResourceSlices failed", status.RequestProblem(err))
}

// onConnected gives pools that depend on the server's configuration another
// try. Changing it takes a restart, which breaks the watch.
func (c *Controller) onConnected(connected bool) {
	if c.env.Server.SetConnected(connected); !connected {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.wakeLocked(c.board.ServerBound())
}

var resultLabels = map[apiclient.Outcome]string{
	apiclient.Done: "success", apiclient.Stale: "stale", apiclient.Refused: "refused", apiclient.Denied: "refused",
	apiclient.Failed: "error", apiclient.Unknown: "error",
}

func (c *Controller) onWrite(verb plan.Verb, outcome apiclient.Outcome) {
	c.config.Hooks.Wrote(string(verb), resultLabels[outcome])
	switch {
	case outcome != apiclient.Done:
	case verb == plan.Create:
		c.creates.Add(1)
	case verb == plan.Update:
		c.updates.Add(1)
	default:
		c.deletes.Add(1)
	}
}

// Writes counts the successful writes.
func (c *Controller) Writes() (creates, updates, deletes int64) {
	return c.creates.Load(), c.updates.Load(), c.deletes.Load()
}
