package node

import (
	"context"
	"slices"
	"time"

	"k8s.io/klog/v2"
	registerapi "k8s.io/kubelet/pkg/apis/pluginregistration/v1"

	"github.com/slicekeeper/slicekeeper/internal/async/chore"
	"github.com/slicekeeper/slicekeeper/internal/controller/desired"
	"github.com/slicekeeper/slicekeeper/internal/controller/status"
	"github.com/slicekeeper/slicekeeper/internal/node/election"
	"github.com/slicekeeper/slicekeeper/internal/node/registration"
)

// slowElection is far more than reading a file and trying a few locks should take.
const slowElection = time.Second

// standing is what the role depends on.
type standing struct {
	verdict registration.Verdict
	// turn is the result of the last election, which was held at elected.
	turn    election.Role
	elected time.Time
	// elects is set if there are any, and slow is when one last took slowElection or more.
	elects bool
	slow   time.Time
	// newerPods names those that have come after this one, whether or not they run.
	newerPods []string
}

// currentTurn lets a pod write whose election hangs: two writers are better than none.
// So does an older pod on a slow disk, where it would hear too late that the newer one fails.
func (s standing) currentTurn(now time.Time) election.Role {
	if now.Sub(s.elected) >= election.Patience || s.turn == election.Superseded && now.Sub(s.slow) < election.Patience {
		return election.Writer
	}
	return s.turn
}

func (s standing) role(now time.Time) desired.Role {
	switch {
	case s.currentTurn(now) != election.Writer:
		return desired.Role{StandBy: true}
	case s.verdict.Covered && s.elects && (s.verdict.Withdraw || s.verdict.Waiting):
		// The pod that serves the kubelet is unable to publish, so bad news is up to this one.
		return desired.Role{Waiting: s.verdict.Problem}
	case s.verdict.Covered:
		return desired.Role{StandBy: true}
	case s.verdict.Withdraw:
		return desired.Role{Withdrawn: s.verdict.Problem}
	case s.verdict.Waiting:
		return desired.Role{Waiting: s.verdict.Problem}
	default:
		return desired.Role{}
	}
}

func (n *Node) currentStanding() standing {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.standing
}

// Hear takes in what the kubelet says about the registration, and the Helper's answer.
func (n *Node) Hear(status *registerapi.RegistrationStatus, replyErr error) {
	n.Registration.Hear(time.Now(), status, replyErr)
	n.registering.Soon()
}

// register follows the registration until ctx ends.
func (n *Node) register(ctx context.Context) {
	withdrawn := false
	n.registering.Run(ctx, func() {
		verdict := n.Registration.Check(ctx, time.Now())
		n.core.SetUnregistered(verdict.Unregistered())
		n.mu.Lock()
		defer n.mu.Unlock()
		n.verdict = verdict
		role := n.role(time.Now())
		n.core.SetRole(role)
		if verdict.Withdraw && !withdrawn && role.Withdrawn == nil {
			n.core.Report(verdict.Problem) // Otherwise the controller does.
		}
		withdrawn = verdict.Withdraw
	})
}

// keepNote is apart from register and tidy, which must not wait for the disk.
func (n *Node) keepNote(ctx context.Context) {
	note := func() { n.Registration.Note(ctx, time.Now()) }
	chore.New().Run(ctx, note)
	note()
}

// tidy follows which health reports other pods still have a use for, until ctx ends.
func (n *Node) tidy(ctx context.Context, pods registration.Pods) {
	n.tidying.Run(ctx, func() {
		siblings, newer := pods.Siblings(), n.currentStanding().newerPods
		n.Health.SetNewerPods(slices.DeleteFunc(slices.Clone(newer), func(pod string) bool {
			return !slices.ContainsFunc(siblings, func(s registration.Sibling) bool { return s.Name == pod })
		})...)
		// A newer pod that does not run may only be restarting.
		if len(siblings)+len(newer) == 0 {
			n.Health.DropStrays()
		}
	})
}

// elect takes part in the election until ctx ends.
func (n *Node) elect(ctx context.Context, place Place) {
	member := election.Join(place.Dir, place.Pod, n.core.Report)
	n.running.Go(func() { member.Roster.Run(ctx, place.Dir) })
	var forAll, forSome election.Fitness
	var lockErr error
	n.electing.Run(ctx, func() {
		now := time.Now()
		all, some := n.showings()
		ability := election.None
		if forSome.Able(now, some) {
			ability = election.Some
		}
		if forAll.Able(now, all) {
			ability = election.All
		}
		err := member.Check(now, ability, func(turn election.Role) { n.assume(ctx, now, turn) })
		if err != nil && lockErr == nil {
			n.core.Report(err)
		}
		lockErr = err
		n.mu.Lock()
		defer n.mu.Unlock()
		n.newerPods = member.Newer()
	})
	// Another pod may write only after this one's last write.
	n.core.Stop()
	member.Leave()
}

// showings returns how the pod is getting on with all of its pools, and with any.
func (n *Node) showings() (all, some election.Showing) {
	verdict, s := n.currentStanding().verdict, n.core.Status()
	creates, updates, deletes := n.core.Writes()
	inGoodStanding := !verdict.Withdraw && !verdict.Waiting && !verdict.Covered
	all = election.Showing{
		Equipped: n.submitting.Load() && s.Health() == nil && s.NoRules == nil && inGoodStanding,
		Writing:  !s.StandBy, Writes: creates + updates + deletes,
	}
	some = all

	// A pool that has lost every device is no better than one that is refused.
	hollow := s.Has(status.Degraded) && !s.HasUsable()
	all.Failed = s.Has(status.Failed) || hollow
	all.Stuck = all.Failed || s.Has(status.Pending)
	some.Failed = all.Failed && !s.Has(status.Published) && !s.Has(status.Pending) && (hollow || !s.Has(status.Degraded))
	// Nor does one good pool make up for sick hardware in another, which an unregistered pod could still taint.
	some.Failed = some.Failed || s.HasStillOffered()
	some.Stuck = some.Failed || s.Has(status.Pending)
	return all, some
}

func (n *Node) assume(ctx context.Context, began time.Time, turn election.Role) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if (turn == election.Writer) != (n.turn == election.Writer) {
		klog.FromContext(ctx).V(2).Info("The pod that writes the ResourceSlices has changed", "thisOne", turn == election.Writer)
	}
	n.turn, n.elected = turn, time.Now()
	if n.elected.Sub(began) >= slowElection {
		n.slow = n.elected
	}
	n.core.SetRole(n.role(n.elected))
}
