package resourceslice

import (
	"errors"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/ptr"

	"github.com/slicekeeper/slicekeeper/internal/controller/status"
	"github.com/slicekeeper/slicekeeper/internal/kube/apiclient"
	"github.com/slicekeeper/slicekeeper/internal/pool/fault"
	"github.com/slicekeeper/slicekeeper/internal/pool/validate"
)

// poolProblem turns a fault into its exported error, and says what makes it the
// same problem as an earlier one. Final tells whether the pool has stopped trying.
func poolProblem(pool string, f fault.Fault, final bool) status.Problem {
	switch f := f.(type) {
	case fault.Invalid:
		return problemOf(invalidError(pool, f.Problems))
	case fault.Refused:
		if len(f.Devices) > 0 && apierrors.ReasonForError(f.Err) == "" {
			// For a device that SkipInvalid leaves out, only its part of the answer is kept.
			f.Err = &apierrors.StatusError{ErrStatus: invalidStatus(f.Err.Error())}
		}
		err := &RefusedError{Pool: pool, Slice: f.Slice, Devices: f.Devices, Err: f.Err}
		return status.Problem{Kind: fmt.Sprint("refused", f.Slice, f.Devices, apierrors.ReasonForError(f.Err)), Err: err}
	case fault.Failed:
		return requestProblem(fmt.Errorf("pool %q: %w", pool, f.Err))
	case fault.Imposed:
		return status.Problem{Err: f.Err}
	case fault.Conflict:
		return problemOf(&ConflictError{Pool: pool, SliceName: f.SliceName, Owner: f.Owner})
	case fault.Move:
		err := &MoveError{Pool: pool, From: f.From, Devices: f.Devices}
		if !final { // Waiting is routine until the other pool gives up.
			return status.Problem{Err: err}
		}
		return status.Problem{Kind: "move", Err: err}
	case fault.StillOffered:
		err := &StillOfferedError{Pool: pool, Devices: f.Devices}
		if !final { // The ErrorHandler hears of an outage once.
			return status.Problem{Err: err}
		}
		return problemOf(err)
	case fault.Rival:
		return status.Problem{Kind: "rival" + f.Manager, Err: &RivalError{Pool: pool, Manager: f.Manager}}
	case fault.FeatureGate:
		return problemOf(&FeatureGateError{Pool: pool, Gate: f.Gate, Withheld: f.Withheld})
	case fault.Dropped:
		return status.Problem{Kind: "dropped", Err: &DroppedFieldsError{PoolName: pool, SliceIndex: f.Slice, DesiredSlice: f.Desired, ActualSlice: f.Actual}}
	case fault.Filter:
		return problemOf(&FilterError{Pool: pool, Withheld: f.Withheld, Err: f.Err})
	}
	panic(fmt.Sprintf("no error for a %T", f))
}

// problemOf is for an error whose text stays the same while its cause does. It may be nil.
func problemOf(err error) status.Problem {
	if err == nil {
		return status.Problem{}
	}
	return status.Problem{Kind: err.Error(), Err: err}
}

// requestProblem is for the error of a request, which may be nil.
func requestProblem(err error) status.Problem {
	switch {
	case err == nil:
		return status.Problem{}
	case errors.Is(err, ErrNodeGone):
		return status.Problem{Kind: "node", Err: err}
	case apiclient.IsOutage(err) || apierrors.ReasonForError(err) == "":
		return status.Problem{Kind: "outage", Err: err}
	default:
		return status.Problem{Kind: string(apierrors.ReasonForError(err)), Err: err}
	}
}

// filterProblem is for an error that may join mistakes in rules with failed requests.
func filterProblem(err error) status.Problem {
	var joined interface{ Unwrap() []error }
	switch {
	case err == nil || !apiclient.IsOutage(err):
		return problemOf(err)
	case !errors.As(err, &joined):
		return requestProblem(err)
	}
	problem := status.Problem{Err: err}
	for _, part := range joined.Unwrap() {
		if kind := filterProblem(part).Kind; !strings.Contains(problem.Kind, kind) {
			problem.Kind += kind
		}
	}
	return problem
}

func invalidError(pool string, problems []validate.Problem) *InvalidError {
	err := &InvalidError{Pool: pool}
	for _, p := range problems {
		err.Problems = append(err.Problems, Problem{Slice: p.Slice, Device: ptr.Deref(p.Device, ""), Err: p.Err})
	}
	return err
}
