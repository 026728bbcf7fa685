package rulebook

import "fmt"

// Failure is the error of a rule that could not be evaluated for a device.
type Failure struct {
	// Source is the name of a [Source].
	Rule, Source string
	Err          error
}

func (f *Failure) Error() string {
	return fmt.Sprintf("rule %q from %s failed: %v", f.Rule, f.Source, f.Err)
}

func (f *Failure) Unwrap() error { return f.Err }
