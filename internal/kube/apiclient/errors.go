package apiclient

import (
	"context"
	"errors"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	resourceapi "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/utils/ptr"

	"github.com/slicekeeper/slicekeeper/internal/pool/body"
	"github.com/slicekeeper/slicekeeper/internal/pool/feature"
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
	// Denied means that the client lacks a right, whatever it sends.
	Denied
	// Refused means that sending the same content again will not help soon.
	Refused
)

var (
	// Admission webhooks and policies may answer 403, as the authorizer does.
	admissionDenial = regexp.MustCompile(`denied (the )?request`)
	// The server passes on the size limits of etcd and of its gRPC client as a 500.
	tooLarge = regexp.MustCompile(`etcdserver: request is too large|message larger than max`)
)

// Classify returns the outcome that an error stands for.
func Classify(err error) Outcome {
	switch {
	case err == nil:
		return Done
	case apierrors.IsConflict(err), apierrors.IsAlreadyExists(err), apierrors.IsNotFound(err):
		return Stale
	case apierrors.IsForbidden(err) && !admissionDenial.MatchString(err.Error()):
		return Denied
	case apierrors.IsInvalid(err), apierrors.IsForbidden(err), apierrors.IsBadRequest(err), apierrors.IsRequestEntityTooLargeError(err), tooLarge.MatchString(err.Error()):
		return Refused
	case apierrors.IsTooManyRequests(err), apierrors.IsUnauthorized(err), utilnet.IsConnectionRefused(err):
		return Failed
	default:
		return Unknown
	}
}

// IsOutage reports whether an error says that the server is unreachable, slow,
// overloaded or broken. One outage shows in many ways, and in ever new words.
func IsOutage(err error) bool {
	var status apierrors.APIStatus
	if errors.As(err, &status) {
		return status.Status().Code >= 500 || apierrors.IsTooManyRequests(err)
	}
	_, network := errors.AsType[net.Error](err)
	return network || errors.Is(err, context.DeadlineExceeded)
}

// RetryAfter returns the pause that the server asked for, or zero.
func RetryAfter(err error) time.Duration {
	seconds, _ := apierrors.SuggestsClientDelay(err)
	return time.Duration(seconds) * time.Second
}

func causes(err error) []metav1.StatusCause {
	var status apierrors.APIStatus
	if !errors.As(err, &status) || status.Status().Details == nil {
		return nil
	}
	return status.Status().Details.Causes
}

var (
	deviceField = regexp.MustCompile(`^spec\.devices\[(\d+)\]`)
	taintEffect = regexp.MustCompile(`\.taints\[\d+\]\.effect$`)
)

// locate returns the position of the device that a cause is about, and the rest of its path.
func locate(cause metav1.StatusCause, sent body.Body) (position int, path string, ok bool) {
	match := deviceField.FindStringSubmatch(cause.Field)
	if match == nil {
		return 0, "", false
	}
	position, err := strconv.Atoi(match[1])
	return position, cause.Field[len(match[0]):], err == nil && position < len(sent.Devices())
}

// BlamedDevices returns what a refusal says about single devices, by their
// position in the slice that was sent.
func BlamedDevices(err error, sent body.Body) map[int]string {
	blamed := map[int]string{}
	for _, cause := range causes(err) {
		if position, path, ok := locate(cause, sent); ok {
			blamed[position] = "device" + path + ": " + cause.Message
		}
	}
	return blamed
}

// BlamedGates returns the feature gates that a refusal shows to be off. The
// server drops their fields first, and then misses the value that they gave.
func BlamedGates(err error, sent body.Body) (off feature.Set) {
	for _, cause := range causes(err) {
		if cause.Field == "spec" && cause.Type == metav1.CauseTypeFieldValueRequired && ptr.Deref(sent.Header().PerDeviceNodeSelection, false) {
			off |= feature.PartitionableDevices
		}
		position, path, ok := locate(cause, sent)
		if ok && cause.Type == metav1.CauseTypeFieldValueNotSupported && taintEffect.MatchString(path) {
			off |= sent.Features() & feature.EffectNone
		}
		name, isAttribute := strings.CutPrefix(path, ".attributes[")
		if name, whole := strings.CutSuffix(name, "]"); ok && isAttribute && whole &&
			feature.IsList(sent.Devices()[position].Decode().Attributes[resourceapi.QualifiedName(name)]) {
			off |= feature.ListAttributes
		}
	}
	return off
}

// BlamesContent reports whether a refusal is sure to be about what was sent. One
// by admission may as well be about the kind of request, such as a dry run.
func BlamesContent(err error) bool {
	namesField := func(cause metav1.StatusCause) bool { return cause.Field != "" }
	return slices.ContainsFunc(causes(err), namesField) || apierrors.IsRequestEntityTooLargeError(err) || tooLarge.MatchString(err.Error())
}

// WantedLayout returns where the server wants counter sets, if a refusal shows that they are in the wrong place.
func WantedLayout(err error, sent body.Body) feature.Layout {
	hasCounterSets := len(sent.CounterSets()) > 0
	for _, cause := range causes(err) {
		switch {
		case cause.Field == "spec.sharedCounters" && len(sent.Devices()) == 0: // It has too many for such a server.
			return feature.Inline
		case cause.Type != metav1.CauseTypeFieldValueInvalid:
		case cause.Field == "spec" && hasCounterSets && len(sent.Devices()) > 0:
			return feature.Apart
		case strings.HasSuffix(cause.Field, "].counterSet") && !hasCounterSets:
			return feature.Inline
		}
	}
	return feature.UnknownLayout
}

// WebhookIsDown reports whether a request failed because the server could not call
// an admission webhook. Unlike after any other 500, the write cannot have been stored.
func WebhookIsDown(err error) bool {
	return apierrors.IsInternalError(err) && strings.Contains(err.Error(), "failed calling webhook")
}
