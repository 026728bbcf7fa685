package simulation

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"

	"github.com/slicekeeper/slicekeeper/internal/testcluster/admission"
	"github.com/slicekeeper/slicekeeper/internal/testcluster/release"
)

// The feature gates that the hardware can need.
const (
	taintsGate   = "DRADeviceTaints"
	countersGate = "DRAPartitionableDevices"
	groupsGate   = "DRADeviceCompatibilityGroups"
	listsGate    = "DRAListTypeAttributes"
)

var gates = []string{taintsGate, countersGate, groupsGate, listsGate}

// cluster is a release of Kubernetes with its feature gates. It is immutable.
type cluster struct {
	release.Release
	overrides map[string]bool
}

// newCluster turns most gates on, since that leaves more to go wrong. One in four
// clusters keeps the defaults of its release.
func newCluster(r *rand.Rand) cluster {
	c := clusterOf(pick(r, 34, 34, 35, 36, 37, 37, 38), map[string]bool{})
	if oneIn(r, 4) {
		return c
	}
	for _, gate := range gates {
		c = c.with(gate, !oneIn(r, 4))
	}
	return c
}

func clusterOf(minor int, overrides map[string]bool) cluster {
	r, err := release.New(fmt.Sprint("1.", minor), overrides)
	utilruntime.Must(err)
	return cluster{Release: r, overrides: overrides}
}

// with returns the cluster with a gate turned on or off, if its release allows that.
func (c cluster) with(gate string, on bool) cluster {
	if !c.Knows(gate) || c.Locks(gate) {
		return c
	}
	overrides := maps.Clone(c.overrides)
	overrides[gate] = on
	return clusterOf(c.Minor, overrides)
}

func (c cluster) String() string {
	text := c.Release.String()
	for _, gate := range gates {
		text += fmt.Sprintf(" %s=%t", gate, c.Enabled(gate))
	}
	return text
}

// skips reports whether a slice has counters without their gate. The scheduler ignores such a slice.
func (c cluster) skips(slice *resourceapi.ResourceSlice) bool {
	isPartition := func(d resourceapi.Device) bool { return len(d.ConsumesCounters) > 0 }
	return !c.Enabled(countersGate) && (len(slice.Spec.SharedCounters) > 0 || slices.ContainsFunc(slice.Spec.Devices, isPartition))
}

// skipsPoolOf reports whether a slice has compatibility groups without their gate.
// The scheduler ignores such a slice, and takes its pool to be incomplete.
func (c cluster) skipsPoolOf(slice *resourceapi.ResourceSlice) bool {
	hasGroups := func(c resourceapi.DeviceCounterConsumption) bool { return len(c.CompatibilityGroups) > 0 }
	return !c.Enabled(groupsGate) && slices.ContainsFunc(slice.Spec.Devices, func(d resourceapi.Device) bool {
		return slices.ContainsFunc(d.ConsumesCounters, hasGroups)
	})
}

func (c cluster) rules() admission.Rules {
	return admission.Rules{Release: c.Release, Nodes: func() []corev1.Node { return nil }}
}

// Admit implements memserver.Rules.
func (c cluster) Admit(slice, old *resourceapi.ResourceSlice) error {
	_, err := c.rules().Admit(slice, old)
	return err
}

// Selector implements memserver.Rules.
func (c cluster) Selector(fieldSelector, labelSelector string) (func(*resourceapi.ResourceSlice) bool, error) {
	return c.rules().Selector(fieldSelector, labelSelector)
}

func enabledGates(r release.Release) []string {
	return slices.DeleteFunc(r.Gates(), func(gate string) bool { return !r.Enabled(gate) })
}
