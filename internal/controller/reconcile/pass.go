package reconcile

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/slicekeeper/slicekeeper/internal/controller/filtering"
	"github.com/slicekeeper/slicekeeper/internal/pool/body"
	"github.com/slicekeeper/slicekeeper/internal/pool/feature"
	"github.com/slicekeeper/slicekeeper/internal/pool/input"
	"github.com/slicekeeper/slicekeeper/internal/pool/plan"
)

// pass is what one run of a [Reconciler] knows. Its methods work things out. They
// send no request, and are told the time. The [sender] does the rest.
type pass struct {
	*Reconciler
	turn Turn
	// input is nil if the pool is to have no slices.
	input    *input.Input
	screened filtering.Result
	stored   observation

	// relevant holds the keys of the content that the pass has considered.
	relevant sets.Set[body.Key]
	// lastNews is the bad news as of the latest step. badNews is also set if there may be more.
	lastNews news
	badNews  bool

	// listErr is why the view is stale, and ownerErr why no slice may be created.
	listErr, ownerErr error
	ownerChecked      bool
	denials           denials
	wasRefused        bool
	// executed is the intent of the plan that has been carried out.
	executed intent
}

// observation is the pool's slices as of one version of the view.
type observation struct {
	own, newest, foreign []*plan.Slice
	version              uint64
}

func newPass(r *Reconciler, turn Turn) *pass {
	p := &pass{Reconciler: r, turn: turn, input: turn.Input, badNews: turn.Urgent}
	if turn.Role.Withdrawn != nil {
		p.input = nil
	}
	return p
}

// observe takes the pool's slices from the view.
func (p *pass) observe() {
	all, version := p.env.View.Pool(p.turn.Name)
	p.stored = observation{version: version}
	for _, slice := range all {
		if p.env.Scope.Owns(&slice.Meta, p.turn.Input != nil) {
			p.stored.own = append(p.stored.own, slice)
		} else {
			p.stored.foreign = append(p.stored.foreign, slice)
		}
	}
	p.stored.newest = plan.Newest(p.stored.own)

	first := !p.history.observed
	p.writer.Unanswered.Prune(p.stored.own)
	// A delete in an incomplete generation may only have been to undo it.
	mayBeRemoved := plan.Complete(p.stored.newest) && p.writer.Unanswered.MayDelete(p.stored.newest)
	p.history.observe(p.stored.own, p.stored.newest, wantsNoSlice(p.input) || mayBeRemoved)
	p.history.noteRaises(p.turn.Raises)
	if first {
		p.rivalry.generation = p.history.highest.Generation
	}
}

func wantsNoSlice(in *input.Input) bool { return !in.Unknown() && len(in.Content()) == 0 }

// screenDevices applies taint edits and rules: to what is published, if the driver's own devices are unknown.
func (p *pass) screenDevices(ctx context.Context) {
	bodies := p.input.Content()
	if p.input.Unknown() {
		bodies = slices.Concat(p.history.base(p.stored.own).Bodies, plan.Bodies(p.stored.newest))
	}
	p.screened = p.screen.Run(ctx, p.turn.Name, bodies, p.turn.Taints, p.turn.Rules, p.turn.Health)
	p.last.follow(p.input, p.screened, p.pacing.madeWay)
}

// inline reports whether the server wants counter sets beside their devices, or
// did when it last showed. Most want them apart, so that is tried without asking.
func (p *pass) inline() bool {
	if p.server.Layout != feature.UnknownLayout {
		return p.server.Layout == feature.Inline
	}
	return p.server.WasInline ||
		slices.ContainsFunc(p.history.usable, isInline) ||
		slices.ContainsFunc(plan.Bodies(p.stored.newest), isInline)
}

func isInline(b body.Body) bool { return len(b.CounterSets()) > 0 && len(b.Devices()) > 0 }

// ownerReference is nil without an owner, and while its UID is not known.
func (p *pass) ownerReference() *metav1.OwnerReference {
	if uid, known := p.env.Owner.Get(); known {
		return p.env.Scope.Reference(uid)
	}
	return nil
}

func (p *pass) sliceName(step plan.Step) string { return plan.Name(p.env.Scope, p.turn.Name, step) }
