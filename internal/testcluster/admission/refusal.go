package admission

import (
	"fmt"
	"strings"

	resourceapi "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// maxListed bounds the message. The error's causes hold all problems.
const maxListed = 5

// refusal is the server's Invalid error, with a message that also names what a
// server leaves the reader to work out: the version, the pool and the devices.
func (r Rules) refusal(slice *resourceapi.ResourceSlice, errs field.ErrorList, losses []string) error {
	var problems []string
	for _, err := range errs[:min(len(errs), maxListed)] {
		problems = append(problems, subject(&slice.Spec, err.Field)+err.Error())
	}
	if more := len(errs) - maxListed; more > 0 {
		problems = append(problems, fmt.Sprintf("and %d more", more))
	}
	refusal := apierrors.NewInvalid(resourceapi.SchemeGroupVersion.WithKind("ResourceSlice").GroupKind(), slice.Name, errs)
	refusal.ErrStatus.Message = fmt.Sprintf("%s refuses a slice of pool %q: %s", r, slice.Spec.Pool.Name, strings.Join(problems, "; "))
	if len(losses) > 0 {
		refusal.ErrStatus.Message += " (" + strings.Join(losses, "; ") + ")"
	}
	return refusal
}

// subject names the device or the counter set that a field is in, if any.
func subject(spec *resourceapi.ResourceSliceSpec, path string) string {
	var i int
	if _, err := fmt.Sscanf(path, "spec.devices[%d]", &i); err == nil {
		return fmt.Sprintf("device %q: ", spec.Devices[i].Name)
	}
	if _, err := fmt.Sscanf(path, "spec.sharedCounters[%d]", &i); err == nil {
		return fmt.Sprintf("counter set %q: ", spec.SharedCounters[i].Name)
	}
	return ""
}
