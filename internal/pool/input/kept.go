package input

import (
	"slices"

	resourceapi "k8s.io/api/resource/v1"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/slicekeeper/slicekeeper/internal/pool/body"
	"github.com/slicekeeper/slicekeeper/internal/pool/layout"
)

// Kept is the devices that an input has only because claims have them. Unless
// the input is an inventory, they are in a last body of their own, with the
// counter sets that the driver's slices lack.
type Kept struct {
	// Places goes by device name.
	Places map[string]layout.Place
	// Taint keeps other claims away from them.
	Taint resourceapi.DeviceTaint
}

// Any reports whether a device is kept.
func (k Kept) Any() bool { return len(k.Places) > 0 }

// Has reports whether a device of that name is kept.
func (k Kept) Has(device string) bool {
	_, found := k.Places[device]
	return found
}

// WithKept returns the input with other content, some of which may be kept.
func (in *Input) WithKept(bodies []body.Body, kept Kept) *Input {
	next := &Input{Bodies: bodies, Kept: kept}
	if in != nil {
		next.Settings, next.Problems, next.Unread = in.Settings, in.Problems, in.Unread
	}
	return indexed(next)
}

// NeedsLayout reports whether it is up to the library where some counter set goes.
func (in *Input) NeedsLayout() bool {
	switch {
	case len(in.Content()) == 0:
		return false
	case in.Inventory:
		return len(in.Bodies[0].CounterSets()) > 0
	default:
		return in.Kept.Any() && slices.ContainsFunc(in.Bodies[len(in.Bodies)-1].Devices(), body.Device.IsPartition)
	}
}

// Unsubmitted returns the input of a pool whose devices the driver has yet to tell.
func Unsubmitted() *Input {
	return unread(field.Required(field.NewPath("devices"), "the pool has not been submitted yet"), nil)
}
