package resourceslice

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/slicekeeper/slicekeeper/internal/pool/body"
	"github.com/slicekeeper/slicekeeper/internal/pool/input"
)

// Inventory is a pool that the library cuts into slices, in whichever layout
// the server demands. Devices stay in the slice where they are published, so
// changing, removing or restoring one costs one write.
type Inventory struct {
	// Devices is in order of allocation priority.
	Devices        []resourceapi.Device
	SharedCounters []resourceapi.CounterSet

	// Exactly one of these says which nodes can use the devices, or none if the
	// pool is local to a Node owner.
	NodeSelector           *corev1.NodeSelector
	AllNodes               bool
	PerDeviceNodeSelection bool

	// Generation can be raised to make a change atomic. The default lets the
	// controller write changes in place where that is safe.
	Generation int64

	// Template holds fields that newer releases of [Slice] have, to be set in
	// every slice. It must leave those unset that Inventory has itself.
	Template Slice

	// Reserve is the number of devices to keep room for, in empty slices. A pool
	// is unusable while its number of slices changes, and within this room that
	// number stays. A new device that has no room between its neighbours then goes
	// to any slice, which bends the order of priority. The default is no reserve.
	Reserve int

	// Unordered says that the order of Devices means nothing, so that the same
	// devices in another order cost no write.
	Unordered bool

	// SkipInvalid publishes the valid devices when some are invalid, whether the
	// local checks or the server find it. The others are listed in the status
	// and reported to the ErrorHandler, and the pool counts as degraded; see
	// [Omission] for what becomes of an invalid partition. By default one invalid
	// device makes the whole inventory invalid.
	SkipInvalid bool
}

// UpdateInventory adds or replaces one pool. It returns an [InvalidError] if the
// inventory is bad.
func (c *Controller) UpdateInventory(name string, inventory Inventory) error {
	return c.core().Submit(draftInventory(name, inventory))
}

// PublishInventories is [Controller.PublishResources], but treats each pool as
// an [Inventory]: the devices and counter sets of all its slices are taken in
// order, and cut anew. So a slice may be of any size, and hold both. The slices
// of a pool have to agree on their other fields.
func (c *Controller) PublishInventories(_ context.Context, resources DriverResources) error {
	return c.core().SubmitAll(resources.Pools, draftMerged, true)
}

func draftMerged(name string, pool Pool) input.Draft {
	merged, err := body.Merge(pool)
	d := draftPool(name, merged)
	if d.Inventory = len(d.Specs) > 0; err != nil {
		d.Malformed = err
	}
	return d
}

// ValidateInventory is [Validate] for an inventory. It also returns the faults
// of devices that SkipInvalid would leave out.
func ValidateInventory(options Options, name string, inventory Inventory) error {
	if err := options.validate(false); err != nil {
		return err
	}
	inventory.SkipInvalid = false
	return errors.Join(checkScope(options.scope(), name), refusal(name, draftInventory(name, inventory).Seal(options.rules(), nil)))
}

func draftInventory(name string, inventory Inventory) input.Draft {
	all := inventory.Template
	overlaps := len(all.Devices) > 0 || len(all.SharedCounters) > 0 || all.PerDeviceNodeSelection != nil

	all.Devices, all.SharedCounters = inventory.Devices, inventory.SharedCounters
	if inventory.PerDeviceNodeSelection {
		all.PerDeviceNodeSelection = ptr.To(true)
	}

	d := draftPool(name, Pool{NodeSelector: inventory.NodeSelector, AllNodes: inventory.AllNodes, Generation: inventory.Generation, Slices: []Slice{all}})
	d.Inventory, d.Unordered, d.SkipInvalid = true, inventory.Unordered, inventory.SkipInvalid
	if d.Reserve = inventory.Reserve; d.Reserve < 0 || d.Reserve > input.MaxDevices {
		d.Malformed = field.Invalid(field.NewPath("reserve"), d.Reserve, fmt.Sprintf("must be between 0 and %d", input.MaxDevices))
	}
	if overlaps {
		d.Malformed = field.Forbidden(field.NewPath("template"), "Devices, SharedCounters and PerDeviceNodeSelection belong in the Inventory itself")
	}
	return d
}
