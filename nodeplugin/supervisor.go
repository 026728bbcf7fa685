package nodeplugin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"

	"github.com/slicekeeper/slicekeeper/internal/duty"
	"github.com/slicekeeper/slicekeeper/internal/node/election"
	"github.com/slicekeeper/slicekeeper/internal/node/registration"
	"github.com/slicekeeper/slicekeeper/nodeplugin/internal/caretaker"
	"github.com/slicekeeper/slicekeeper/resourceslice"
)

var errBehindOlder = errors.New("an older pod still publishes the devices")

// supervisor tells the controller whether to publish, withdraw or stand by.
type supervisor struct {
	rules        *rules
	controller   *resourceslice.Controller
	caretaker    *caretaker.Caretaker
	logger       klog.Logger
	report       func(error)
	registration registration.Monitor
	duty         relay
	submitted    atomic.Bool

	// mu orders the checks, and guards the rest.
	mu sync.Mutex
	// member is nil without Config.SingleWriter.
	member  *election.Member
	role    election.Role
	verdict registration.Verdict
	lockErr error
	stopped bool
}

func (s *supervisor) run(ctx context.Context) {
	wait.UntilWithContext(ctx, s.check, checkInterval)
	// Another pod may write only after this one's last write.
	s.controller.Stop()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.caretaker.SetDuty(duty.Duty{StandBy: true})
	if s.stopped = true; s.member != nil {
		s.member.Leave()
	}
}

// beforeSubmission settles who writes, before there is anything to disagree about.
func (s *supervisor) beforeSubmission() {
	if !s.submitted.Swap(true) {
		s.checkNow()
	}
}

// checkNow is for the driver's calls, whose contexts must not cut a check short.
func (s *supervisor) checkNow() { s.check(klog.NewContext(context.Background(), s.logger)) }

func (s *supervisor) check(ctx context.Context) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stopped {
		return
	}
	now := time.Now()
	verdict := s.registration.Check(ctx, now)
	newlyWithdrawn := verdict.Withdraw && !s.verdict.Withdraw
	s.verdict = verdict

	assume := func(role election.Role) {
		if role != s.role {
			s.logger.V(2).Info("The pod that writes the ResourceSlices has changed", "thisOne", role == election.Writer)
		}
		s.role = role
		next := dutyOf(verdict, role)
		s.caretaker.SetDuty(next)
		if s.duty.set(next); newlyWithdrawn && next.StandBy {
			s.report(verdict.Problem) // Otherwise the controller does.
		}
	}
	if s.member == nil {
		assume(election.Writer)
		return
	}
	status := s.controller.Status()
	able := (s.submitted.Load() || len(status.Pools) > 0) && !stopsPublishing(status.Err) && !s.rules.lacking.Load() && !verdict.Withdraw && !verdict.Covered
	err := s.member.Check(now, able, assume)
	if err != nil && s.lockErr == nil {
		s.report(err)
	}
	s.lockErr = err
}

// stopsPublishing judges a controller's Status.Err. Pools outside its set do not
// stop it, and two pods that both count as unable would both write.
func stopsPublishing(err error) bool {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		return slices.ContainsFunc(joined.Unwrap(), stopsPublishing)
	}
	return err != nil && !errors.As(err, new(*field.Error)) // The cause of each InvalidError.
}

func dutyOf(verdict registration.Verdict, role election.Role) duty.Duty {
	switch {
	case verdict.Covered || role != election.Writer:
		return duty.Duty{StandBy: true}
	case verdict.Withdraw:
		return duty.Duty{Withdrawn: verdict.Problem}
	}
	return duty.Duty{}
}

func (s *supervisor) hasStopped() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.stopped
}

// behindOlder says if the pod stands by for one that it is meant to replace. The
// controller counts that as published, though these devices have yet to be.
func (s *supervisor) behindOlder() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.role == election.Unable || s.role == election.Next {
		return errBehindOlder
	}
	return nil
}

// awaitTurn waits while the pod is next to write.
func (s *supervisor) awaitTurn(ctx context.Context) error {
	var withdrawn error
	if err := wait.PollUntilContextCancel(ctx, checkInterval/10, true, func(context.Context) (bool, error) {
		s.checkNow()
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.verdict.Withdraw {
			withdrawn = s.verdict.Problem
		}
		return s.stopped || s.role != election.Next, nil
	}); err != nil {
		return fmt.Errorf("%w: %w", errBehindOlder, context.Cause(ctx))
	}
	return withdrawn
}
