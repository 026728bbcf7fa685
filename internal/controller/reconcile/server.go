package reconcile

import (
	"context"
	"time"

	resourceapi "k8s.io/api/resource/v1"

	"github.com/slicekeeper/slicekeeper/internal/async/jitter"
	"github.com/slicekeeper/slicekeeper/internal/kube/apiclient"
	"github.com/slicekeeper/slicekeeper/internal/kube/writer"
	"github.com/slicekeeper/slicekeeper/internal/pool/body"
	"github.com/slicekeeper/slicekeeper/internal/pool/feature"
	"github.com/slicekeeper/slicekeeper/internal/pool/input"
	"github.com/slicekeeper/slicekeeper/internal/pool/plan"
	"github.com/slicekeeper/slicekeeper/internal/pool/target"
)

// server is what one pool knows about the API server.
type server struct {
	feature.Knowledge
	// connection is the one on which the server gave the remembered answers.
	connection uint64
	advice     advice

	// shared is what all pools know.
	shared *apiclient.Server
	client *apiclient.Client
}

// renderFunc turns the content of a probe into a slice.
type renderFunc = func(body.Body) *resourceapi.ResourceSlice

// learn adds to what is known, for this pool and for all.
func (s *server) learn(answers feature.Knowledge) {
	s.Knowledge = s.With(answers)
	s.shared.Learn(answers, s.connection)
}

// learnFromRefusal reports whether a gate or the layout explains a refusal.
func (s *server) learnFromRefusal(f writer.Failure, choosesLayout bool) bool {
	off := apiclient.BlamedGates(f.Err, f.Step.Body)
	wanted := apiclient.WantedLayout(f.Err, f.Step.Body)
	switch {
	case off != 0:
		s.learn(feature.Knowledge{Current: off, Dropped: off})
	case choosesLayout && wanted != feature.UnknownLayout && wanted != s.Layout:
		s.learn(feature.Knowledge{Layout: wanted})
	default:
		return false
	}
	return true
}

func (s *server) mayAskForLayout() bool {
	return s.Layout == feature.UnknownLayout && !s.advice.unavailable
}

// probeLayout returns an error if it has to be tried again later.
func (s *server) probeLayout(ctx context.Context, inventory *input.Input, render renderFunc) error {
	// With the inventory's own selector, as an admission policy may allow no other.
	selector := inventory.Bodies[0].Header().NodeSelector
	answers, err := s.client.ProbeLayout(ctx, func(b body.Body) *resourceapi.ResourceSlice {
		spec := b.Decode()
		spec.NodeSelector = selector
		return render(body.Encode(spec))
	})
	switch {
	case s.advice.worthRetrying(ctx, err):
		return err
	case err == nil:
		s.learn(answers)
	default:
		s.advice.unavailable = true
	}
	return nil
}

// unknown returns the gates that would change a target, and have no current answer.
func (s *server) unknown() feature.Set { return target.Probed &^ s.Current }

// probes returns the steps that show whether a goal's fields are dropped. A patch
// needs none: all it can add is a taint on a device that is on offer already.
func (s *server) probes(g goal) []plan.Step {
	if g.patched {
		return nil
	}
	return writer.FeatureProbes(g.plan, s.unknown())
}

// unconfirmed returns the gates whose fields in the stored slices may have lost their
// effect. A slice keeps the fields that it has after their gate is turned off, so
// no update of it would show that.
func (s *server) unconfirmed(stored observation, g goal) feature.Set {
	if len(g.Bodies) == 0 || s.shared.Disconnected() {
		return 0
	}
	var used feature.Set
	for _, slice := range stored.newest {
		used |= slice.Body.Features()
	}
	gates := stored.exposed()
	for _, step := range g.plan.Steps() {
		gates |= target.Exposed(step.Body)
	}
	return gates & used &^ s.Confirmed &^ s.Current
}

// exposed returns the gates on which the safety of the slices depends.
func (o observation) exposed() (gates feature.Set) {
	for _, slice := range o.newest {
		gates |= target.Exposed(slice.Body)
	}
	return gates
}

// recheckInterval is how often a degraded pool asks the server again, in case a
// change of its configuration did not break our watch.
const recheckInterval = 10 * time.Minute

// recheck is when to ask again about fields that the server has dropped.
type recheck struct{ at time.Time }

// plan keeps an earlier date, or a busy pool would never get to it.
func (r *recheck) plan(now time.Time) {
	if r.at.IsZero() {
		r.at = now.Add(recheckInterval + jitter.UpTo(time.Minute))
	}
}
