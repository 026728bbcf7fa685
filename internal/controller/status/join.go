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
	var text strings.Builder
	for i, err := range e.errs {
		for line := range strings.Lines(err.Error() + "\n") {
			if text.Len() > 0 && text.Len()+len(line) > maxJoinedBytes {
				return fmt.Sprintf("%sand at least %d more", text.String(), len(e.errs)-i)
			}
			text.WriteString(line)
		}
	}
	return strings.TrimSuffix(text.String(), "\n")
}

func (e *poolErrors) Unwrap() []error { return e.errs }
