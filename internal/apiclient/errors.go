package apiclient

import (
	"errors"
	"regexp"
	"strconv"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	utilnet "k8s.io/apimachinery/pkg/util/net"
)

// Outcome is what became of a write.
type Outcome int

const (
	// Done means that it was stored.
	Done Outcome = iota
	// Stale means that it was based on an outdated view.
	Stale
	// Failed means that it was not stored, but may be next time.
	Failed
	// Unknown means that it may have been stored, or may be yet.
	Unknown
	// Refused means that sending it again will not help soon.
	Refused
)

// Classify returns the outcome that an error stands for.
func Classify(err error) Outcome {
	switch {
	case err == nil:
		return Done
	case apierrors.IsConflict(err), apierrors.IsAlreadyExists(err), apierrors.IsNotFound(err):
		return Stale
	case apierrors.IsInvalid(err), apierrors.IsForbidden(err), apierrors.IsBadRequest(err), apierrors.IsRequestEntityTooLargeError(err):
		return Refused
	case apierrors.IsTooManyRequests(err), apierrors.IsUnauthorized(err), utilnet.IsConnectionRefused(err):
		return Failed
	default:
		return Unknown
	}
}

// RetryAfter returns the pause that the server asked for, or zero.
func RetryAfter(err error) time.Duration {
	seconds, _ := apierrors.SuggestsClientDelay(err)
	return time.Duration(seconds) * time.Second
}

var deviceField = regexp.MustCompile(`^spec\.devices\[(\d+)\]`)

// BlamedDevices maps the devices that a rejection points at to what it says
// about them. Devices holds the names in the slice that was sent.
func BlamedDevices(err error, devices []string) map[string]string {
	var status apierrors.APIStatus
	if !errors.As(err, &status) || status.Status().Details == nil {
		return nil
	}
	blamed := map[string]string{}
	for _, cause := range status.Status().Details.Causes {
		match := deviceField.FindStringSubmatch(cause.Field)
		if match == nil {
			continue
		}
		if i, err := strconv.Atoi(match[1]); err == nil && i < len(devices) {
			blamed[devices[i]] = "device" + cause.Field[len(match[0]):] + ": " + cause.Message
		}
	}
	return blamed
}
