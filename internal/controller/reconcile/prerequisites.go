package reconcile

import (
	"context"
	"errors"
	"slices"

	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slicekeeper/slicekeeper/internal/async/workqueue"
	"github.com/slicekeeper/slicekeeper/internal/kube/apiclient"
	"github.com/slicekeeper/slicekeeper/internal/kube/ownership"
	"github.com/slicekeeper/slicekeeper/internal/pool/body"
	"github.com/slicekeeper/slicekeeper/internal/pool/feature"
	"github.com/slicekeeper/slicekeeper/internal/pool/plan"
)

// prerequisite returns what has to happen before the goal can be worked out, or
// nil. Bad news waits for none of these.
func (p *pass) prerequisite() func(context.Context) *Result {
	_, ownerKnown := p.env.Owner.Get()
	switch {
	case p.listErr != nil:
		return func(context.Context) *Result { return p.retry(p.listErr) }
	case p.env.View.Stale(p.turn.Name):
		return p.refresh
	case p.screened.Unfinished:
		return func(context.Context) *Result { return &Result{Next: workqueue.Now()} }
	case p.alterations.suspected != 0:
		return func(ctx context.Context) *Result { return p.ask(ctx, maxAskWait, func() *Result { return nil }) }
	case p.input == nil || len(p.obstacles()) > 0:
		return nil
	case !ownerKnown && !p.ownerChecked:
		return p.checkOwner
	case p.needsLayout() && p.server.Layout == feature.UnknownLayout && p.inline() && !p.unadvised:
		return p.probeLayout
	}
	return nil
}

// refresh ends no pass, since bad news may get through without the list.
func (p *pass) refresh(ctx context.Context) *Result {
	p.listErr, p.pacing.newsWasStale = p.env.Refresh(ctx, p.turn.Name), false
	return nil
}

func (p *pass) needsLayout() bool {
	return p.input != nil && p.input.Inventory && len(p.input.Bodies[0].CounterSets()) > 0
}

// inline reports whether the server wants counter sets beside their devices, or
// did when it last showed. Most want them apart, so that is tried without asking.
func (p *pass) inline() bool {
	if p.server.Layout != feature.UnknownLayout {
		return p.server.Layout == feature.Inline
	}
	return p.server.WasInline || slices.ContainsFunc(p.history.usable, isInline) || slices.ContainsFunc(plan.Bodies(p.stored.newest), isInline)
}

func isInline(b body.Body) bool { return len(b.CounterSets()) > 0 && len(b.Devices()) > 0 }

func (p *pass) probeLayout(ctx context.Context) *Result {
	// With the inventory's own selector, as an admission policy may allow no other.
	selector := p.input.Bodies[0].Header().NodeSelector
	answers, err := p.env.Client.ProbeLayout(ctx, func(b body.Body) *resourceapi.ResourceSlice {
		spec := b.Decode()
		spec.NodeSelector = selector
		return p.renderProbe(body.Encode(spec))
	})
	if err != nil {
		result := p.probeFailed(ctx, err)
		p.unadvised = result == nil
		return result
	}
	p.learn(answers)
	return nil
}

// checkOwner reads the Node. With an outdated UID, the garbage collector would delete a slice.
func (p *pass) checkOwner(ctx context.Context) *Result {
	ctx, cancel := context.WithTimeout(ctx, apiclient.RequestTimeout)
	defer cancel()
	err := p.env.Owner.Refresh(ctx)
	if err != nil && !errors.Is(err, ownership.ErrNodeGone) && apiclient.Classify(err) != apiclient.Denied {
		return p.retry(err)
	}
	p.ownerChecked, p.ownerErr = true, err
	return nil
}

// ownerReference is nil without an owner, and while its UID is not known.
func (p *pass) ownerReference() *metav1.OwnerReference {
	if uid, known := p.env.Owner.Get(); known {
		return p.env.Scope.Reference(uid)
	}
	return nil
}

// setsOwner reports whether a step would store the owner's UID.
func (p *pass) setsOwner(step plan.Step) bool {
	return step.Verb == plan.Create || step.Verb == plan.Update && !plan.OwnedBy(step.Old, p.ownerReference())
}
