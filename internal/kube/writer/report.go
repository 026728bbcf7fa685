package writer

import (
	"context"
	"fmt"
	"slices"

	"github.com/slicekeeper/slicekeeper/internal/kube/apiclient"
	"github.com/slicekeeper/slicekeeper/internal/pool/body"
	"github.com/slicekeeper/slicekeeper/internal/pool/feature"
	"github.com/slicekeeper/slicekeeper/internal/pool/plan"
)

// Failure is a step that did not succeed.
type Failure struct {
	Step    plan.Step
	Outcome apiclient.Outcome
	// Inferred is set for a refusal that the server has not spelt out.
	Inferred bool
	Err      error
}

func (f Failure) Error() string {
	return fmt.Sprintf("%s slice %d: %v", f.Step.Verb, f.Step.Index, f.Err)
}

func (f Failure) Unwrap() error { return f.Err }

// Success is a step that did, and is no fence.
type Success struct {
	Step plan.Step
	// Stored is what the server has made of the content. It is empty for a delete.
	Stored body.Body
}

// Answers returns what the reply shows about feature gates.
func (s Success) Answers() feature.Knowledge {
	return feature.FromReply(replacedFeatures(s.Step), s.Step.Body.Features(), s.Stored.Features())
}

// Report is how a [Batch] went.
type Report struct {
	Failures  []Failure
	Successes []Success
	// Unfinished is set if some steps were not sent.
	Unfinished bool
}

// spoilt reports whether the steps that follow cannot count on those that were sent.
func (r Report) spoilt() bool {
	lostFields := func(s Success) bool { return s.Answers().Dropped.Has(feature.Harmful) }
	return r.Unfinished || len(r.Failures) > 0 || slices.ContainsFunc(r.Successes, lostFields)
}

// note remembers what one reply teaches.
func (w *Writer) note(ctx context.Context, batch Batch, step plan.Step, r reply, report *Report) {
	name, outcome := batch.Renderer.Name(step), apiclient.Classify(r.err)
	attempt := attempt{slice: name, fence: step.IsFence()}
	unanswered := outcome == apiclient.Unknown && !batch.DryRun
	if unanswered && !step.IsFence() && !apiclient.WebhookIsDown(r.err) {
		w.Unanswered.add(name, step)
	}
	inferred := unanswered && ctx.Err() == nil && w.strikes.add(attempt, w.env.Client.Passed(false))
	if inferred {
		outcome = apiclient.Refused
	} else if outcome == apiclient.Done && !batch.DryRun {
		delete(w.strikes, attempt)
	}

	if outcome != apiclient.Done {
		if outcome == apiclient.Refused || outcome == apiclient.Denied {
			delete(w.Answers, step.Body.Key())
		}
		report.Failures = append(report.Failures, Failure{Step: step, Outcome: outcome, Inferred: inferred, Err: r.err})
		return
	}
	if step.IsFence() {
		return
	}
	success := Success{Step: step}
	if r.stored != nil {
		success.Stored = r.stored.Body
		w.Answers.learn(step.Body, success.Stored)
	}
	report.Successes = append(report.Successes, success)
}

func replacedFeatures(step plan.Step) feature.Set {
	if step.Old == nil {
		return 0
	}
	return step.Old.Body.Features()
}
