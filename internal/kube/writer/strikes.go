package writer

import (
	"context"
	"slices"
	"time"

	"github.com/slicekeeper/slicekeeper/internal/kube/apiclient"
	"github.com/slicekeeper/slicekeeper/internal/pool/plan"
)

const (
	// maxStrikes is so high that chance rarely gets there: once in a million
	// slices if a tenth of all requests fail.
	maxStrikes = 6
	// repeatStrikes is enough for a slice that has got there before. A held pool tries
	// one content after another, and has to get through them before it forgets the first.
	repeatStrikes  = 2
	controlTimeout = 2 * time.Second
)

// strikes tells an outage from an error that one slice gets every time. A strike
// is a failure with a success of another request since the slice's last failure.
type strikes map[attempt]*streak

type attempt struct {
	slice string
	fence bool
}

type streak struct {
	failures, strikes int
	// passed is the count of successes at the last failure.
	passed uint64
	// refusedBefore is set once the slice has run out of strikes.
	refusedBefore bool
}

// add records a failure, and reports whether it amounts to a refusal.
func (s strikes) add(a attempt, passed uint64) (refused bool) {
	if s[a] == nil {
		s[a] = &streak{passed: passed}
	}
	current := s[a]
	current.failures++
	if passed > current.passed {
		current.strikes++
	}
	current.passed = passed
	refused = current.strikes >= maxStrikes || current.refusedBefore && current.strikes >= repeatStrikes
	if refused {
		current.strikes, current.refusedBefore = 0, true
	}
	return refused
}

// Control sends a write that changes nothing if a slice keeps failing and no
// other request has passed since. Only its success matters, to the next failure.
func (w *Writer) Control(ctx context.Context, failed Batch, failures []Failure, own []*plan.Slice) {
	needed := slices.ContainsFunc(failures, func(f Failure) bool {
		current := w.strikes[attempt{slice: failed.Renderer.Name(f.Step), fence: f.Step.IsFence()}]
		repeated := f.Outcome == apiclient.Unknown && current != nil && current.failures > 1
		return repeated && current.passed == w.env.Client.Passed(false)
	})
	if !needed || failed.DryRun || len(own) == 0 {
		return
	}
	sound := own[max(0, slices.IndexFunc(own, func(s *plan.Slice) bool { return w.strikes[attempt{slice: s.Meta.Name}] == nil }))]
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer time.AfterFunc(controlTimeout, cancel).Stop()
	failed.Stages = [][]plan.Step{{plan.Fence(sound)}}
	w.Send(ctx, failed)
}

// ForgetFailures is for when the pool is as it should be.
func (w *Writer) ForgetFailures() { clear(w.strikes) }
