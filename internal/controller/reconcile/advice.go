package reconcile

import (
	"context"

	"github.com/slicekeeper/slicekeeper/internal/kube/apiclient"
	"github.com/slicekeeper/slicekeeper/internal/kube/writer"
)

// maxDryRunFailures is so many in a row that chance rarely gets there.
const maxDryRunFailures = 7

// advice tells whether the server answers dry runs and probes. Where it will not,
// the pool is written without them, as upstream would write it.
type advice struct {
	// unavailable is set if the rest of the pass has to do without.
	unavailable bool
	// failures counts the times in a row that dry runs and probes got no answer.
	failures int
}

// answered notes that a dry run or a probe has succeeded.
func (a *advice) answered() { a.failures = 0 }

// inVain notes that a dry run has failed, and reports whether that makes advice unavailable.
func (a *advice) inVain(ctx context.Context, err error) bool {
	switch apiclient.Classify(err) {
	case apiclient.Denied:
		a.unavailable = true
	case apiclient.Refused:
		a.unavailable = !apiclient.BlamesContent(err)
	case apiclient.Unknown:
		a.unavailable = ctx.Err() == nil && a.failures >= maxDryRunFailures-1
	default:
		return false
	}
	return a.unavailable
}

// heed divides the failures of dry runs into those to act on and those to ignore.
func (a *advice) heed(ctx context.Context, report writer.Report) (heeded, ignored []writer.Failure) {
	if len(report.Successes) > 0 {
		a.answered()
	}
	unanswered := false
	for _, f := range report.Failures {
		unanswered = unanswered || f.Outcome == apiclient.Unknown
		if a.inVain(ctx, f.Err) {
			ignored = append(ignored, f)
		} else {
			heeded = append(heeded, f)
		}
	}
	if len(ignored) > 0 {
		a.unavailable = true
	}
	if unanswered {
		a.failures++
	}
	return heeded, ignored
}

// worthRetrying notes how a probe went, and reports whether to send it again later.
func (a *advice) worthRetrying(ctx context.Context, err error) bool {
	if err == nil {
		a.answered()
		return false
	}
	// A probe's content is the library's own, so any refusal of it is final.
	if a.inVain(ctx, err) || apiclient.Classify(err) == apiclient.Refused {
		return false
	}
	if apiclient.Classify(err) == apiclient.Unknown {
		a.failures++
	}
	return true
}
