// Package claims keeps the devices of prepared claims published when a driver's
// scan misses them.
package claims

import (
	"iter"
	"slices"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/utils/ptr"

	"github.com/slicekeeper/slicekeeper/internal/pool/body"
	"github.com/slicekeeper/slicekeeper/resourceslice"
)

// Submission is one pool, in either form that a driver can give it.
type Submission struct {
	// Pool has the content. That of an inventory is one slice of any size.
	Pool resourceslice.Pool `json:"pool"`
	// Inventory, if set, has the other fields of an inventory.
	Inventory *resourceslice.Inventory `json:"inventory,omitempty"`
}

// FromPool returns a deep copy.
func FromPool(pool resourceslice.Pool) Submission { return Submission{Pool: *pool.DeepCopy()} }

// FromInventory returns a deep copy.
func FromInventory(inventory resourceslice.Inventory) Submission {
	content := resourceslice.Slice{Devices: inventory.Devices, SharedCounters: inventory.SharedCounters}
	if inventory.PerDeviceNodeSelection {
		content.PerDeviceNodeSelection = new(true)
	}
	s := FromPool(resourceslice.Pool{NodeSelector: inventory.NodeSelector, AllNodes: inventory.AllNodes, Slices: []resourceslice.Slice{content}})
	inventory.Devices, inventory.SharedCounters = nil, nil
	inventory.NodeSelector, inventory.Template = s.Pool.NodeSelector, *inventory.Template.DeepCopy()
	s.Inventory = &inventory
	return s
}

// FromMerged returns a deep copy of a pool as one inventory. A pool that cannot
// be one is left as it is, for the controller to judge.
func FromMerged(pool resourceslice.Pool) Submission {
	merged, err := body.Merge(pool)
	if err != nil || len(merged.Slices) == 0 {
		return FromPool(pool)
	}
	s := FromPool(merged)
	template := s.Pool.Slices[0]
	template.Devices, template.SharedCounters, template.PerDeviceNodeSelection = nil, nil, nil
	s.Inventory = &resourceslice.Inventory{
		NodeSelector: s.Pool.NodeSelector, AllNodes: s.Pool.AllNodes, Generation: s.Pool.Generation, Template: template,
		PerDeviceNodeSelection: ptr.Deref(s.Pool.Slices[0].PerDeviceNodeSelection, false),
	}
	return s
}

func (s Submission) submit(controller *resourceslice.Controller, name string) error {
	if s.Inventory == nil {
		return controller.UpdatePool(name, s.Pool)
	}
	inventory := *s.Inventory
	inventory.Devices, inventory.SharedCounters = s.Pool.Slices[0].Devices, s.Pool.Slices[0].SharedCounters
	return controller.UpdateInventory(name, inventory)
}

// position is where a device is in a pool.
type position struct {
	Slice int `json:"slice"`
	Index int `json:"index"`
}

func (s Submission) devices() iter.Seq2[position, *resourceapi.Device] {
	return func(yield func(position, *resourceapi.Device) bool) {
		for i, slice := range s.Pool.Slices {
			for j := range slice.Devices {
				if !yield(position{i, j}, &slice.Devices[j]) {
					return
				}
			}
		}
	}
}

func (s Submission) positions() map[string]position {
	positions := map[string]position{}
	for at, device := range s.devices() {
		positions[device.Name] = at
	}
	return positions
}

func (s Submission) counterSet(name string) (at position, found bool) {
	for i, slice := range s.Pool.Slices {
		if j := slices.IndexFunc(slice.SharedCounters, func(set resourceapi.CounterSet) bool { return set.Name == name }); j >= 0 {
			return position{i, j}, true
		}
	}
	return position{}, false
}

// emptied returns the submission with one of its slices, and nothing in that.
func (s Submission) emptied(slice int) Submission {
	empty := s.Pool.Slices[slice]
	empty.Devices, empty.SharedCounters = nil, nil
	s.Pool.Slices = []resourceslice.Slice{empty}
	return s
}
