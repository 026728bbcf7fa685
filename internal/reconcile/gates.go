package reconcile

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"

	"github.com/slicekeeper/slicekeeper/internal/apiclient"
	"github.com/slicekeeper/slicekeeper/internal/apply"
	"github.com/slicekeeper/slicekeeper/internal/body"
	"github.com/slicekeeper/slicekeeper/internal/feature"
	"github.com/slicekeeper/slicekeeper/internal/plan"
	"github.com/slicekeeper/slicekeeper/internal/target"
)

// ask puts a question about feature gates to the server, unless another pool has just got an answer.
func (p *pass) ask(ctx context.Context, question func() *Result) *Result {
	defer p.env.Server.Ask(ctx)()
	switch shared, connection := p.env.Server.Knowledge(); {
	case connection != p.connection: // Answers are shared only within one.
		p.reconsider()
		return nil
	case shared.Current&^p.server.Current != 0:
		p.server = p.server.With(shared)
		return nil
	}
	return question()
}

// featureProbes returns the steps that show whether a goal's fields are dropped,
// where that changes the target. A patch needs none: all it can add is a taint
// on a device that is on offer already.
func (p *pass) featureProbes(g goal) []plan.Step {
	if g.patched {
		return nil
	}
	return apply.FeatureProbes(g.plan, target.Unsent(^p.server.Current))
}

// sendProbes sends dry runs, unless a new pool can ask with a slice that it has
// to write anyway, and that offers nothing.
func (p *pass) sendProbes(ctx context.Context, g goal, probes []plan.Step) *Result {
	var asked feature.Set
	for _, probe := range probes {
		asked |= probe.Body.Features() & target.Unsent(^p.server.Current)
	}
	steps := g.plan.Steps()
	i := slices.IndexFunc(steps, func(s plan.Step) bool { return len(s.Body.Devices()) == 0 && asked&^s.Body.Features() == 0 })
	if i < 0 || len(p.stored.own) > 0 || p.refusals.suspect >= 0 {
		return p.send(ctx, [][]plan.Step{probes}, true)
	}
	return p.send(ctx, [][]plan.Step{{steps[i]}}, false)
}

func (p *pass) storesTaints() bool {
	return slices.ContainsFunc(p.stored.newest, func(s *plan.Slice) bool { return s.Body.Features().Has(feature.Taints) })
}

// doubtsTaints reports whether the stored taints may have lost their effect. Once
// their gate is turned off the scheduler ignores them, but a slice that has some
// keeps them, so no update shows it. Other gates need no such care: the scheduler
// skips a device whose fields it cannot honour.
func (p *pass) doubtsTaints() bool {
	return !p.trustsTaints && !p.server.Current.Has(feature.Taints) && p.storesTaints()
}

func (p *pass) probeTaints(ctx context.Context) *Result {
	answers, err := p.env.Client.ProbeTaints(ctx, p.probeRenderer(p.stored.newest[0].Body.Header().NodeSelector))
	switch apiclient.Classify(err) {
	case apiclient.Done:
		p.learn(answers)
	case apiclient.Refused, apiclient.Denied: // That is no reason to take healthy partitions off offer.
		p.trustsTaints = true
	default:
		return p.retry(err)
	}
	return nil
}

// probeRenderer makes slices with the pool's own selector, as an admission policy may allow no other.
func (p *pass) probeRenderer(selector *corev1.NodeSelector) apiclient.Render {
	return func(b body.Body) *resourceapi.ResourceSlice {
		slice := p.renderer(p.ownerReference()).Object(plan.Step{Revision: plan.Revision{Generation: 1, Count: 1}, Body: b})
		if slice.Spec.NodeSelector = selector; slice.Spec.NodeName == nil && selector == nil {
			slice.Spec.AllNodes = new(true)
		}
		return slice
	}
}
