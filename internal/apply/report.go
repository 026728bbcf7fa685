package apply

import (
	"context"
	"fmt"

	"github.com/slicekeeper/slicekeeper/internal/apiclient"
	"github.com/slicekeeper/slicekeeper/internal/feature"
	"github.com/slicekeeper/slicekeeper/internal/plan"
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

// Report is how a [Batch] went.
type Report struct {
	Failures []Failure
	// Passed counts the steps that succeeded, apart from fences.
	Passed int
	// Learnt is what the replies show about feature gates.
	Learnt feature.Knowledge
	// Unfinished is set if some steps were not sent.
	Unfinished bool
}

// note remembers what one reply teaches.
func (w *Writer) note(ctx context.Context, batch Batch, step plan.Step, r reply, report *Report) {
	name, outcome := batch.Renderer.Name(step), apiclient.Classify(r.err)
	attempt := attempt{slice: name, dryRun: batch.DryRun, fence: step.IsFence()}
	if outcome == apiclient.Unknown && !batch.DryRun && !step.IsFence() {
		w.Unanswered.add(name, step)
	}
	inferred := outcome == apiclient.Unknown && ctx.Err() == nil && w.strikes.add(attempt, step.Body, w.env.Client.Passed(batch.DryRun))
	if inferred {
		outcome = apiclient.Refused
	} else if outcome == apiclient.Done {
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
	if report.Passed++; r.stored != nil {
		w.Answers.learn(step.Body, r.stored.Body)
		report.Learnt = report.Learnt.With(feature.FromReply(replacedFeatures(step), step.Body.Features(), r.stored.Body.Features()))
	}
}

func replacedFeatures(step plan.Step) feature.Set {
	if step.Old == nil {
		return 0
	}
	return step.Old.Body.Features()
}
