package simulation

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/slicekeeper/slicekeeper/internal/testcluster/memserver"
)

const (
	maxLatency  = 50 * time.Millisecond
	maxLateness = 10 * time.Second
	// longestWatchPause is how long after an outage the library may still be unable
	// to see what a crashed instance has written.
	longestWatchPause = 30 * time.Second
)

var errLost = errors.New("connection reset")

// fault is what can happen to a single write or dry run.
type fault int

const (
	requestLost fault = iota
	replyLost
	arrivesLate
	hangs
	serverError
)

// conditions is what a request meets.
type conditions struct {
	policy policy
	// policySince is when that last changed.
	policySince time.Time
	// lossRate is the share of writes and dry runs that meet a fault of their own.
	lossRate float64
	// outage fails all requests until outageEnd.
	outage    error
	outageEnd time.Time
	// instance counts the driver's starts. Each has its own limiter, or none.
	instance int
	limiter  *limiter
}

// unforeseeable reports whether no dry run can have warned of what admission does now.
func (c conditions) unforeseeable() bool {
	return c.policy.refusesDryRuns || time.Since(c.policySince) < deadline
}

// network stands between a publisher and the server, and delays and fails requests.
type network struct {
	server *memserver.Server
	chance chance
	trace  *trace
	leeway *leeway
	// late counts the writes that are still on their way.
	late sync.WaitGroup

	mu         sync.Mutex
	conditions conditions
}

func (n *network) current() conditions {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.conditions
}

func (n *network) change(change func(*conditions)) {
	n.mu.Lock()
	defer n.mu.Unlock()
	change(&n.conditions)
}

// admit sees each request before the server does.
func (n *network) admit(r memserver.Request) error {
	dice, sender := n.chance.of(fmt.Sprint(r.Verb, r.Name, r.DryRun, r.FieldSelector)), n.current()
	// Requests that are sent, or given up, together take their turns in a seeded order.
	spread := func() { time.Sleep(delay(dice, 100*time.Microsecond)) }
	spread()
	defer spread()
	select {
	case <-r.Cancelled():
		return context.Canceled // Whether such a request is sent at all is a race.
	default:
	}
	if sender.limiter != nil && r.Verb != "watch" {
		if err := sender.limiter.wait(r.Cancelled()); err != nil {
			return err
		}
	}

	now := n.current()
	if time.Now().Before(now.outageEnd) {
		n.leeway.hindered()
		return now.outage
	}
	if r.Slice != nil {
		if err := now.policy.admit(r); err != nil {
			n.leeway.refused(r)
			return err
		}
	} else if r.Verb != "delete" {
		return nil
	}

	select {
	case <-time.After(delay(dice, maxLatency)):
	case <-r.Cancelled():
		spread()
		n.deliverLate(r, dice, sender.instance)
		return context.Canceled
	}
	if dice.Float64() >= now.lossRate {
		return nil
	}
	return n.fail(r, dice, sender.instance)
}

func (n *network) fail(r memserver.Request, dice *rand.Rand, sender int) error {
	if r.IsWrite() { // A failed dry run does not keep a write from being possible.
		defer n.leeway.hinder()()
	}
	switch pick(dice, requestLost, replyLost, arrivesLate, arrivesLate, hangs, serverError) {
	case replyLost:
		n.trace.logf("  the reply to %s is lost", describe(r))
		_, _ = n.server.Apply(r) // The client never learns how it went.
	case arrivesLate:
		n.deliverLate(r, dice, sender)
	case hangs:
		n.trace.logf("  %s hangs", describe(r))
		<-r.Cancelled()
	case serverError:
		return apierrors.NewInternalError(errLost)
	}
	return errLost
}

func (n *network) deliverLate(r memserver.Request, dice *rand.Rand, sender int) {
	if !r.IsWrite() {
		return
	}
	lateness := delay(dice, maxLateness)
	n.trace.logf("  %s is delayed by %s", describe(r), lateness)
	n.late.Go(func() {
		time.Sleep(lateness)
		now := n.current()
		orphan, seenBy := sender != now.instance, now.outageEnd.Add(longestWatchPause)
		if orphan && time.Now().Before(seenBy) {
			n.leeway.excuseUntil(seenBy.Add(deadline))
		}
		n.trace.logf("  %s arrives late", describe(r))
		if orphan || r.Verb == "create" && n.leeway.wasDeleted(r) || r.Verb == "update" && n.leeway.fenceWasRefused(r) {
			defer n.leeway.excuseWrite(r.Name)()
		}
		_, _ = n.server.Apply(r) // Nobody waits for the answer.
	})
}
