// Package body holds the part of a ResourceSlice that a driver decides: the
// spec without driver, pool and node name.
//
// A decoded device is mostly Go maps. Its protobuf form is some fifty times
// smaller, immutable and compared in one step, so that is what the library keeps.
package body

import (
	"fmt"
	"reflect"
	"slices"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// Spec is the decoded form of a [Body].
type Spec = resourceapi.ResourceSliceSpec

// Body is an immutable slice content. The zero value has no devices.
type Body struct {
	encoded string
	devices []string
}

// Encode captures spec. It neither changes nor retains anything mutable in it.
func Encode(spec Spec) Body {
	spec.Driver, spec.Pool, spec.NodeName = "", resourceapi.ResourcePool{}, nil

	// Marshalling a Quantity caches its text inside it. That is harmless for map
	// values, which are copied, but would write to whatever a pointer reaches.
	if len(spec.SharedCounters) > 0 || slices.ContainsFunc(spec.Devices, mayPointToQuantity) {
		spec = *spec.DeepCopy()
	}
	encoded, err := spec.Marshal()
	if err != nil {
		panic(fmt.Errorf("generated code failed to encode a ResourceSliceSpec: %w", err))
	}

	names := make([]string, len(spec.Devices))
	for i := range spec.Devices {
		names[i] = spec.Devices[i].Name
	}
	return Body{encoded: string(encoded), devices: names}
}

// EncodeAll encodes each spec.
func EncodeAll(specs []Spec) []Body {
	bodies := make([]Body, len(specs))
	for i := range specs {
		bodies[i] = Encode(specs[i])
	}
	return bodies
}

// mayPointToQuantity lists the fields that are known not to, so that fields
// added by later releases are treated with care.
func mayPointToQuantity(device resourceapi.Device) bool {
	for _, capacity := range device.Capacity {
		capacity.Value = resource.Quantity{}
		if capacity != (resourceapi.DeviceCapacity{}) {
			return true
		}
	}
	device.Name, device.Attributes, device.Capacity, device.Taints = "", nil, nil, nil
	device.BindsToNode, device.BindingConditions, device.BindingFailureConditions = nil, nil, nil
	return !reflect.ValueOf(&device).Elem().IsZero()
}

// Decode returns a copy that the caller owns.
func (b Body) Decode() Spec {
	var spec Spec
	if err := spec.Unmarshal([]byte(b.encoded)); err != nil {
		panic(fmt.Errorf("generated code failed to decode its own ResourceSliceSpec: %w", err))
	}
	return spec
}

// DecodeAll decodes each body.
func DecodeAll(bodies []Body) []Spec {
	specs := make([]Spec, len(bodies))
	for i, b := range bodies {
		specs[i] = b.Decode()
	}
	return specs
}

// Key identifies the exact content, for use in maps.
func (b Body) Key() string { return b.encoded }

// Devices returns the device names in order. The caller must not change them.
func (b Body) Devices() []string { return b.devices }

// Identical reports whether both encode to the same bytes.
func (b Body) Identical(other Body) bool { return b.encoded == other.encoded }

// Equivalent reports whether both mean the same, by the rules of [Semantic].
func (b Body) Equivalent(other Body) bool {
	return b.Identical(other) ||
		slices.Equal(b.devices, other.devices) && Semantic.DeepEqual(b.Decode(), other.Decode())
}

// CountDevices sums the devices of all bodies.
func CountDevices(bodies []Body) int {
	total := 0
	for _, b := range bodies {
		total += len(b.devices)
	}
	return total
}
