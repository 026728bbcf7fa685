// Package body holds the part of a ResourceSlice that a driver decides: the
// spec without driver, pool and node name.
//
// A decoded device is mostly Go maps. Its protobuf form is some fifty times
// smaller, immutable and compared in one step, so that is what the library keeps.
package body

import (
	"hash/maphash"
	"iter"
	"slices"
	"sync"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/slicekeeper/slicekeeper/internal/pool/feature"
)

// Spec is the decoded form of a [Body].
type Spec = resourceapi.ResourceSliceSpec

// Body is an immutable slice content. The zero value has no devices. Bodies
// share the encoding of the devices that they have in common.
type Body struct {
	header  header
	devices []Device
	// features and size include the devices.
	features feature.Set
	size     int
	key      Key
}

// header is all but the devices.
type header struct {
	encoded     string
	features    feature.Set
	counterSets []string
}

// Key is a hash of a content, for use in maps. It differs between processes.
type Key uint64

var seed = maphash.MakeSeed()

// KeyOf returns the key of a text.
func KeyOf(text string) Key { return Key(maphash.String(seed, text)) }

func newBody(h header, devices []Device) Body {
	b := Body{header: h, devices: devices, features: h.features, size: len(h.encoded), key: KeyOf(h.encoded)}
	for _, device := range devices {
		b.features, b.size = b.features|device.Features(), b.size+device.Size()
		b.key = Key(maphash.Comparable(seed, [2]Key{b.key, KeyOf(device.encoded)}))
	}
	return b
}

// Encode captures spec. It neither changes nor retains anything mutable in it.
func Encode(spec Spec) Body { return Body{}.Revise(spec) }

// Revise is [Encode], but reuses what b has in the same position. If that is
// all, it returns b.
func (b Body) Revise(spec Spec) Body {
	revised, _ := b.ReviseWithin(spec, Unlimited)
	return revised
}

// ReviseWithin is [Body.Revise], but gives up before it encodes a device or a
// header that has grown by more than some bytes.
func (b Body) ReviseWithin(spec Spec, growth int) (revised Body, ok bool) {
	e := encoders.Get().(*encoder)
	defer encoders.Put(e)
	h := b.header
	e.reset(len(h.encoded) + growth)
	if e.header(spec); e.overflowed {
		return Body{}, false
	}
	unchanged := string(e.buffer) == h.encoded
	if !unchanged {
		h = header{encoded: string(e.buffer), features: feature.OfSpec(&spec)}
		for _, set := range spec.SharedCounters {
			h.counterSets = append(h.counterSets, set.Name)
		}
	}

	devices, shared := b.devices, len(spec.Devices) == len(b.devices)
	if !shared {
		devices = make([]Device, len(spec.Devices))
		copy(devices, b.devices)
	}
	for i := range spec.Devices {
		e.reset(len(devices[i].encoded) + growth)
		taintBytes := e.device(&spec.Devices[i])
		if e.overflowed {
			return Body{}, false
		}
		if string(e.buffer) == devices[i].encoded {
			continue
		}
		if shared {
			devices, shared = slices.Clone(devices), false
		}
		devices[i] = newDevice(&spec.Devices[i], e.buffer, taintBytes)
	}
	if unchanged && shared {
		return b, true
	}
	return newBody(h, devices), true
}

var encoders = sync.Pool{New: func() any { return new(encoder) }}

func (e *encoder) header(spec Spec) {
	spec.Driver, spec.Pool, spec.NodeName, spec.Devices = "", resourceapi.ResourcePool{}, nil, nil
	if len(spec.SharedCounters) > 0 { // As for a device, a Quantity may be written to.
		spec = *spec.DeepCopy()
		for _, set := range spec.SharedCounters {
			respell(set.Counters)
		}
	}
	e.message(&spec)
}

// EncodeAll encodes each spec.
func EncodeAll(specs []Spec) []Body {
	bodies := make([]Body, len(specs))
	for i := range specs {
		bodies[i] = Encode(specs[i])
	}
	return bodies
}

// Header returns a copy of all but the devices.
func (b Body) Header() (spec Spec) {
	mustDecode(&spec, b.header.encoded)
	return spec
}

// Decode returns a copy that the caller owns.
func (b Body) Decode() Spec {
	spec := b.Header()
	spec.Devices = slices.Grow(spec.Devices, len(b.devices))
	for _, device := range b.devices {
		spec.Devices = append(spec.Devices, device.Decode())
	}
	return spec
}

// WithDevices returns the body with other devices in it.
func (b Body) WithDevices(devices []Device) Body {
	if slices.Equal(devices, b.devices) {
		return b
	}
	// The server allows this field only beside a device that consumes counters.
	if b.header.features.Has(feature.PartitionTypes) && !slices.ContainsFunc(devices, Device.IsPartition) {
		b = b.withHeaderWithout(feature.PartitionTypes)
	}
	return newBody(b.header, slices.Clone(devices))
}

// Assemble returns a body with the fields of spec, which has no devices, and the given ones.
func Assemble(spec Spec, devices []Device) Body {
	if !slices.ContainsFunc(devices, Device.IsPartition) {
		feature.DropFromSpec(&spec, feature.PartitionTypes)
	}
	return Encode(spec).WithDevices(devices)
}

// withHeaderWithout returns a body without devices.
func (b Body) withHeaderWithout(dropped feature.Set) Body {
	spec := b.Header()
	feature.DropFromSpec(&spec, dropped)
	return Encode(spec)
}

// Without returns the body less the fields of some feature gates.
func (b Body) Without(dropped feature.Set) Body {
	if !b.features.Has(dropped) {
		return b
	}
	devices := make([]Device, len(b.devices))
	for i, device := range b.devices {
		devices[i] = device.Without(dropped)
	}
	return b.withHeaderWithout(dropped).WithDevices(devices)
}

// Key returns the key of the exact content.
func (b Body) Key() Key { return b.key }

// Size returns the number of encoded bytes.
func (b Body) Size() int { return b.size }

// Devices returns the devices in order. The caller must not change them.
func (b Body) Devices() []Device { return b.devices }

// CounterSets returns the names of the counter sets in order. The caller must not change them.
func (b Body) CounterSets() []string { return b.header.counterSets }

// Features returns the feature gates that the body needs.
func (b Body) Features() feature.Set { return b.features }

// Identical reports whether both encode to the same bytes.
func (b Body) Identical(other Body) bool {
	return b.key == other.key && b.SameHeader(other) &&
		(b.Shares(other) || slices.EqualFunc(b.devices, other.devices, func(a, b Device) bool { return a.encoded == b.encoded }))
}

// SameHeader reports whether both encode to the same bytes apart from their devices.
func (b Body) SameHeader(other Body) bool { return b.header.encoded == other.header.encoded }

// Shares reports whether both have the very same list of devices in memory.
func (b Body) Shares(other Body) bool {
	return len(b.devices) == len(other.devices) && (len(b.devices) == 0 || &b.devices[0] == &other.devices[0])
}

// Equivalent reports whether both mean the same to a scheduler.
func (b Body) Equivalent(other Body) bool {
	return b.Identical(other) || slices.EqualFunc(b.devices, other.devices, SameDevice) &&
		slices.EqualFunc(b.devices, other.devices, Device.Equivalent) &&
		(b.SameHeader(other) || Semantic.DeepEqual(b.Header(), other.Header()))
}

// AllDevices yields the devices of all bodies.
func AllDevices(bodies []Body) iter.Seq[Device] {
	return func(yield func(Device) bool) {
		for _, b := range bodies {
			for _, device := range b.devices {
				if !yield(device) {
					return
				}
			}
		}
	}
}

// CountDevices sums the devices of all bodies.
func CountDevices(bodies []Body) int {
	total := 0
	for _, b := range bodies {
		total += len(b.devices)
	}
	return total
}

// Names returns the names of the devices of all bodies.
func Names(bodies []Body) sets.Set[string] {
	names := make(sets.Set[string], CountDevices(bodies))
	for device := range AllDevices(bodies) {
		names.Insert(device.Name)
	}
	return names
}
