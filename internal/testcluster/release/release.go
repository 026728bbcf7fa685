// Package release describes a version of Kubernetes with its feature gates, for
// the packages that model a cluster. The library itself never goes by a version.
package release

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"
)

// The minor versions that are modelled.
const (
	Oldest = 34
	Newest = 38
)

// never is later than any minor version.
const never = 1000

// gates holds each gate that bears on slices or on their allocation.
var gates = map[string]struct {
	// These are the minor versions from which it exists, is on by default, and cannot be turned off.
	exists, on, locked int
	// allocator is the field of structured.Features that it sets, if any.
	allocator string
}{
	"DRAAdminAccess":               {32, 34, 36, "AdminAccess"},
	"DRAConsumableCapacity":        {34, 36, never, "ConsumableCapacity"},
	"DRADerivedAttributes":         {37, never, never, "DerivedAttributes"},
	"DRADeviceBindingConditions":   {34, 36, 38, "DeviceBindingAndStatus"},
	"DRADeviceCompatibilityGroups": {37, never, never, "CompatibilityGroups"},
	"DRADeviceTaints":              {33, 36, 38, "DeviceTaints"},
	"DRAFractionalCapacityRange":   {37, 38, never, "FractionalCapacityRange"},
	"DRAListTypeAttributes":        {36, 38, never, "ListTypeAttributes"},
	"DRANodeAllocatableResources":  {36, never, never, ""},
	"DRAOptionalNodeOperations":    {37, 38, never, "OptionalNodeOperations"},
	"DRAPartitionableDevices":      {33, 36, 38, "PartitionableDevices"},
	"DRAPartitionableDevicesType":  {37, never, never, ""},
	"DRAPrioritizedList":           {33, 34, 37, "PrioritizedList"},
	"DRAResourceClaimDeviceStatus": {32, 33, 37, ""},
	"DRASharedConsumableCapacity":  {38, never, never, "SharedConsumableCapacity"},
}

// Release is a minor version of Kubernetes with a setting for each gate. It is immutable.
type Release struct {
	// Minor is 37 for Kubernetes 1.37.
	Minor int

	enabled map[string]bool
}

// New returns the release of a version such as 1.37 or v1.37.3-gke.1. Like a
// server, it refuses to override a gate that the version lacks or has locked.
func New(name string, overrides map[string]bool) (Release, error) {
	parsed, err := version.ParseGeneric(name)
	if err != nil || parsed.Major() != 1 || parsed.Minor() < Oldest || parsed.Minor() > Newest {
		return Release{}, fmt.Errorf("version %q is not one of 1.%d to 1.%d", name, Oldest, Newest)
	}
	r := Release{Minor: int(parsed.Minor()), enabled: map[string]bool{}}
	for gate, from := range gates {
		if from.exists <= r.Minor {
			r.enabled[gate] = from.on <= r.Minor
		}
	}
	for _, gate := range slices.Sorted(maps.Keys(overrides)) {
		switch {
		case !r.Knows(gate):
			return Release{}, fmt.Errorf("feature gate %s is not among those modelled for %s: %s", gate, r, strings.Join(r.Gates(), ", "))
		case r.Locks(gate) && !overrides[gate]:
			return Release{}, fmt.Errorf("feature gate %s cannot be turned off in %s", gate, r)
		}
		r.enabled[gate] = overrides[gate]
	}
	return r, nil
}

// Gates returns the names of the gates that the release has, in order.
func (r Release) Gates() []string { return slices.Sorted(maps.Keys(r.enabled)) }

// Knows reports whether the release has a gate.
func (r Release) Knows(gate string) bool {
	_, known := r.enabled[gate]
	return known
}

// Locks reports whether a gate is always on.
func (r Release) Locks(gate string) bool { return r.Knows(gate) && gates[gate].locked <= r.Minor }

// Enabled reports whether the feature behind a gate works.
func (r Release) Enabled(gate string) bool {
	// Binding conditions are reported in the device status of a claim.
	if gate == "DRADeviceBindingConditions" && !r.enabled["DRAResourceClaimDeviceStatus"] {
		return false
	}
	return r.enabled[gate]
}

// GateOfAllocator returns the gate behind a field of the allocator's structured.Features.
func GateOfAllocator(field string) string {
	for name, gate := range gates {
		if gate.allocator == field {
			return name
		}
	}
	return ""
}

// CountersPerSlice reports whether a counter set belongs to its slice, not to its pool.
func (r Release) CountersPerSlice() bool { return r.Minor == 34 }

func (r Release) String() string { return fmt.Sprintf("Kubernetes 1.%d", r.Minor) }
