package claims

import (
	"errors"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	upstream "k8s.io/dynamic-resource-allocation/resourceslice"
	"k8s.io/utils/ptr"

	"github.com/slicekeeper/slicekeeper/internal/pool/body"
	"github.com/slicekeeper/slicekeeper/internal/pool/kept"
	"github.com/slicekeeper/slicekeeper/internal/pool/layout"
)

// snapshot is a [kept.Copy] in version 1 of the file. An earlier release has to
// find all of it after a rollback.
type snapshot struct {
	Device      resourceapi.Device       `json:"device"`
	CounterSets []resourceapi.CounterSet `json:"counterSets,omitempty"`
	Inline      bool                     `json:"inline,omitempty"`
	Frame       frame                    `json:"frame"`
	At          position                 `json:"at"`
	After       string                   `json:"after,omitempty"`
	Before      string                   `json:"before,omitempty"`
}

// frame is the pool and the device's slice, without content.
type frame struct {
	Pool upstream.Pool `json:"pool"`
	// Inventory repeats the fields if the pool was submitted as one.
	Inventory *inventory `json:"inventory,omitempty"`
}

type inventory struct {
	NodeSelector                     *corev1.NodeSelector
	AllNodes, PerDeviceNodeSelection bool
	Template                         upstream.Slice
}

type position struct {
	Slice int `json:"slice"`
	Index int `json:"index"`
}

func snapshotOf(c *kept.Copy) snapshot {
	header := c.Header
	header.SharedCounters = nil
	pool := body.ToPool(header)
	s := snapshot{
		Device: c.Device.Decode(), CounterSets: c.Header.SharedCounters, Inline: c.Inline, Frame: frame{Pool: pool},
		At: position{c.Place.Slice, c.Place.Index}, After: c.Place.After, Before: c.Place.Before,
	}
	if c.Inventory {
		s.Frame.Inventory = &inventory{
			NodeSelector: pool.NodeSelector, AllNodes: pool.AllNodes,
			PerDeviceNodeSelection: ptr.Deref(header.PerDeviceNodeSelection, false), Template: pool.Slices[0],
		}
		s.Frame.Inventory.Template.PerDeviceNodeSelection = nil
	}
	return s
}

func (s snapshot) copy() *kept.Copy {
	specs, _ := body.FromPool(s.Frame.Pool)
	header := specs[0]
	header.Devices, header.SharedCounters = nil, s.CounterSets
	return &kept.Copy{
		Device: body.EncodeDevice(&s.Device), Header: *header.DeepCopy(), Inventory: s.Frame.Inventory != nil, Inline: s.Inline,
		Place: layout.Place{Slice: s.At.Slice, Index: s.At.Index, After: s.After, Before: s.Before},
	}
}

// validate leaves the device to the controller, which checks it against each input.
func (s snapshot) validate() error {
	if len(s.Frame.Pool.Slices) != 1 || s.At.Slice < 0 || s.At.Index < 0 {
		return errors.New("its place in the pool is malformed")
	}
	return nil
}
