// Package input encodes and checks what a driver submits for one pool.
package input

import (
	"cmp"
	"fmt"
	"slices"
	"sync"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/slicekeeper/slicekeeper/internal/pool/body"
	"github.com/slicekeeper/slicekeeper/internal/pool/validate"
)

// These limits are far above real use, and stop a runaway loop in a driver
// from reaching the API server.
const (
	maxPools   = 100_000
	MaxSlices  = 4096
	MaxDevices = 100_000
)

// Settings is the part of a submission that is not slice content.
type Settings struct {
	Generation                        int64
	Inventory, Unordered, SkipInvalid bool
	Reserve                           int
}

// Draft is a submitted pool that still shares memory with the driver.
type Draft struct {
	Pool string
	// Specs has one entry for each slice, or a single one for an inventory.
	Specs []body.Spec
	Settings
	// Malformed is a fault that the specs do not show.
	Malformed *field.Error
}

// Input is a submitted pool, encoded, checked and immutable. The methods treat
// nil as a pool without slices.
type Input struct {
	Bodies []body.Body
	Settings
	Problems []validate.Problem
	// Unread is set if the pool was refused without a look at its devices.
	// Bodies is then that of the input before, if there was one.
	Unread bool
	Kept   Kept

	// count is that of the devices, and devices indexes them once someone asks.
	count   int
	devices func() map[string]*body.Device
}

// Seal encodes and checks a draft. If it equals the previous input, that is
// returned, so an unchanged pool costs one encoding and nothing else.
func (d Draft) Seal(rules validate.Rules, previous *Input) *Input {
	if err := d.unreadable(); err != nil {
		return unread(err, previous)
	}
	var overlong []validate.Problem
	bodies, ok := d.revise(previous)
	if !ok {
		var err *field.Error
		if overlong, err = d.measure(); err != nil {
			return unread(err, previous)
		}
		if len(overlong) > 0 {
			d.Specs = Clip(d.Specs)
		}
		bodies, _ = d.encode(previous.Content(), body.Unlimited)
	}

	in, earlier := &Input{Bodies: bodies, Settings: d.Settings}, previous.Content()
	alike := previous != nil && !previous.Unread && previous.Settings == d.Settings && len(earlier) == len(bodies)
	// A shuffle moves the faults of an unordered inventory.
	if alike && (!d.Unordered || previous.Valid()) && slices.EqualFunc(bodies, earlier, body.Body.Identical) {
		return previous
	}

	// A device that was valid still is, as long as all around it is the same.
	var checked func(slice, position int) bool
	if alike && len(previous.Problems) == 0 && !d.Unordered && SameShape(earlier, in.Bodies) {
		checked = func(slice, position int) bool {
			return earlier[slice].Devices()[position].Key() == in.Bodies[slice].Devices()[position].Key()
		}
	}
	in.Problems = withUnnoticed(rules.Changes(d.Pool, d.Specs, !d.Inventory, checked), overlong)
	return indexed(in)
}

// revise encodes a draft that is hardly larger than a faultless input before it.
// That is the usual case, in which measuring would add half to the cost.
func (d Draft) revise(previous *Input) (bodies []body.Body, ok bool) {
	if previous == nil || len(previous.Problems) > 0 {
		return nil, false
	}
	return d.encode(previous.Bodies, maxText)
}

// encode gives up if a device or a header has grown by more than some bytes.
func (d Draft) encode(earlier []body.Body, growth int) (bodies []body.Body, ok bool) {
	specs := d.Specs // The checks get the original, so that errors have the driver's positions.
	if d.Unordered {
		specs = []body.Spec{sortedByName(specs[0])}
	}
	bodies = make([]body.Body, len(specs))
	copy(bodies, earlier)
	for i, spec := range specs {
		if bodies[i], ok = bodies[i].ReviseWithin(spec, growth); !ok {
			return nil, false
		}
	}
	return bodies, true
}

func unread(err *field.Error, previous *Input) *Input {
	if previous != nil && previous.Unread && previous.Problems[0].Err.Error() == err.Error() {
		return previous
	}
	return indexed(&Input{Bodies: previous.Content(), Problems: []validate.Problem{{Slice: -1, Err: err}}, Unread: true})
}

func indexed(in *Input) *Input {
	in.count = body.CountDevices(in.Bodies)
	in.devices = sync.OnceValue(func() map[string]*body.Device {
		devices := make(map[string]*body.Device, in.count)
		for _, b := range in.Bodies {
			for i := range b.Devices() {
				devices[b.Devices()[i].Name] = &b.Devices()[i]
			}
		}
		return devices
	})
	return in
}

func (d Draft) unreadable() *field.Error {
	if len(d.Specs) > MaxSlices {
		return field.TooMany(field.NewPath("slices"), len(d.Specs), MaxSlices)
	}
	devices, counterSets := 0, 0
	for i := range d.Specs {
		devices += len(d.Specs[i].Devices)
		counterSets += len(d.Specs[i].SharedCounters)
	}
	if devices > MaxDevices {
		return field.TooMany(field.NewPath("devices"), devices, MaxDevices)
	}
	if counterSets > MaxDevices {
		return field.TooMany(field.NewPath("sharedCounters"), counterSets, MaxDevices)
	}
	return d.Malformed
}

// sortedByName gives an unordered inventory one form, whatever order it came in.
func sortedByName(all body.Spec) body.Spec {
	all.Devices = slices.SortedStableFunc(slices.Values(all.Devices), func(a, b resourceapi.Device) int {
		return cmp.Compare(a.Name, b.Name)
	})
	all.SharedCounters = slices.SortedStableFunc(slices.Values(all.SharedCounters), func(a, b resourceapi.CounterSet) int {
		return cmp.Compare(a.Name, b.Name)
	})
	return all
}

// Valid reports whether the pool can be published, if need be without the
// devices that SkipInvalid leaves out.
func (in *Input) Valid() bool {
	return in == nil || !slices.ContainsFunc(in.Problems, func(p validate.Problem) bool { return !in.SkipInvalid || p.Device == nil })
}

// Content returns the bodies.
func (in *Input) Content() []body.Body {
	if in == nil {
		return nil
	}
	return in.Bodies
}

// Count returns the number of devices.
func (in *Input) Count() int {
	if in == nil {
		return 0
	}
	return in.count
}

// Unknown reports whether there is no telling which devices the driver has.
func (in *Input) Unknown() bool { return in != nil && in.Unread && in.Bodies == nil }

// Device returns the device of that name, or nil.
func (in *Input) Device(name string) *body.Device {
	if in == nil {
		return nil
	}
	return in.devices()[name]
}

// CheckPoolCount fails if a controller would have too many pools.
func CheckPoolCount(count int) error {
	if count > maxPools {
		return fmt.Errorf("%d pools are too many: the limit is %d", count, maxPools)
	}
	return nil
}
