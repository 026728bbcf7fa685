package reconcile

import (
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/slicekeeper/slicekeeper/internal/kube/apiclient"
	"github.com/slicekeeper/slicekeeper/internal/kube/writer"
	"github.com/slicekeeper/slicekeeper/internal/pool/fault"
)

const (
	// quietForbidden is how often a 403 for an existing slice is taken for a stale
	// view. The node authorizer answers so for one that is very new or gone.
	quietForbidden = 3
	// quietConflicts is how many conflicts in a row are routine.
	quietConflicts = 8
)

// denials holds a write for each time that a pass has lacked a right. After the first
// it holds the pool, after the second it writes only bad news, and then nothing.
type denials []fault.Fault

func (d denials) stopBadNews() bool { return len(d) > 2 }

// handle learns from failed steps. It returns a result if they can only be tried again later.
func (s *sender) handle(failures []writer.Failure) *Result {
	now := time.Now()
	var transient, stale error
	var denial fault.Fault
	for _, f := range failures {
		s.pacing.honour(f.Err, now)
		mayBeStale := apierrors.IsForbidden(f.Err) && f.Step.Old != nil && s.pacing.staleRetries < quietForbidden
		switch {
		case f.Outcome == apiclient.Stale || mayBeStale:
			stale = f
		case f.Outcome != apiclient.Refused && f.Outcome != apiclient.Denied:
			transient = f
		case f.Step.IsFence():
			s.writer.Unanswered.GiveUpFence(f.Step.Old)
			// That takes a new generation, which must not begin unless this slice can follow.
			s.refusals.suspect = f.Step.Old.Index
		case f.Outcome == apiclient.Refused:
			s.wasRefused = true
			// If a gate or the layout is to blame, the next target does better.
			explained := s.server.learnFromRefusal(f, s.input.NeedsLayout())
			if !explained {
				s.refusals.add(f, now)
			}
		case denial == nil:
			denial = refusedStep(f.Step, f.Err)
		}
	}

	if denial != nil {
		s.wasRefused = true
		s.denials = append(s.denials, denial)
	}
	if stale != nil {
		s.env.View.MarkStale(s.turn.Name)
		s.pacing.staleRetries++
		s.pacing.newsWasStale = s.badNews
	}
	switch {
	case transient != nil:
		return s.retry(transient)
	case stale != nil && s.pacing.staleRetries > quietConflicts:
		return s.retry(stale)
	case stale != nil:
		// The server answers, so the first conflict does not inherit the backoff of an outage.
		s.advanced = s.advanced || s.pacing.staleRetries == 1
		return backOff()
	}
	return nil
}

// retry ends the pass if there is an error, which may go away by itself.
func (s *sender) retry(err error) *Result {
	if err == nil {
		return nil
	}
	s.pacing.honour(err, time.Now())
	result := backOff()
	result.Faults = []fault.Fault{fault.Failed{Err: err}}
	return result
}
