// Package body holds the part of a ResourceSlice that a driver decides: the
// spec without driver, pool and node name.
//
// A decoded device is mostly Go maps. Its protobuf form is some fifty times
// smaller, immutable and compared in one step, so that is what the library keeps.
package body

import (
	"iter"
	"slices"
	"strings"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/slicekeeper/slicekeeper/internal/feature"
)

// Spec is the decoded form of a [Body].
type Spec = resourceapi.ResourceSliceSpec

// Body is an immutable slice content. The zero value has no devices.
type Body struct {
	// encoded is the header, which is all but the devices, and then each device.
	encoded string
	header  header
	devices []Device
	// features includes those of the devices.
	features feature.Set
}

type header struct {
	size        int
	features    feature.Set
	counterSets []string
}

// Encode captures spec. It neither changes nor retains anything mutable in it.
func Encode(spec Spec) Body {
	buffer := appendHeader(nil, spec)
	b := Body{header: header{size: len(buffer), features: feature.OfSpec(&spec)}, devices: make([]Device, len(spec.Devices))}
	for _, set := range spec.SharedCounters {
		b.header.counterSets = append(b.header.counterSets, set.Name)
	}
	ends := make([]int, len(spec.Devices))
	for i := range spec.Devices {
		var taintBytes int
		buffer, taintBytes = appendDevice(buffer, &spec.Devices[i])
		b.devices[i], ends[i] = Device{Name: spec.Devices[i].Name, traits: traitsOf(&spec.Devices[i], taintBytes)}, len(buffer)
	}
	return b.sealed(string(buffer), ends)
}

// sealed makes the devices share the body's one encoding, in which they have the given ends.
func (b Body) sealed(encoded string, ends []int) Body {
	b.encoded, b.features = encoded, b.header.features
	start := b.header.size
	for i, end := range ends {
		b.devices[i].encoded, start = encoded[start:end], end
		b.features |= b.devices[i].Features()
	}
	return b
}

func appendHeader(buffer []byte, spec Spec) []byte {
	spec.Driver, spec.Pool, spec.NodeName, spec.Devices = "", resourceapi.ResourcePool{}, nil, nil
	if len(spec.SharedCounters) > 0 { // As for a device, a Quantity may be written to.
		return appendMessage(buffer, spec.DeepCopy())
	}
	return appendMessage(buffer, &spec)
}

// EncodeAll encodes each spec.
func EncodeAll(specs []Spec) []Body {
	bodies := make([]Body, len(specs))
	for i := range specs {
		bodies[i] = Encode(specs[i])
	}
	return bodies
}

// Encodes reports whether the body is the encoding of spec, at less cost than making that.
func (b Body) Encodes(spec Spec) bool {
	buffer := appendHeader(nil, spec)
	if len(spec.Devices) != len(b.devices) || string(buffer) != b.encoded[:b.header.size] {
		return false
	}
	for i := range spec.Devices {
		if buffer, _ = appendDevice(buffer[:0], &spec.Devices[i]); string(buffer) != b.devices[i].encoded {
			return false
		}
	}
	return true
}

// Header returns a copy of all but the devices.
func (b Body) Header() (spec Spec) {
	mustDecode(&spec, b.encoded[:b.header.size])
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
	ends, size := make([]int, len(devices)), b.header.size
	for i, device := range devices {
		size += device.Size()
		ends[i] = size
	}
	var encoded strings.Builder
	encoded.Grow(size)
	encoded.WriteString(b.encoded[:b.header.size])
	for _, device := range devices {
		encoded.WriteString(device.encoded)
	}
	b.devices = slices.Clone(devices)
	return b.sealed(encoded.String(), ends)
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

// Key identifies the exact content, for use in maps.
func (b Body) Key() string { return b.encoded }

// Size returns the number of encoded bytes.
func (b Body) Size() int { return len(b.encoded) }

// Devices returns the devices in order. The caller must not change them.
func (b Body) Devices() []Device { return b.devices }

// CounterSets returns the names of the counter sets in order. The caller must not change them.
func (b Body) CounterSets() []string { return b.header.counterSets }

// Features returns the feature gates that the body needs.
func (b Body) Features() feature.Set { return b.features }

// Identical reports whether both encode to the same bytes.
func (b Body) Identical(other Body) bool { return b.encoded == other.encoded }

// Equivalent reports whether both mean the same, by the rules of [Semantic].
func (b Body) Equivalent(other Body) bool {
	return b.Identical(other) || slices.EqualFunc(b.devices, other.devices, SameDevice) &&
		slices.EqualFunc(b.devices, other.devices, Device.Equivalent) &&
		(b.encoded[:b.header.size] == other.encoded[:other.header.size] || Semantic.DeepEqual(b.Header(), other.Header()))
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
