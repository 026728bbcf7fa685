package resourceslice

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/slicekeeper/slicekeeper/internal/apiclient"
	"github.com/slicekeeper/slicekeeper/internal/plan"
	"github.com/slicekeeper/slicekeeper/internal/workqueue"
)

const (
	// quietForbidden is how often a 403 for an existing slice is taken for a stale
	// view. The node authorizer answers so for one that is very new or gone.
	quietForbidden = 3
	// quietConflicts is how many conflicts in a row are routine.
	quietConflicts = 8
	// maxRefusalDoublings bounds the pause after a refusal at 8 times SyncDelay.
	maxRefusalDoublings = 3
)

// stepError is a failed write.
type stepError struct {
	step plan.Step
	err  error
}

// stepErrors holds the failed writes of one stage.
type stepErrors []stepError

func (e stepErrors) Error() string {
	return fmt.Sprintf("%s slice %d: %v", e[0].step.Verb, e[0].step.Index, e[0].err)
}

func (e stepErrors) Unwrap() error { return e[0].err }

// transient marks an error that is retried whatever it says.
type transient struct{ error }

func (t transient) Unwrap() error { return t.error }

// failed decides what follows from an error.
func (j *job) failed(err error) result {
	if failures, ok := errors.AsType[stepErrors](err); ok {
		return j.writesFailed(failures)
	}
	if refused, ok := errors.AsType[*RefusedError](err); ok {
		return j.refused(refused)
	}
	if _, ok := errors.AsType[transient](err); !ok && apiclient.Classify(err) == apiclient.Refused {
		return j.refused(&RefusedError{Pool: j.pool.name, Slice: -1, Err: err})
	}
	return j.retry(err)
}

func (j *job) retry(err error) result {
	j.backOffFor(err)
	return result{state: StatePending, err: fmt.Errorf("pool %q: %w", j.pool.name, err), retry: true}
}

func (j *job) backOffFor(err error) {
	if until := time.Now().Add(apiclient.RetryAfter(err)); until.After(j.notBefore) {
		j.notBefore = until
	}
}

func (j *job) writesFailed(failures stepErrors) result {
	var refused, faults stepErrors
	for _, f := range failures {
		j.backOffFor(f.err)
		switch outcome := apiclient.Classify(f.err); {
		case outcome == apiclient.Stale, apierrors.IsForbidden(f.err) && f.step.Old != nil && j.setbacks < quietForbidden:
			j.stale = true
		case outcome == apiclient.Refused:
			refused = append(refused, f)
		default:
			faults = append(faults, f)
		}
	}

	switch {
	case len(refused) > 0:
		return j.writesRefused(refused)
	case len(faults) > 0:
		return j.retry(faults)
	}
	if j.setbacks++; j.setbacks > quietConflicts {
		return j.retry(failures)
	}
	return result{state: StatePending, retry: true}
}

func (j *job) writesRefused(failures stepErrors) result {
	var errs []error
	blamed := map[string]string{}
	for _, f := range failures {
		delete(j.accepted, f.step.Body.Key())
		devices := apiclient.BlamedDevices(f.err, f.step.Body.Devices())
		maps.Copy(blamed, devices)
		errs = append(errs, &RefusedError{Pool: j.pool.name, Slice: f.step.Index, Devices: slices.Sorted(maps.Keys(devices)), Err: f.err})
	}
	if len(blamed) > 0 && j.input != nil && j.input.skipInvalid && j.attempt.fallback == publishAll && j.input.invalid == nil {
		known := len(j.attempt.rejected)
		maps.Copy(blamed, j.attempt.rejected)
		if j.attempt.rejected = blamed; len(blamed) > known {
			return result{state: StatePending, again: true}
		}
	}
	if j.attempt.fallback == holdWithoutTaints && j.vacate(failures) {
		return result{state: StatePending, again: true}
	}
	return j.refused(errors.Join(errs[:min(len(errs), maxListed)]...))
}

// vacate gives up the content of refused slices, and reports whether that is
// news. It is the last resort for a pool that would otherwise stay incomplete,
// or go on offering a device that has to leave.
func (j *job) vacate(failures stepErrors) bool {
	j.observe()
	known := j.attempt.vacated
	j.attempt.vacated = known.Clone()
	for _, f := range failures {
		if !plan.Complete(j.newest) || f.step.RemovesDevices() && f.step.Revision == j.newest[0].Revision {
			j.attempt.vacated.Insert(f.step.Index)
		}
	}
	return len(j.attempt.vacated) > len(known)
}

// refused falls back one step. The next job makes the pool usable again if
// need be, and reports the refusal.
func (j *job) refused(err error) result {
	if j.attempt.refusal == nil {
		pause := max(*j.c.options.SyncDelay, time.Second) << min(j.refusals, maxRefusalDoublings)
		j.attempt.refusal, j.attempt.expires = err, time.Now().Add(workqueue.Jitter(pause))
		j.refusals++
		j.c.prober.Forget() // The layout may be for a server that is gone.
	}
	j.attempt.fallback = min(j.attempt.fallback+1, leaveAlone)
	return result{state: StatePending, again: true}
}
