package resourceslice

import (
	"fmt"
	"strconv"
	"strings"

	resourceapi "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/slicekeeper/slicekeeper/internal/controller"
	"github.com/slicekeeper/slicekeeper/internal/controller/status"
	"github.com/slicekeeper/slicekeeper/internal/kube/ownership"
	"github.com/slicekeeper/slicekeeper/internal/pool/fault"
	"github.com/slicekeeper/slicekeeper/internal/pool/validate"
)

var (
	// ErrNotStarted is in the status of a controller that was never started, such
	// as that of a replica which waits to become the leader.
	ErrNotStarted = controller.ErrNotStarted
	// ErrStopped is returned by calls that need a controller which has stopped.
	ErrStopped = controller.ErrStopped
	// ErrNodeGone says that no slice is created because the owning Node is absent
	// or being deleted. The controller keeps looking for it.
	ErrNodeGone = ownership.ErrNodeGone
)

// These bound an error's text. Its fields hold everything.
const (
	maxProblemBytes = 600
	maxInvalidBytes = 2000
)

// InvalidError lists all that the local checks found wrong with one pool. As for
// a slice that the server finds illegal, apierrors.IsInvalid is true of it.
type InvalidError struct {
	Pool     string
	Problems []Problem
}

// Problem is one fault in a pool.
type Problem struct {
	// Slice is the index in [Pool].Slices, or -1 if the fault is in none.
	Slice int
	// Device is the name of the faulty device, if there is one.
	Device string
	// Err has the path of the field within the slice or the inventory.
	Err *field.Error
}

func (p Problem) String() string {
	var text strings.Builder
	if p.Slice >= 0 {
		fmt.Fprintf(&text, "slice %d: ", p.Slice)
	}
	if p.Device != "" {
		fmt.Fprintf(&text, "device %q: ", p.Device)
	}
	return text.String() + p.Err.Error()
}

// Error has the first problems, in at most 2 KiB. Problems holds them all.
func (e *InvalidError) Error() string {
	text := fmt.Sprintf("pool %s is invalid: ", shorten(strconv.Quote(e.Pool), maxProblemBytes))
	for i, problem := range e.Problems {
		next := shorten(problem.String(), maxProblemBytes)
		switch {
		case i == 0:
			text += next
		case len(text)+len(next) > maxInvalidBytes:
			return fmt.Sprintf("%s; and %d more", text, len(e.Problems)-i)
		default:
			text += "; " + next
		}
	}
	return text
}

// shorten leaves out the middle of a long text, since a problem has the field
// first, the value next and the cure last.
func shorten(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit/2]+"..."+text[len(text)-limit/2:], "")
}

// Unwrap returns the *field.Error of each problem.
func (e *InvalidError) Unwrap() []error {
	errs := make([]error, len(e.Problems))
	for i, problem := range e.Problems {
		errs[i] = problem.Err
	}
	return errs
}

// Status implements apierrors.APIStatus. Its causes are the first problems.
func (e *InvalidError) Status() metav1.Status {
	status := invalidStatus(e.Error())
	for _, problem := range e.Problems[:min(len(e.Problems), fault.MaxListed)] {
		status.Details.Causes = append(status.Details.Causes, metav1.StatusCause{
			Type: metav1.CauseType(problem.Err.Type), Field: problem.Err.Field, Message: problem.Err.ErrorBody(),
		})
	}
	return status
}

// invalidStatus is what the server answers for an illegal slice.
func invalidStatus(message string) metav1.Status {
	status := apierrors.NewInvalid(schema.GroupKind{Group: resourceapi.GroupName, Kind: "ResourceSlice"}, "", nil).Status()
	status.Message = message
	return status
}

// RefusedError says that the server will not take a pool as it is: it is
// invalid there, an admission policy denies it, or the client lacks a right.
type RefusedError struct {
	Pool string
	// Slice is the index of the slice, or -1 if the refusal is not about one.
	Slice int
	// Devices names the devices that the server pointed at, if any.
	Devices []string
	// Err is usually the server's answer, for apierrors.IsForbidden and the like.
	Err error
}

func (e *RefusedError) Error() string {
	text := fmt.Sprintf("pool %q was refused", e.Pool)
	if e.Slice >= 0 {
		text += fmt.Sprintf(": slice %d", e.Slice)
	}
	if len(e.Devices) > 0 {
		text += ": devices " + fault.List(e.Devices)
	}
	return fmt.Sprintf("%s: %v", text, e.Err)
}

// Unwrap returns Err.
func (e *RefusedError) Unwrap() error { return e.Err }

// StillOfferedError says that the scheduler can still allocate devices that are
// tainted, removed or withheld, because their slices cannot be written. It comes
// together with the error that says why. The write is tried again every few seconds.
type StillOfferedError struct {
	Pool    string
	Devices []string
}

func (e *StillOfferedError) Error() string {
	return fmt.Sprintf("pool %q: %s could not be taken off offer", e.Pool, fault.List(e.Devices))
}

// ConflictError says that a wanted pool has a slice of another owner.
type ConflictError struct {
	Pool string
	// SliceName and Owner identify one such slice and its controller.
	SliceName string
	Owner     Owner
}

func (e *ConflictError) Error() string {
	return fmt.Sprintf("pool %q is taken: its ResourceSlice %s belongs to %s %q", e.Pool, e.SliceName, e.Owner.Kind, e.Owner.Name)
}

// MoveError says that devices cannot arrive in a pool, because the pool that
// they are moving from has not given them up.
type MoveError struct {
	Pool, From string
	Devices    []string
}

func (e *MoveError) Error() string {
	return fmt.Sprintf("pool %q waits for %s to leave pool %q", e.Pool, fault.List(e.Devices), e.From)
}

// RivalError says that repairs of a pool keep being undone, and have slowed down.
type RivalError struct {
	Pool string
	// Manager is the field manager that last wrote the pool, if it is known.
	Manager string
}

func (e *RivalError) Error() string {
	if e.Manager == "" {
		return fmt.Sprintf("pool %q keeps being changed or deleted: is another instance running, or is the owner gone?", e.Pool)
	}
	return fmt.Sprintf("pool %q keeps being changed by another writer, last by %q", e.Pool, e.Manager)
}

// FeatureGateError says that a pool needs fields that the server drops, and is
// published without them.
type FeatureGateError struct {
	Pool string
	// Gate is the feature gate that has to be turned on.
	Gate string
	// Withheld names the devices that would be unsafe without the fields.
	Withheld []string
}

func (e *FeatureGateError) Error() string {
	text := fmt.Sprintf("pool %q needs the feature gate %s, which is off", e.Pool, e.Gate)
	if len(e.Withheld) > 0 {
		return text + "; withholding " + fault.List(e.Withheld)
	}
	return text + "; publishing without the fields that need it"
}

// FilterError says that devices are withheld because the [Filter] could not
// decide about them.
type FilterError struct {
	Pool     string
	Withheld []string
	// Err is the failure for the first of them.
	Err error
}

func (e *FilterError) Error() string {
	return fmt.Sprintf("pool %q: %v; withholding %s", e.Pool, e.Err, fault.List(e.Withheld))
}

// Unwrap returns Err.
func (e *FilterError) Unwrap() error { return e.Err }

// describe turns a fault into its exported error, and says what makes it the
// same problem as an earlier one. Final tells whether the pool has stopped trying.
func describe(pool string, f fault.Fault, final bool) status.Problem {
	switch f := f.(type) {
	case fault.Invalid:
		return status.ProblemOf(invalidError(pool, f.Problems))
	case fault.Refused:
		if len(f.Devices) > 0 && apierrors.ReasonForError(f.Err) == "" {
			// For a device that SkipInvalid leaves out, only its part of the answer is kept.
			f.Err = &apierrors.StatusError{ErrStatus: invalidStatus(f.Err.Error())}
		}
		err := &RefusedError{Pool: pool, Slice: f.Slice, Devices: f.Devices, Err: f.Err}
		return status.Problem{Kind: fmt.Sprint("refused", f.Slice, f.Devices, apierrors.ReasonForError(f.Err)), Err: err}
	case fault.Failed:
		return status.RequestProblem(fmt.Errorf("pool %q: %w", pool, f.Err))
	case fault.Imposed:
		return status.Problem{Err: f.Err}
	case fault.Conflict:
		return status.ProblemOf(&ConflictError{Pool: pool, SliceName: f.SliceName, Owner: f.Owner})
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
		return status.ProblemOf(err)
	case fault.Rival:
		return status.Problem{Kind: "rival" + f.Manager, Err: &RivalError{Pool: pool, Manager: f.Manager}}
	case fault.FeatureGate:
		return status.ProblemOf(&FeatureGateError{Pool: pool, Gate: f.Gate, Withheld: f.Withheld})
	case fault.Dropped:
		return status.Problem{Kind: "dropped", Err: &DroppedFieldsError{PoolName: pool, SliceIndex: f.Slice, DesiredSlice: f.Desired, ActualSlice: f.Actual}}
	case fault.Filter:
		return status.ProblemOf(&FilterError{Pool: pool, Withheld: f.Withheld, Err: f.Err})
	}
	panic(fmt.Sprintf("no error for a %T", f))
}

func invalidError(pool string, problems []validate.Problem) *InvalidError {
	err := &InvalidError{Pool: pool}
	for _, p := range problems {
		err.Problems = append(err.Problems, Problem{Slice: p.Slice, Device: ptr.Deref(p.Device, ""), Err: p.Err})
	}
	return err
}
