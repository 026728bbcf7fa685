package listwatch

import (
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

const (
	// promptAnswer is the longest that a request takes unless it has queued for a
	// server that is starting.
	promptAnswer = time.Second
	// startupTime is well above the half second for which a server that has just
	// started denies even a client with every right.
	startupTime = 2 * time.Second
)

// isDenial reports whether an error says that the client is unknown, lacks a
// right, or asks for an API that is not served.
func isDenial(err error) bool {
	return apierrors.IsUnauthorized(err) || apierrors.IsForbidden(err) || apierrors.IsNotFound(err)
}

// IsFirmDenial reports whether a list or a watch was denied, and nothing suggests
// that the server was merely starting.
func IsFirmDenial(err error) bool { return errors.As(err, new(firmDenial)) }

type firmDenial struct{ error }

func (d firmDenial) Unwrap() error { return d.error }

// denials tells firm denials from those of a server that is starting.
type denials struct {
	// began is when the first request was sent. It is zero once that round is over.
	began time.Time
	// since is when the current run of denials began, and firm whether it is believed.
	since time.Time
	firm  bool
}

// judge takes the error with which a round has ended, and marks a denial as firm
// if it was the prompt first answer, or if it has lasted.
func (d *denials) judge(err error, now time.Time) error {
	if !isDenial(err) {
		*d = denials{}
		return err
	}
	if d.since.IsZero() {
		*d = denials{since: now, firm: now.Sub(d.began) < promptAnswer}
	}
	if d.firm || now.Sub(d.since) >= startupTime {
		return firmDenial{err}
	}
	return err
}
