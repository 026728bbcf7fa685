package claims

import (
	"errors"
	"fmt"

	resourceapi "k8s.io/api/resource/v1"

	"github.com/slicekeeper/slicekeeper/resourceslice"
)

// snapshot is a device as it was last submitted, with all that it takes to put it back.
type snapshot struct {
	Device      resourceapi.Device `json:"device"`
	CounterSets []counterSet       `json:"counterSets,omitempty"`
	// Inline says that they were in the device's slice, as Kubernetes 1.34 demands.
	Inline bool `json:"inline,omitempty"`
	// Frame is the pool and the device's slice, without content.
	Frame Submission `json:"frame"`

	// A device that returns to its place costs no write.
	At     position `json:"at"`
	After  string   `json:"after,omitempty"`
	Before string   `json:"before,omitempty"`
}

// counterSet is a counter set and its index in its slice.
type counterSet struct {
	resourceapi.CounterSet
	Index int `json:"index"`
}

func take(s Submission, at position) snapshot {
	devices := s.Pool.Slices[at.Slice].Devices
	shot := snapshot{Device: devices[at.Index], Frame: s.emptied(at.Slice), At: at}
	if at.Index > 0 {
		shot.After = devices[at.Index-1].Name
	}
	if at.Index+1 < len(devices) {
		shot.Before = devices[at.Index+1].Name
	}
	for _, consumption := range shot.Device.ConsumesCounters {
		if set, found := s.counterSet(consumption.CounterSet); found {
			shot.CounterSets = append(shot.CounterSets, counterSet{s.Pool.Slices[set.Slice].SharedCounters[set.Index], set.Index})
			shot.Inline = s.Inventory == nil && set.Slice == at.Slice
		}
	}
	return shot
}

// validate keeps a bad snapshot from spoiling the pool that it is put back into.
func (s snapshot) validate() error {
	var sets []resourceapi.CounterSet
	lowest := min(s.At.Slice, s.At.Index)
	for _, set := range s.CounterSets {
		sets, lowest = append(sets, set.CounterSet), min(lowest, set.Index)
	}
	if len(s.Frame.Pool.Slices) != 1 || lowest < 0 {
		return errors.New("its place in the pool is malformed")
	}
	perDevice := s.Device.NodeName != nil || s.Device.NodeSelector != nil || s.Device.AllNodes != nil
	if err := resourceslice.ValidateInventory(resourceslice.Options{DriverName: "snapshot"}, "snapshot", resourceslice.Inventory{
		Devices: []resourceapi.Device{s.Device}, SharedCounters: sets, PerDeviceNodeSelection: perDevice, AllNodes: !perDevice,
	}); err != nil {
		return fmt.Errorf("it could not be published: %w", err)
	}
	return nil
}
