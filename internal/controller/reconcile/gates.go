package reconcile

import (
	"context"
	"fmt"
	"slices"
	"time"

	resourceapi "k8s.io/api/resource/v1"

	"github.com/slicekeeper/slicekeeper/internal/kube/writer"
	"github.com/slicekeeper/slicekeeper/internal/pool/body"
	"github.com/slicekeeper/slicekeeper/internal/pool/fault"
	"github.com/slicekeeper/slicekeeper/internal/pool/feature"
	"github.com/slicekeeper/slicekeeper/internal/pool/plan"
	"github.com/slicekeeper/slicekeeper/internal/pool/target"
)

const (
	// maxAskWait is how long a pool that cannot go on without an answer waits for another's question.
	maxAskWait = time.Second
	// confirmTimeout keeps a question that can wait from holding up a pool for long.
	confirmTimeout = 10 * time.Second
)

// ask puts a question about feature gates to the server, unless another pool has just got an answer.
func (p *pass) ask(ctx context.Context, patience time.Duration, question func() *Result) *Result {
	defer p.env.Server.Ask(ctx, patience)()
	switch shared, connection := p.env.Server.Knowledge(); {
	case connection != p.connection: // Answers are shared only within one.
		p.reconsider()
		return nil
	case shared.Current&^p.server.Current != 0:
		p.server = p.server.With(shared)
		return nil
	}
	if result := question(); result != nil {
		return result
	}
	return p.verify(ctx)
}

// featureProbes returns the steps that show whether a goal's fields are dropped,
// where that changes the target. A patch needs none: all it can add is a taint
// on a device that is on offer already.
func (p *pass) featureProbes(g goal) []plan.Step {
	if g.patched || p.unadvised {
		return nil
	}
	return writer.FeatureProbes(g.plan, target.Probed&^p.server.Current)
}

// sendProbes sends dry runs, unless a new pool can ask with a slice that it has
// to write anyway, and that offers nothing.
func (p *pass) sendProbes(ctx context.Context, g goal, probes []plan.Step) *Result {
	var asked feature.Set
	for _, probe := range probes {
		asked |= probe.Body.Features() & target.Probed &^ p.server.Current
	}
	steps := g.plan.Steps()
	i := slices.IndexFunc(steps, func(s plan.Step) bool { return len(s.Body.Devices()) == 0 && asked&^s.Body.Features() == 0 })
	if i < 0 || len(p.stored.own) > 0 || p.refusals.suspect >= 0 {
		return p.send(ctx, [][]plan.Step{probes}, true)
	}
	return p.send(ctx, [][]plan.Step{{steps[i]}}, false)
}

// exposed returns the gates on which the safety of the stored slices depends.
func (p *pass) exposed() (gates feature.Set) {
	for _, slice := range p.stored.newest {
		gates |= target.Exposed(slice.Body)
	}
	return gates
}

// unconfirmed returns the gates whose fields in the stored slices may have lost their
// effect. A slice keeps the fields that it has after their gate is turned off, so
// no update of it would show that.
func (p *pass) unconfirmed(g goal) feature.Set {
	if len(g.Bodies) == 0 || p.env.Server.Disconnected() {
		return 0
	}
	var stored feature.Set
	for _, slice := range p.stored.newest {
		stored |= slice.Body.Features()
	}
	gates := p.exposed()
	for _, step := range g.plan.Steps() {
		gates |= target.Exposed(step.Body)
	}
	return gates & stored &^ p.server.Confirmed &^ p.server.Current
}

func (p *pass) mustConfirm(g goal) bool {
	return p.unconfirmed(g) != 0 && !time.Now().Before(p.env.Server.PostponedUntil())
}

// confirm asks about gates in doubt. Without an answer the pool goes on as if
// nothing had changed, which is by far the most likely.
func (p *pass) confirm(ctx context.Context, g goal) *Result {
	if p.mustMakeWay() {
		return new(p.makeWay())
	}
	return p.ask(ctx, confirmTimeout+maxAskWait, func() *Result {
		gates := p.unconfirmed(g)
		if gates == 0 || time.Now().Before(p.env.Server.PostponedUntil()) {
			return nil
		}
		limited, cancel := context.WithTimeout(ctx, confirmTimeout)
		defer cancel()
		known, content := p.server.Current, sample(plan.Bodies(p.stored.newest), gates)
		answers, err := p.env.Client.ProbeGates(limited, content, p.renderProbe)
		p.hear(answers, content, gates)
		if p.server.Current != known || p.alterations.suspected != 0 || ctx.Err() != nil {
			return nil
		}
		if first := p.env.Server.Postpone(err); first && err != nil {
			p.notice = fault.Failed{Err: fmt.Errorf("find out by a dry run whether feature gates are still on: %w", err)}
		}
		return nil
	})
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
	return best.Without(^(gates | feature.EffectNone))
}

func (p *pass) renderProbe(b body.Body) *resourceapi.ResourceSlice {
	slice := p.renderer(p.ownerReference()).Object(plan.Step{Revision: plan.Revision{Generation: 1, Count: 1}, Body: b})
	if slice.Spec.NodeName == nil && slice.Spec.NodeSelector == nil {
		slice.Spec.AllNodes = new(true)
	}
	return slice
}
