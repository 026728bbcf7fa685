package slicetest_test

import (
	"fmt"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	resourceapi "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/slicekeeper/slicekeeper/internal/testcluster/fixture"
	"github.com/slicekeeper/slicekeeper/resourceslice"
	"github.com/slicekeeper/slicekeeper/slicetest"
)

type mistake struct {
	slice   resourceslice.Slice
	message string
}

// mistakes all pass on the fake clientset.
func mistakes() map[string]mistake {
	var nine []resourceapi.CounterSet
	for i := range 9 {
		nine = append(nine, fixture.CounterSet(fmt.Sprint("gpu-", i), 1, 1))
	}
	partitions, sets := gpu()
	changed := func(count int, change func(*resourceapi.Device)) resourceslice.Slice {
		devices := fixture.Devices("gpu", count)
		change(&devices[1])
		return resourceslice.Slice{Devices: devices}
	}
	return map[string]mistake{
		"nine counter sets": {
			resourceslice.Slice{SharedCounters: nine},
			`spec.sharedCounters: Too many: 9: must have at most 8 items`,
		},
		"counter sets beside devices": {
			resourceslice.Slice{Devices: partitions, SharedCounters: sets},
			`spec: Invalid value: sharedCounters and devices must be in separate slices`,
		},
		"a taint among 100 devices": {
			changed(100, func(d *resourceapi.Device) { d.Taints = []resourceapi.DeviceTaint{fixture.Unhealthy} }),
			`spec.devices: Too many: 100: must have at most 64 items, because device "gpu-1" has a taint`,
		},
		"a list attribute": {
			changed(2, func(d *resourceapi.Device) {
				d.Attributes["peers"] = resourceapi.DeviceAttribute{IntValues: []int64{1}}
			}),
			`device "gpu-1": spec.devices[1].attributes[peers]: Invalid value: must have exactly one value or non-empty list, and has 0 ` +
				`(Kubernetes 1.37 drops the fields of DRAListTypeAttributes from pool "p", first from device "gpu-1", because the gate is off)`,
		},
		"a minimum above the capacity": {
			changed(2, func(d *resourceapi.Device) {
				tooMuch := new(resource.MustParse("32Gi"))
				d.AllowMultipleAllocations = new(true)
				d.Capacity["memory"] = resourceapi.DeviceCapacity{Value: resource.MustParse("16Gi"), RequestPolicy: &resourceapi.CapacityRequestPolicy{
					Default: tooMuch, ValidRange: &resourceapi.CapacityRequestPolicyRange{Min: tooMuch},
				}}
			}),
			`device "gpu-1": spec.devices[1].capacity[memory].requestPolicy.validRange.min: Invalid value: "32Gi": must not exceed the capacity, 16Gi`,
		},
		"a version of two numbers": {
			changed(2, func(d *resourceapi.Device) {
				d.Attributes["firmware"] = resourceapi.DeviceAttribute{VersionValue: new("550.54")}
			}),
			`device "gpu-1": spec.devices[1].attributes[firmware].version: Invalid value: "550.54": must be a semantic version such as 1.2.3`,
		},
	}
}

const refuses = `Kubernetes 1.37 refuses a slice of pool "p": `

func TestRealisticMistakesAreRefusedInPlainWords(t *testing.T) {
	for name, m := range mistakes() {
		t.Run(name, func(t *testing.T) {
			cluster := slicetest.New(t, slicetest.Options{Version: "1.37"})
			_, err := create(t, cluster, spec{Devices: m.slice.Devices, SharedCounters: m.slice.SharedCounters})
			require.EqualError(t, err, refuses+m.message)
			assert.True(t, apierrors.IsInvalid(err))
			assert.Empty(t, cluster.Slices())
		})
	}
}

func TestMistakesFailATestOfUpstreamsController(t *testing.T) {
	for name, m := range mistakes() {
		bubble(t, name, func(t *testing.T) {
			r := &recorder{TB: t}
			cluster := slicetest.New(r, slicetest.Options{Version: "1.37"})
			publishers["upstream"](t, cluster, resourceslice.Pool{Slices: []resourceslice.Slice{m.slice}})
			assert.Contains(t, r.failure(func() { cluster.Node().WaitForOffer("gpu-1") }), "missing: [\"gpu-1\"]\n  unexpected: []\n  "+refuses+m.message)
		})
	}
}

func TestMistakesFailTheWaitOfOurController(t *testing.T) {
	for name, m := range mistakes() {
		bubble(t, name, func(t *testing.T) {
			cluster := slicetest.New(t, slicetest.Options{Version: "1.37"})
			c, err := resourceslice.StartController(t.Context(), resourceslice.Options{DriverName: driver, KubeClient: cluster.Client(), ErrorHandler: ignore})
			require.NoError(t, err)
			defer c.Stop()
			if err := c.UpdatePool("p", resourceslice.Pool{AllNodes: true, Slices: []resourceslice.Slice{m.slice}}); err != nil {
				assert.Equal(t, "a version of two numbers", name, "only that one is wrong on every server: %v", err)
				return
			}
			if name == "a list attribute" { // The controller works out the cause, and publishes the rest.
				m.message = `pool "p" needs the feature gate DRAListTypeAttributes`
			}
			assert.ErrorContains(t, c.Wait(t.Context()), m.message)
		})
	}
}

func TestADroppedTaintExplainsAnUnexpectedOffer(t *testing.T) {
	bubble(t, "upstream", func(t *testing.T) {
		r, pool := &recorder{TB: t}, fixture.Pool(1, 2)
		pool.Slices[0].Devices[1].Taints = []resourceapi.DeviceTaint{fixture.Unhealthy}
		cluster := slicetest.New(r, slicetest.Options{Version: "1.35"})
		publishers["upstream"](t, cluster, pool)
		assert.Equal(t, `slicetest: node "node" of Kubernetes 1.35 does not offer what it should
  missing: []
  unexpected: ["p/s0-1"]
  Kubernetes 1.35 drops the fields of DRADeviceTaints from pool "p", first from device "s0-1", because the gate is off`,
			r.failure(func() { cluster.Node().WaitForOffer("s0-0") }))
	})
}

func TestFaultsAcrossSlicesAreExplained(t *testing.T) {
	partitions, sets := gpu()
	two, three := resourceapi.ResourcePool{ResourceSliceCount: 2}, resourceapi.ResourcePool{ResourceSliceCount: 3}
	for message, specs := range map[string][]spec{
		`is incomplete: generation 0 has 1 of 2 slices`:                                         {{Pool: two, Devices: partitions}},
		`is invalid: it has device "d-0" twice`:                                                 {{Pool: two, Devices: fixture.Devices("d", 1)}, {Pool: two, Devices: []resourceapi.Device{{Name: "d-0"}, {Name: "gpu"}}}},
		`is invalid: it has counter set "gpu" twice`:                                            {{Pool: three, Devices: partitions}, {Pool: three, SharedCounters: sets}, {Pool: three, SharedCounters: sets}},
		`is invalid: device "gpu": consumesCounters[0]: no slice has counter "c0" in set "gpu"`: {{Devices: partitions}},
	} {
		r := &recorder{TB: t}
		cluster := slicetest.New(r, slicetest.Options{Version: "1.37"})
		store(t, cluster, specs...)
		assert.Empty(t, cluster.Node().Offered())
		assert.Equal(t, `slicetest: allocate ["gpu"]: the claim cannot be met on node "node" of Kubernetes 1.37`+"\n  pool \"p\" "+message,
			r.failure(func() { cluster.Node().Use("gpu") }))
	}
}

func TestAFailureSaysWhyADeviceIsNotOnOffer(t *testing.T) {
	for _, version := range versions {
		bubble(t, version, func(t *testing.T) {
			r := &recorder{TB: t}
			cluster := slicetest.New(r, slicetest.Options{Version: version, FeatureGates: map[string]bool{"DRAPartitionableDevices": true, "DRADeviceTaints": true}})
			node := cluster.Node()
			devices, sets := gpu()
			devices[2].Taints = []resourceapi.DeviceTaint{fixture.Unhealthy}
			store(t, cluster, layOut(version, devices, sets)...)
			store(t, cluster, spec{Pool: resourceapi.ResourcePool{Name: "q"}, Devices: fixture.Devices("old", 1)}, spec{Pool: resourceapi.ResourcePool{Name: "q", Generation: 1}})
			node.Use("gpu-a")
			for device, why := range map[string]string{
				"gpu":   `device "gpu" of pool "p" consumes from the counter sets ["gpu"], and the pool has too little left`,
				"gpu-a": `device "gpu-a" of pool "p" is in use`,
				"gpu-b": `device "gpu-b" of pool "p" has the taint example.com/unhealthy:NoSchedule`,
				"old-0": `device "old-0" of pool "q" is not in the newest generation, 1`,
			} {
				assert.Contains(t, r.failure(func() { node.Use(device) }), "\n  "+why)
				assert.Contains(t, r.failure(func() { node.WaitForOffer(device) }), "\n  "+why)
			}
		})
	}
}

func TestARefusalStaysShort(t *testing.T) {
	_, err := create(t, slicetest.New(t, slicetest.Options{Version: "1.37"}), spec{Devices: fixture.Devices("GPU", 128)})
	require.ErrorContains(t, err, "and 123 more")
	assert.Less(t, len(err.Error()), 2000)
}

func TestBadOptionsFailTheTest(t *testing.T) {
	for message, options := range map[string]slicetest.Options{
		`version "" is not one of 1.34 to 1.38`:                                 {},
		`version "1.33" is not one of 1.34 to 1.38`:                             {Version: "1.33"},
		`version "1.39" is not one of 1.34 to 1.38`:                             {Version: "1.39"},
		"DRAListTypeAttributes is not among those modelled for Kubernetes 1.35": {Version: "v1.35.0-gke.1", FeatureGates: map[string]bool{"DRAListTypeAttributes": true}},
		"DRADeviceTaints cannot be turned off in Kubernetes 1.38":               {Version: "1.38", FeatureGates: map[string]bool{"DRADeviceTaints": false}},
	} {
		r := &recorder{TB: t}
		assert.Contains(t, r.failure(func() { slicetest.New(r, options) }), message)
	}
}

func TestAFailureQuotesTheLibrarysOwnChecks(t *testing.T) {
	bubble(t, "an illegal version", func(t *testing.T) {
		r := &recorder{TB: t}
		cluster := slicetest.New(r, slicetest.Options{Version: "1.37"})
		publishers["slicekeeper"](t, cluster, resourceslice.Pool{Slices: []resourceslice.Slice{mistakes()["a version of two numbers"].slice}})
		message := r.failure(func() { cluster.Node().WaitForOffer("gpu-1") })
		assert.Regexp(t, `the publisher reports: .*"gpu-1".*firmware.*550\.54`, message)
	})
}

func TestAssertNothingRefusedOrDropped(t *testing.T) {
	tests := map[string]struct {
		version string
		change  func(*resourceapi.Device)
		want    string
	}{
		"a plain device":    {"1.34", func(*resourceapi.Device) {}, ""},
		"a stored taint":    {"1.37", func(d *resourceapi.Device) { d.Taints = []resourceapi.DeviceTaint{fixture.Unhealthy} }, ""},
		"a dropped field":   {"1.34", func(d *resourceapi.Device) { d.AllowMultipleAllocations = new(true) }, "DRAConsumableCapacity"},
		"an illegal device": {"1.37", func(d *resourceapi.Device) { d.Name = "GPU_0" }, "GPU_0"},
	}
	for publisher, publish := range publishers {
		for name, test := range tests {
			bubble(t, publisher+"/"+name, func(t *testing.T) {
				r, pool := &recorder{TB: t}, fixture.Pool(1, 2)
				test.change(&pool.Slices[0].Devices[1])
				cluster := slicetest.New(r, slicetest.Options{Version: test.version})
				publish(t, cluster, pool)
				synctest.Wait()

				message := r.failure(cluster.AssertNothingRefusedOrDropped)
				assert.Equal(t, test.want == "", message == "", message)
				assert.Contains(t, message, test.want)
			})
		}
	}
}

func TestADroppedDefaultIsNoLoss(t *testing.T) {
	cluster := slicetest.New(t, slicetest.Options{Version: "1.34"})
	store(t, cluster, spec{Devices: []resourceapi.Device{{Name: "gpu", AllowMultipleAllocations: new(false)}}})
	cluster.AssertNothingRefusedOrDropped()
}

func TestFindingTheServersLayoutIsNoLoss(t *testing.T) {
	bubble(t, "1.34", func(t *testing.T) {
		cluster := slicetest.New(t, slicetest.Options{Version: "1.34", FeatureGates: withCounters})
		devices, sets := gpu()
		publishInventory(t, cluster, resourceslice.Inventory{Devices: devices, SharedCounters: sets})
		cluster.AssertNothingRefusedOrDropped()
	})
}
