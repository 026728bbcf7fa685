package status

import (
	"fmt"
	"slices"
	"strings"
)

// maxJoinedBytes keeps a set of bad pools from flooding a log or a probe's reply.
const maxJoinedBytes = 16_000

// JoinPools is [errors.Join] for the errors of any number of pools. Its text has
// only the first ones, but it unwraps to them all.
func JoinPools(errs ...error) error {
	errs = slices.DeleteFunc(slices.Clone(errs), func(err error) bool { return err == nil })
	if len(errs) == 0 {
		return nil
	}
	return &poolErrors{errs}
}

type poolErrors struct{ errs []error }

func (e *poolErrors) Error() string {
	var lines []string
	size := 0
	for i, err := range e.errs {
		line := err.Error()
		if size += len(line) + 1; i > 0 && size > maxJoinedBytes {
			lines = append(lines, fmt.Sprintf("and %d more errors", len(e.errs)-i))
			break
		}
		lines = append(lines, line)
	}
	return strings.Join(lines, "\n")
}

func (e *poolErrors) Unwrap() []error { return e.errs }
