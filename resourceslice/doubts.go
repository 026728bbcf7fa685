package resourceslice

import (
	"context"
	"slices"

	"github.com/slicekeeper/slicekeeper/internal/apiclient"
	"github.com/slicekeeper/slicekeeper/internal/body"
	"github.com/slicekeeper/slicekeeper/internal/plan"
)

// maxReplays bounds the tries to settle a doubt, so that one write which makes
// the server fail cannot block the pool for ever.
const maxReplays = 5

// doubt is a write without an answer. It may still be on its way, and could
// land on top of a later plan.
type doubt struct {
	step            plan.Step
	revision, epoch uint64
	replays         int
}

// catchUp makes sure that the view is not older than our own writes.
func (j *job) catchUp(ctx context.Context) error {
	if err := j.settleDoubts(ctx); err != nil {
		return err
	}
	if j.stale {
		if err := j.c.watcher.Refresh(ctx, j.pool.name); err != nil {
			return transient{err}
		}
		j.stale, j.unseen = false, nil
	}
	return nil
}

// settleDoubts sends each doubtful write again: its preconditions, or its name,
// let only one of the two copies succeed. If its content may be outdated by now,
// a fence is sent in its place.
func (j *job) settleDoubts(ctx context.Context) error {
	creates := func(d doubt) bool { return d.step.Verb == plan.Create }
	if slices.ContainsFunc(j.doubts, creates) {
		if err := j.checkOwner(ctx); err != nil {
			return transient{err}
		}
		if j.nodeGone != nil {
			j.stale, j.unseen = true, j.doubtfulBodies()
			j.doubts = slices.DeleteFunc(j.doubts, creates)
		}
	}
	if len(j.doubts) == 0 {
		return nil
	}

	doubts, steps := j.doubts, make([]plan.Step, len(j.doubts))
	for i, d := range doubts {
		if steps[i] = d.step; d.revision != j.revision || d.epoch != j.epoch {
			steps[i] = d.step.Fence()
		}
	}
	j.doubts = nil
	var unsettled stepErrors
	for i, err := range j.sendAll(ctx, steps, false) {
		outcome, d := apiclient.Classify(err), doubts[i]
		if outcome != apiclient.Done {
			j.stale, j.unseen = true, append(j.unseen, d.step.Body)
		}
		if outcome != apiclient.Unknown && outcome != apiclient.Failed {
			continue
		}
		unsettled = append(unsettled, stepError{step: steps[i], err: err})
		if d.replays++; d.replays < maxReplays {
			j.doubts = append(j.doubts, d)
		}
	}
	if len(unsettled) > 0 {
		return unsettled
	}
	return nil
}

// doubtfulBodies returns content that may be stored without being in the view.
func (j *job) doubtfulBodies() []body.Body {
	bodies := slices.Clone(j.unseen)
	for _, d := range j.doubts {
		bodies = append(bodies, d.step.Body)
	}
	return bodies
}
