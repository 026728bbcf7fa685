package reconcile

import (
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/slicekeeper/slicekeeper/internal/async/workqueue"
	"github.com/slicekeeper/slicekeeper/internal/kube/apiclient"
	"github.com/slicekeeper/slicekeeper/internal/kube/writer"
	"github.com/slicekeeper/slicekeeper/internal/pool/fault"
	"github.com/slicekeeper/slicekeeper/internal/pool/feature"
)

const (
	// quietForbidden is how often a 403 for an existing slice is taken for a stale
	// view. The node authorizer answers so for one that is very new or gone.
	quietForbidden = 3
	// quietConflicts is how many conflicts in a row are routine.
	quietConflicts = 8
)

// handle learns from failed steps. It returns a result if they can only be tried again later.
func (p *pass) handle(failures []writer.Failure) *Result {
	var transient, stale error
	denials := len(p.denials)
	for _, f := range failures {
		p.pacing.honour(f.Err)
		switch {
		case f.Outcome == apiclient.Stale, apierrors.IsForbidden(f.Err) && f.Step.Old != nil && p.pacing.staleRetries < quietForbidden:
			stale = f
		case f.Outcome != apiclient.Refused && f.Outcome != apiclient.Denied:
			transient = f
		case f.Step.IsFence():
			p.writer.Unanswered.GiveUpFence(f.Step.Old)
		case f.Outcome == apiclient.Refused:
			p.refused(f)
		case len(p.denials) == denials:
			p.denials, p.wasRefused = append(p.denials, refusedStep(f.Step, f.Err)), true
		}
	}

	if stale != nil {
		p.env.View.MarkStale(p.turn.Name)
		p.pacing.staleRetries++
		p.pacing.newsWasStale = p.badNews
	}
	switch {
	case transient != nil:
		return p.retry(transient)
	case stale != nil && p.pacing.staleRetries > quietConflicts:
		return p.retry(stale)
	case stale != nil:
		// The server answers, so the first conflict does not inherit the backoff of an outage.
		p.advanced = p.advanced || p.pacing.staleRetries == 1
		return &Result{Next: workqueue.Next{Backoff: true}}
	}
	return nil
}

func (p *pass) refused(f writer.Failure) {
	p.wasRefused = true
	// If a gate or the layout is to blame, the next target does better.
	if off := apiclient.BlamedGates(f.Err, f.Step.Body); off != 0 {
		p.learn(feature.Knowledge{Current: off, Dropped: off})
		return
	}
	if wanted := apiclient.WantedLayout(f.Err, f.Step.Body); p.needsLayout() && wanted != feature.UnknownLayout && wanted != p.server.Layout {
		p.learn(feature.Knowledge{Layout: wanted})
		return
	}
	p.refusals.add(f)
}

func (p *pass) retry(err error) *Result {
	p.pacing.honour(err)
	return &Result{Faults: []fault.Fault{fault.Failed{Err: err}}, Next: workqueue.Next{Backoff: true}}
}
