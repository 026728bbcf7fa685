package status

import (
	"errors"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/slicekeeper/slicekeeper/internal/kube/apiclient"
	"github.com/slicekeeper/slicekeeper/internal/kube/ownership"
)

// Problem is an error with an identity. Its text would not do: that of a network
// error has a new port number each time.
type Problem struct {
	// Kind is the same for as long as the problem is. If it is empty, the
	// problem is not for the ErrorHandler.
	Kind string
	Err  error
}

// ProblemOf is for an error whose text stays the same while its cause does. It may be nil.
func ProblemOf(err error) Problem {
	if err == nil {
		return Problem{}
	}
	return Problem{Kind: err.Error(), Err: err}
}

// RequestProblem is for the error of a request, which may be nil.
func RequestProblem(err error) Problem {
	switch {
	case err == nil:
		return Problem{}
	case errors.Is(err, ownership.ErrNodeGone):
		return Problem{Kind: "node", Err: err}
	case apiclient.IsOutage(err) || apierrors.ReasonForError(err) == "":
		return Problem{Kind: "outage", Err: err}
	default:
		return Problem{Kind: string(apierrors.ReasonForError(err)), Err: err}
	}
}

// FilterProblem is for an error that may join mistakes in rules with failed requests.
func FilterProblem(err error) Problem {
	var joined interface{ Unwrap() []error }
	switch {
	case err == nil || !apiclient.IsOutage(err):
		return ProblemOf(err)
	case !errors.As(err, &joined):
		return RequestProblem(err)
	}
	problem := Problem{Err: err}
	for _, part := range joined.Unwrap() {
		if kind := FilterProblem(part).Kind; !strings.Contains(problem.Kind, kind) {
			problem.Kind += kind
		}
	}
	return problem
}

// Join joins the errors of problems.
func Join(problems []Problem) error {
	if len(problems) == 1 {
		return problems[0].Err
	}
	errs := make([]error, len(problems))
	for i, problem := range problems {
		errs[i] = problem.Err
	}
	return errors.Join(errs...)
}
