package reconcile

import (
	"context"
	"fmt"
	"slices"
	"time"

	resourceapi "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/slicekeeper/slicekeeper/internal/async/workqueue"
	"github.com/slicekeeper/slicekeeper/internal/kube/apiclient"
	"github.com/slicekeeper/slicekeeper/internal/pool/body"
	"github.com/slicekeeper/slicekeeper/internal/pool/fault"
	"github.com/slicekeeper/slicekeeper/internal/pool/feature"
	"github.com/slicekeeper/slicekeeper/internal/pool/plan"
)

const (
	// maxAskWait is how long a pool that cannot go on without an answer waits for another's question.
	maxAskWait = time.Second
	// confirmTimeout keeps a question that can wait from holding up a pool for long.
	confirmTimeout = 10 * time.Second
)

// ask puts a question about feature gates to the server, unless another pool has
// just got an answer. Any gate that is suspected then is verified in the same go.
func (s *sender) ask(ctx context.Context, question action, a agenda) *Result {
	patience := maxAskWait
	if question == confirmGates {
		patience += confirmTimeout
	}
	done := s.env.Server.Ask(ctx, patience)
	defer done()
	// In a simulation, the pool that asked last queues for its next question before this one can.
	time.Sleep(10 * workqueue.Stagger)

	now := time.Now()
	shared, connection := s.env.Server.Knowledge()
	switch {
	case connection != s.server.connection: // Answers are shared only within one.
		s.reconsider(now)
		return nil
	case shared.Current&^s.server.Current != 0:
		s.server.Knowledge = s.server.With(shared)
		return nil
	case question == confirmGates && !now.Before(s.env.Server.PostponedUntil()):
		s.confirmGates(ctx, a.goal)
	case question == probeGates:
		result := s.probeGates(ctx, a.goal.plan, a.probes)
		if result != nil {
			return result
		}
	}
	return s.retry(s.alterations.verify(ctx, &s.server, s.renderProbe))
}

// probeGates sends dry runs, unless a new pool can ask with a slice that it has
// to write anyway, and that offers nothing.
func (s *sender) probeGates(ctx context.Context, writes plan.Plan, probes []plan.Step) *Result {
	if len(s.stored.own) > 0 || s.refusals.suspect >= 0 {
		return s.sendProbes(ctx, probes)
	}
	var asked feature.Set
	for _, probe := range probes {
		asked |= probe.Body.Features() & s.server.unknown()
	}
	for _, step := range writes.Steps() {
		if len(step.Body.Devices()) == 0 && asked&^step.Body.Features() == 0 {
			return s.send(ctx, s.batch(s.ownerReference(), []plan.Step{step}))
		}
	}
	return s.sendProbes(ctx, probes)
}

// sendProbes asks with canaries if the probes are refused. A policy may object to
// just one of their devices, and without an answer unsafe ones would be written.
func (s *sender) sendProbes(ctx context.Context, probes []plan.Step) *Result {
	result := s.dryRun(ctx, probes)
	if result != nil || !s.server.advice.unavailable {
		return result
	}
	for _, probe := range probes {
		err := s.sendCanaries(ctx, s.server.unknown(), probe.Body)
		if err == nil {
			continue
		}
		if s.server.advice.worthRetrying(ctx, err) {
			return s.retry(err)
		}
		s.server.advice.unavailable = true
		break
	}
	return nil
}

// sendCanaries asks about those of the gates that some content uses, until one gets no answer.
func (s *sender) sendCanaries(ctx context.Context, gates feature.Set, like body.Body) error {
	for gate := range (gates & like.Features()).All() {
		answers, err := sendCanary(ctx, s.server.client, gate, like, s.renderProbe)
		if err != nil {
			return err
		}
		s.server.advice.answered()
		s.server.learn(answers)
	}
	return nil
}

// confirmGates asks about gates in doubt. Without an answer the pool goes on as if
// nothing had changed, which is by far the most likely.
func (s *sender) confirmGates(ctx context.Context, g goal) {
	gates := s.server.unconfirmed(s.stored, g)
	if gates == 0 {
		return
	}
	limited, cancel := context.WithTimeout(ctx, confirmTimeout)
	defer cancel()
	known, content := s.server.Current, sample(plan.Bodies(s.stored.newest), gates)
	answers, err := s.env.Client.ProbeGates(limited, content, s.renderProbe)
	if err == nil {
		s.server.advice.answered()
	}
	s.alterations.hear(&s.server, answers, content, gates)
	if s.alterations.suspected&^known != 0 || ctx.Err() != nil {
		return
	}
	// Admission may refuse or alter just that device, and all pools wait for the answer.
	if err == nil || apiclient.Classify(err) == apiclient.Refused || apierrors.IsInternalError(err) {
		_ = s.sendCanaries(limited, gates&^s.server.Current, content) // The question is put off below.
	}
	if s.server.Current != known {
		return
	}
	first := s.env.Server.Postpone(err)
	if first && err != nil {
		s.notice = fault.Failed{Err: fmt.Errorf("find out by a dry run whether feature gates are still on: %w", err)}
	}
}

// sample returns a slice with the device that needs most of the gates, and no
// other gate. Any server takes that, and so does a policy that took the original.
func sample(bodies []body.Body, gates feature.Set) (best body.Body) {
	most := 0
	for _, b := range bodies {
		for i, device := range b.Devices() {
			if needed := (device.Features() & gates).Len(); needed > most {
				best, most = b.WithDevices(b.Devices()[i:i+1]), needed
			}
		}
	}
	hasSets := func(b body.Body) bool { return len(b.CounterSets()) > 0 }
	if i := slices.IndexFunc(bodies, hasSets); most == 0 && i >= 0 { // All partitions are withheld.
		best = bodies[i].WithDevices(nil)
	}
	if gates.Has(feature.OfCounters) { // Those fields are inside what a partition consumes.
		gates |= feature.PartitionableDevices
	}
	return best.Without(^(gates | feature.EffectNone))
}

func (s *sender) renderProbe(b body.Body) *resourceapi.ResourceSlice {
	renderer := s.batch(s.ownerReference()).Renderer
	slice := renderer.Object(plan.Step{Revision: plan.Revision{Generation: 1, Count: 1}, Body: b})
	if slice.Spec.NodeName == nil && slice.Spec.NodeSelector == nil {
		slice.Spec.AllNodes = new(true)
	}
	return slice
}
