package slicetest_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	resourceapi "k8s.io/api/resource/v1"

	"github.com/slicekeeper/slicekeeper/internal/testcluster/fixture"
	"github.com/slicekeeper/slicekeeper/resourceslice"
	"github.com/slicekeeper/slicekeeper/slicetest"
)

// These tests attach to a simulated cluster. test/integration has those with a real one.

func TestAnAttachedClusterSeesClaimsAndGates(t *testing.T) {
	for _, version := range versions {
		t.Run(version, func(t *testing.T) {
			behind := slicetest.New(t, slicetest.Options{Version: version, FeatureGates: withCounters})
			devices, sets := gpu()
			store(t, behind, layOut(version, devices, sets)...)

			node := slicetest.Attach(t, behind.Client(), slicetest.AttachOptions{NodeName: "node"}).Node()
			node.WaitForOffer("gpu", "gpu-a", "gpu-b")
			assert.True(t, node.CanAllocate("gpu-a", "gpu-b"))
			assert.False(t, node.CanAllocate("gpu", "gpu-b"))
			behind.Node().Use("gpu-a")
			assert.Equal(t, []string{"p/gpu-b"}, node.Offered())

			other := slicetest.Attach(t, behind.Client(), slicetest.AttachOptions{NodeName: "node", DriverName: "other.example"})
			assert.Empty(t, other.Slices())
		})
	}
}

func TestAStoredTaintShowsThatItsGateIsOn(t *testing.T) {
	behind := slicetest.New(t, slicetest.Options{Version: "1.35", FeatureGates: map[string]bool{"DRADeviceTaints": true}})
	store(t, behind, spec{Devices: []resourceapi.Device{{Name: "well"}, {Name: "sick", Taints: []resourceapi.DeviceTaint{fixture.Unhealthy}}}})
	node := slicetest.Attach(t, behind.Client(), slicetest.AttachOptions{NodeName: "node"}).Node()
	assert.Equal(t, []string{"p/well"}, node.Offered())
}

func TestAnAttachedClusterQuotesAControllerInTheTest(t *testing.T) {
	bubble(t, "an illegal name", func(t *testing.T) {
		r, start := &recorder{TB: t}, time.Now()
		behind := slicetest.New(t, slicetest.Options{Version: "1.37"})
		cluster := slicetest.Attach(r, behind.Client(), slicetest.AttachOptions{NodeName: "node", Timeout: time.Hour})
		publishers["slicekeeper"](t, cluster, resourceslice.Pool{Slices: []resourceslice.Slice{{Devices: fixture.Devices("GPU", 1)}}})
		assert.Regexp(t, "the publisher reports: .*GPU-0", r.failure(func() { cluster.Node().WaitForOffer("gpu-0") }))
		assert.Equal(t, time.Hour, time.Since(start))
	})
}

func TestWhatOnlyASimulationCanDoSaysSo(t *testing.T) {
	r := &recorder{TB: t}
	cluster := slicetest.Attach(r, slicetest.New(t, slicetest.Options{Version: "1.37"}).Client(), slicetest.AttachOptions{NodeName: "node"})
	node := cluster.Node()
	for method, call := range map[string]func(){
		"AddNode":                       func() { cluster.AddNode("other", nil) },
		"StartOutage":                   func() { cluster.StartOutage() },
		"Upgrade":                       func() { cluster.Upgrade("1.38", nil) },
		"AssertNothingRefusedOrDropped": cluster.AssertNothingRefusedOrDropped,
		"Wipe":                          node.Wipe,
		"Use":                           func() { node.Use("gpu") },
		"Allocate":                      func() { _, _ = node.Allocate(resourceapi.DeviceClaim{}) },
		"Release":                       func() { node.Release(&resourceapi.ResourceClaim{}) },
		"Kubelet":                       func() { node.Kubelet() },
	} {
		assert.Contains(t, r.failure(call), method+" works only on a simulated cluster, from New; on a real one, ")
	}
}

func TestBadAttachOptionsFailTheTest(t *testing.T) {
	client := slicetest.New(t, slicetest.Options{Version: "1.37"}).Client()
	for message, options := range map[string]slicetest.AttachOptions{
		"AttachOptions.NodeName":           {},
		`nodes "typo" not found`:           {NodeName: "typo"},
		"Typo is not among those modelled": {NodeName: "node", FeatureGates: map[string]bool{"Typo": true}},
	} {
		r := &recorder{TB: t}
		assert.Contains(t, r.failure(func() { slicetest.Attach(r, client, options) }), message)
	}
}
