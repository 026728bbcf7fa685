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

// standing is what the role depends on.
type standing struct {
	verdict registration.Verdict
	// turn is the result of the last election, which was held at elected.
	turn    election.Role
	elected time.Time
}

// currentTurn lets a pod write whose election hangs: two writers are better than none.
func (s standing) currentTurn(now time.Time) election.Role {
	if now.Sub(s.elected) >= election.Patience {
		return election.Writer
	}
	return s.turn
}

func (s standing) role(now time.Time) desired.Role {
	switch {
	case s.verdict.Covered || s.currentTurn(now) != election.Writer:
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
		if verdict.Withdraw && !withdrawn && role.StandBy {
			n.core.Report(verdict.Problem) // Otherwise the controller does.
		}
		withdrawn = verdict.Withdraw
	})
}

// keepNote is apart from register, which must not wait for the disk.
func (n *Node) keepNote(ctx context.Context) {
	note := func() { n.Registration.Note(ctx, time.Now()) }
	chore.New().Run(ctx, note)
	note()
}

// elect takes part in the election until ctx ends.
func (n *Node) elect(ctx context.Context, place Place) {
	member := election.Join(place.Dir, place.Pod, n.core.Report)
	n.running.Go(func() { member.Roster.Run(ctx, place.Dir) })
	var fitness election.Fitness
	var lockErr error
	var newerPod *bool
	n.electing.Run(ctx, func() {
		now := time.Now()
		err := member.Check(now, fitness.Able(now, n.showing()), func(turn election.Role) { n.assume(ctx, turn) })
		if err != nil && lockErr == nil {
			n.core.Report(err)
		}
		lockErr = err
		if len(n.config.HealthSources) == 0 {
			return
		}
		if runs := anyRuns(member.Newer(), place.Pods); newerPod == nil || runs != *newerPod {
			newerPod = &runs
			n.Health.SetNewerPod(runs)
		}
	})
	// Another pod may write only after this one's last write.
	n.core.Stop()
	member.Leave()
}

func anyRuns(names []string, pods registration.Pods) bool {
	return len(names) > 0 && slices.ContainsFunc(pods.Siblings(), func(s registration.Sibling) bool { return slices.Contains(names, s.Name) })
}

func (n *Node) showing() election.Showing {
	verdict, s := n.currentStanding().verdict, n.core.Status()
	creates, updates, deletes := n.core.Writes()
	// A pool that has lost every device is no better than one that is refused.
	failed := s.Has(status.Failed) || s.Has(status.Degraded) && !s.HasUsable()
	return election.Showing{
		Equipped: n.submitting.Load() && s.Health() == nil && s.NoRules == nil && !verdict.Withdraw && !verdict.Waiting && !verdict.Covered,
		Writing:  !s.StandBy, Failed: failed, Stuck: failed || !s.Stored(), Writes: creates + updates + deletes,
	}
}

func (n *Node) assume(ctx context.Context, turn election.Role) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if (turn == election.Writer) != (n.turn == election.Writer) {
		klog.FromContext(ctx).V(2).Info("The pod that writes the ResourceSlices has changed", "thisOne", turn == election.Writer)
	}
	n.turn, n.elected = turn, time.Now()
	n.core.SetRole(n.role(n.elected))
}
