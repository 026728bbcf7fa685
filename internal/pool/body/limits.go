package body

import (
	"slices"

	resourceapi "k8s.io/api/resource/v1"

	"github.com/slicekeeper/slicekeeper/internal/pool/feature"
)

const (
	// MaxDevices is the most that any slice can have.
	MaxDevices = resourceapi.ResourceSliceMaxDevices
	// MaxAdvancedDevices is the limit, from Kubernetes 1.35 on, of a slice in which
	// some device is [Device.Advanced].
	MaxAdvancedDevices = resourceapi.ResourceSliceMaxDevicesWithAdvancedFeatures
)

// The limits on Kubernetes 1.33 and 1.34, where counter sets are beside their
// devices. Later releases of k8s.io/api no longer name them.
const (
	// MaxInlineCounters bounds the counters that a slice defines, and those that one device consumes.
	MaxInlineCounters = 32
	// MaxInlineConsumed bounds the counters that all devices of a slice consume.
	MaxInlineConsumed = 1024
)

// DeviceLimit returns how many devices a slice can have if these are among them.
func DeviceLimit(devices []Device) int {
	if slices.ContainsFunc(devices, func(d Device) bool { return d.Advanced() != "" }) {
		return MaxAdvancedDevices
	}
	return MaxDevices
}

// Advanced says how a device lowers the limit of its slice. It is empty for one that does not.
func (d Device) Advanced() string {
	switch {
	case d.Features().Has(feature.Taints):
		return "has a taint"
	case d.IsPartition():
		return "consumes counters"
	case d.Features().Has(feature.ListAttributes):
		return "has a list attribute"
	default:
		return ""
	}
}
