package reconcile

import (
	"context"

	resourceapi "k8s.io/api/resource/v1"

	"github.com/slicekeeper/slicekeeper/internal/kube/apiclient"
	"github.com/slicekeeper/slicekeeper/internal/kube/writer"
	"github.com/slicekeeper/slicekeeper/internal/pool/body"
	"github.com/slicekeeper/slicekeeper/internal/pool/feature"
	"github.com/slicekeeper/slicekeeper/internal/pool/target"
)

// alterations is what the server has taken from this pool's content. The cause is
// either a feature gate, which concerns all pools, or admission, which may
// concern one device. Only a canary tells which.
type alterations struct {
	stripped target.Stripped

	// suspected holds the gates that have yet to be tried with a canary, and
	// evidence the content that lost the fields of each.
	suspected feature.Set
	evidence  map[feature.Set]body.Body
	// presumable holds those of them that count as off in this pool if the server
	// takes no canary, and presumed the ones that do count so.
	presumable, presumed feature.Set

	// rehearse is set once all this is forgotten, until the pool has settled again.
	// Meanwhile every write is tried first, as it may put an unsafe device on offer.
	rehearse bool
	// changes counts what was learnt and forgotten.
	changes int
}

func (a *alterations) exist() bool { return len(a.stripped) > 0 || a.suspected|a.presumed != 0 }

func (a *alterations) forget() {
	if a.exist() {
		*a = alterations{stripped: target.Stripped{}, rehearse: len(a.stripped) > 0, changes: a.changes + 1}
	}
}

// over returns what is known about the server, as far as this pool is concerned.
func (a *alterations) over(shared feature.Knowledge) feature.Knowledge {
	return shared.With(feature.Knowledge{Current: a.presumed, Dropped: a.presumed})
}

// noteReply takes in what the server has made of a write or a dry run.
func (a *alterations) noteReply(s *server, reply writer.Success, answers writer.Answers) {
	sent := reply.Step.Body
	// Taints need no presumption: a sick device is withheld by itself.
	a.hear(s, reply.Answers(), sent, ^feature.Taints)
	if answers.Altered(sent) != nil && a.stripped.Note(sent, reply.Stored) {
		a.stripped.Explain(s.Off())
		a.changes++
	}
}

// hear learns from answers about some content, but only suspects a gate of being
// off where other content would suffer for that.
func (a *alterations) hear(s *server, answers feature.Knowledge, content body.Body, presumable feature.Set) {
	lost := answers.Off() & target.Probed
	answers.Current &^= lost
	s.learn(answers)

	unexplained := lost &^ s.Off() &^ a.suspected
	for gate := range unexplained.All() {
		if a.evidence == nil {
			a.evidence = map[feature.Set]body.Body{}
		}
		a.evidence[gate] = content
		a.suspected |= gate
		a.presumable |= gate & presumable
		a.changes++
	}
}

// verify sends a canary for each suspected gate. It returns an error if that has to be tried again later.
func (a *alterations) verify(ctx context.Context, s *server, render renderFunc) error {
	for gate := range a.suspected.All() {
		if !s.Off().Has(gate) {
			answers, err := sendCanary(ctx, s.client, gate, a.evidence[gate], render)
			switch {
			case s.advice.worthRetrying(ctx, err):
				return err
			case err == nil:
				s.learn(answers)
			default:
				a.presumed |= gate & a.presumable &^ s.Confirmed
				s.Knowledge = a.over(s.Knowledge)
			}
		}
		a.suspected &^= gate
		a.stripped.Explain(gate & s.Off())
	}
	a.evidence, a.presumable = nil, 0
	return nil
}

// sendCanary asks about a gate by a dry run of neutral content that uses it as some other content does.
func sendCanary(ctx context.Context, client *apiclient.Client, gate feature.Set, like body.Body, render renderFunc) (feature.Knowledge, error) {
	return client.ProbeGates(ctx, apiclient.Canary(gate, like), func(b body.Body) *resourceapi.ResourceSlice {
		slice := render(b)
		slice.Spec.Pool.Name = "slicekeeper-probe"
		return slice
	})
}
