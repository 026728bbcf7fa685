package resourceslice

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	resourceapi "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/slicekeeper/slicekeeper/internal/controller/status"
	"github.com/slicekeeper/slicekeeper/internal/kube/ownership"
)

var (
	// ErrNotStarted is in the status of a controller that was never started, such
	// as that of a replica which waits to become the leader.
	ErrNotStarted = errors.New("the ResourceSlice controller has not been started")
	// ErrStopped is returned by calls that need a controller which has stopped.
	ErrStopped = errors.New("the ResourceSlice controller has stopped")
	// ErrNodeGone says that no slice is created because the owning Node is absent
	// or being deleted. The controller keeps looking for it.
	ErrNodeGone = ownership.ErrNodeGone
)

// These bound an error's text. Its fields hold everything.
const (
	maxListed       = status.MaxListed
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
	for _, problem := range e.Problems[:min(len(e.Problems), maxListed)] {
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

func invalidPool(pool string, err *field.Error) *InvalidError {
	return &InvalidError{Pool: pool, Problems: []Problem{{Slice: -1, Err: err}}}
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
		text += ": devices " + list(e.Devices)
	}
	return fmt.Sprintf("%s: %v", text, e.Err)
}

// Unwrap returns Err.
func (e *RefusedError) Unwrap() error { return e.Err }

// StillOfferedError says that the scheduler can still allocate devices that are
// tainted, removed or held back, because their slices cannot be written. It comes
// together with the error that says why. The write is tried again every few seconds.
type StillOfferedError struct {
	Pool    string
	Devices []string
}

func (e *StillOfferedError) Error() string {
	return fmt.Sprintf("pool %q: %s could not be taken off offer", e.Pool, list(e.Devices))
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
	return fmt.Sprintf("pool %q waits for %s to leave pool %q", e.Pool, list(e.Devices), e.From)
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
		return text + "; withholding " + list(e.Withheld)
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
	return fmt.Sprintf("pool %q: %v; withholding %s", e.Pool, e.Err, list(e.Withheld))
}

// Unwrap returns Err.
func (e *FilterError) Unwrap() error { return e.Err }

func list(names []string) string {
	if len(names) > maxListed {
		return fmt.Sprintf("%s, and %d more", strings.Join(names[:maxListed], ", "), len(names)-maxListed)
	}
	return strings.Join(names, ", ")
}
