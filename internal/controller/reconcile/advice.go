package reconcile

import (
	"context"
	"slices"

	"github.com/slicekeeper/slicekeeper/internal/kube/apiclient"
	"github.com/slicekeeper/slicekeeper/internal/kube/writer"
	"github.com/slicekeeper/slicekeeper/internal/pool/plan"
)

// A dry run or a probe is advice. Where the server will not give any, the pool is
// written without it, as upstream would write it.

// maxDryRunFailures is so many in a row that chance rarely gets there.
const maxDryRunFailures = 7

// inVain notes that a dry run has failed, and reports whether the rest of the pass has to do without.
func (p *pass) inVain(ctx context.Context, err error) bool {
	switch apiclient.Classify(err) {
	case apiclient.Denied:
		p.unadvised = true
	case apiclient.Refused:
		p.unadvised = !apiclient.BlamesContent(err)
	case apiclient.Unknown:
		p.unadvised = ctx.Err() == nil && p.dryRunFailures >= maxDryRunFailures-1
	default:
		return false
	}
	return p.unadvised
}

// heed returns the failures of dry runs that have to be acted on. Of the others,
// one slice is written first, in case the refusal was about its content after all.
func (p *pass) heed(ctx context.Context, report writer.Report) (failures []writer.Failure) {
	if len(report.Successes) > 0 {
		p.dryRunFailures = 0
	}
	var ignored []writer.Failure
	for _, f := range report.Failures {
		if p.inVain(ctx, f.Err) {
			ignored = append(ignored, f)
		} else {
			failures = append(failures, f)
		}
	}
	if len(ignored) > 0 {
		p.unadvised, p.refusals.suspect = true, ignored[0].Step.Index
	}
	if slices.ContainsFunc(report.Failures, func(f writer.Failure) bool { return f.Outcome == apiclient.Unknown }) {
		p.dryRunFailures++
	}
	return failures
}

// probeFailed returns a result if the probe is to be sent again later.
func (p *pass) probeFailed(ctx context.Context, err error) *Result {
	// A probe's content is the library's own, so any refusal of it is final.
	if p.inVain(ctx, err) || apiclient.Classify(err) == apiclient.Refused {
		return nil
	}
	if apiclient.Classify(err) == apiclient.Unknown {
		p.dryRunFailures++
	}
	return p.retry(err)
}

func (p *pass) dryRuns(writes plan.Plan) []plan.Step {
	if p.unadvised {
		return nil
	}
	return p.writer.Answers.DryRuns(writes, p.stored.newest, p.alterations.rehearse)
}
