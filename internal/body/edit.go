package body

import (
	"reflect"
	"slices"

	resourceapi "k8s.io/api/resource/v1"
)

// WithDevices returns spec with other devices in it.
func WithDevices(spec Spec, devices []resourceapi.Device) Spec {
	spec.Devices = devices
	// The server allows this field only beside a device that consumes counters.
	// It is set by name because k8s.io/api v0.36 does not have it.
	if !slices.ContainsFunc(devices, ConsumesCounters) {
		if field := reflect.ValueOf(&spec).Elem().FieldByName("PartitionTypeAttribute"); field.IsValid() {
			field.SetZero()
		}
	}
	return spec
}

// Without returns the body less the devices for which drop is true.
func (b Body) Without(drop func(device string) bool) Body {
	if !slices.ContainsFunc(b.devices, drop) {
		return b
	}
	spec := b.Decode()
	return Encode(WithDevices(spec, slices.DeleteFunc(spec.Devices, func(d resourceapi.Device) bool { return drop(d.Name) })))
}

// SplitForTaints cuts a slice that has too many devices to carry its taints.
// A slice with counters beside its devices stays whole: the servers that accept
// it have no lower limit.
func SplitForTaints(spec Spec) []Spec {
	const limit = resourceapi.ResourceSliceMaxDevicesWithAdvancedFeatures
	if len(spec.Devices) <= limit || len(spec.SharedCounters) > 0 || !slices.ContainsFunc(spec.Devices, Tainted) {
		return []Spec{spec}
	}
	var parts []Spec
	for devices := range slices.Chunk(spec.Devices, limit) {
		parts = append(parts, WithDevices(spec, devices))
	}
	return parts
}

// Tainted reports whether the device has a taint.
func Tainted(device resourceapi.Device) bool { return len(device.Taints) > 0 }

// ConsumesCounters reports whether the device is a partition of something.
func ConsumesCounters(device resourceapi.Device) bool { return len(device.ConsumesCounters) > 0 }
