package reconcile

import (
	"context"
	"errors"
	"time"

	"github.com/slicekeeper/slicekeeper/internal/controller/status"
	"github.com/slicekeeper/slicekeeper/internal/kube/apiclient"
	"github.com/slicekeeper/slicekeeper/internal/kube/ownership"
	"github.com/slicekeeper/slicekeeper/internal/pool/fault"
	"github.com/slicekeeper/slicekeeper/internal/pool/plan"
)

// maxSteps is far more than any pass takes. It keeps a server with ever new
// answers from holding a worker.
const maxSteps = 64

// sender takes the steps that [nextStep] chooses, and tells its pass what the
// replies teach. Those of its methods that return a result return nil if the
// pass can go on.
type sender struct {
	*pass
	// advanced and notice go into the [Result].
	advanced bool
	notice   fault.Fault
	// damage is what the pass repairs, if anything.
	damage string
	// preempt cuts the pass off.
	preempt func()
}

func (s *sender) run(ctx context.Context) Result {
	if s.turn.Role.StandBy {
		s.observe()
		s.badNews = false
		s.rivalry.settle(intent{}, s.history.highest.Generation)
		return Result{Outcome: status.Outcome{State: status.Published, Final: true}}
	}
	resumeAt := s.pacing.resumeAt(s.turn.Urgent)
	if time.Now().Before(resumeAt) && !s.turn.Unscreened {
		s.observe()
		return *later(resumeAt)
	}
	// Bad news tries its luck without a list, which could hang.
	if !s.turn.Urgent && !s.turn.Unscreened || s.pacing.newsWasStale {
		s.list(ctx)
	}
	s.reconsider(time.Now())
	s.observe()
	s.screenDevices(ctx)

	for range maxSteps {
		if ctx.Err() != nil {
			break
		}
		now := time.Now()
		a := s.assess(now)
		result := s.take(ctx, nextStep(a.situation, now), a, now)
		if result != nil {
			return *result
		}
		s.observe()
	}
	return *backOff()
}

func (s *sender) take(ctx context.Context, next step, a agenda, now time.Time) *Result {
	switch next.action {
	case writeNews:
		s.begin(a.intent, a.newsFixes, now)
	case checkOwner, probeGates, tryPlan, writePlan:
		s.begin(a.intent, a.planFixes, now)
	}
	if a.situation.news == newsRefused && next.action.isDryRun() { // The news is due again soon, even if that hangs.
		defer time.AfterFunc(s.pacing.grace(), s.preempt).Stop()
	}

	switch next.action {
	case awaitServer:
		return later(next.until)
	case awaitRival:
		s.rivalry.await(s.stored.newest, now)
		return later(next.until)
	case delayRepair:
		return outdoneBy(lastWriter(s.stored.newest), next.until)
	case reportList:
		return s.retry(s.listErr)
	case resumeRules, startOver:
		return again()
	case makeWay:
		return givenWay()
	case concludePool:
		return s.conclude(a.goal, now)
	case listPool:
		s.list(ctx)
		return nil
	case findOwner, checkOwner:
		return s.readOwner(ctx)
	case probeLayout:
		return s.retry(s.server.probeLayout(ctx, s.input, s.renderProbe))
	case probeGates, confirmGates, verifyGates:
		return s.ask(ctx, next.action, a)
	case tryPlan:
		return s.tryPlan(ctx, a.goal.plan, a.dryRuns)
	case writeNews:
		return s.writeNews(ctx, a.news)
	case writeFences:
		return s.send(ctx, s.batch(nil, a.fences))
	case writePlan:
		return s.writePlan(ctx, a)
	default:
		panic("unknown action: " + next.action)
	}
}

// begin notes that the pass sets out to write. With fixes, that is a repair.
func (s *sender) begin(current intent, fixes []fix, now time.Time) {
	if len(fixes) > 0 {
		suspectsRival := s.rivalry.damper.repaired(fixes, now)
		if suspectsRival {
			s.notice = fault.Rival{Manager: lastWriter(s.stored.newest)}
		}
		s.damage = "changed"
		if fixes[0].verb == plan.Create {
			s.damage = "deleted"
		}
		s.env.Repaired(s.damage)
	}
	s.rivalry.begin(current, s.history.highest.Generation)
}

// list ends no pass if it fails, since bad news may get through without it.
func (s *sender) list(ctx context.Context) {
	s.listErr = s.env.Refresh(ctx, s.turn.Name)
	s.pacing.newsWasStale = false
}

// readOwner reads the Node. With an outdated UID, the garbage collector would delete a slice.
func (s *sender) readOwner(ctx context.Context) *Result {
	ctx, cancel := context.WithTimeout(ctx, apiclient.RequestTimeout)
	defer cancel()
	err := s.env.Owner.Refresh(ctx)
	if err != nil && !errors.Is(err, ownership.ErrNodeGone) && apiclient.Classify(err) != apiclient.Denied {
		return s.retry(err)
	}
	s.ownerChecked, s.ownerErr = true, err
	return nil
}
