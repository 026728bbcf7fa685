package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/slicekeeper/slicekeeper/internal/async/chans"
	"github.com/slicekeeper/slicekeeper/internal/node/election"
	"github.com/slicekeeper/slicekeeper/internal/node/registration"
)

var errBehindOlder = errors.New("an older pod still publishes the devices")

// Live returns why a restart may help, or nil. The API server plays no part.
func (n *Node) Live() error {
	now := time.Now()
	if verdict := n.Registration.Verdict(now); verdict.Lasting {
		return cmp.Or(n.core.Conditions().Stopped, verdict.Problem)
	}
	return cmp.Or(n.core.Conditions().Stopped, n.Calls.Blocked(now))
}

// Ready is the controller's, and also fails for a problem with the registration.
func (n *Node) Ready() error {
	return cmp.Or(n.Registration.Verdict(time.Now()).Problem, n.core.Ready(), n.behindOlder())
}

// Serving is the controller's, but passes only once a kubelet has the plugin.
func (n *Node) Serving() error {
	return errors.Join(n.Registration.Verdict(time.Now()).Unregistered(), cmp.Or(n.core.Serving(), n.behindOlder()))
}

// behindOlder says if the pod stands by for one that it is meant to replace. The
// controller counts that as published, though these devices have yet to be.
func (n *Node) behindOlder() error {
	if turn := n.currentStanding().currentTurn(time.Now()); turn == election.Unable || turn == election.Next {
		return errBehindOlder
	}
	return nil
}

// Wait is the controller's, and also waits for a kubelet that has yet to answer
// and for an older pod to hand over.
func (n *Node) Wait(ctx context.Context) error {
	for {
		awaited, err := n.settle(ctx)
		if !awaited {
			return err
		}
		if !chans.Await(ctx, time.After(50*time.Millisecond)) {
			return fmt.Errorf("%w: %w", err, context.Cause(ctx))
		}
	}
}

// settle returns the answer for Wait, or what that has to await.
func (n *Node) settle(ctx context.Context) (awaited bool, err error) {
	n.registering.Await(startPatience)
	if n.config.SingleWriter {
		n.electing.Await(startPatience)
	}
	conditions, verdict := n.core.Conditions(), n.Registration.Verdict(time.Now())
	switch {
	case conditions.Stopped != nil:
		return false, conditions.Stopped
	case verdict.Withdraw || verdict.Waiting:
		return verdict.Awaited, verdict.Problem
	}

	wasBehind := n.behindOlder()
	err = n.core.Wait(ctx)
	behind := cmp.Or(wasBehind, n.behindOlder())
	switch {
	case errors.Is(err, registration.ErrNotRegistered) && ctx.Err() == nil: // It was lost meanwhile.
		return true, err
	case err == nil && conditions.Submitted && behind != nil:
		return true, behind
	default:
		return false, err
	}
}
