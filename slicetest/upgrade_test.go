package slicetest_test

import (
	"flag"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	resourceapi "k8s.io/api/resource/v1"

	"github.com/slicekeeper/slicekeeper/internal/testcluster/fixture"
	"github.com/slicekeeper/slicekeeper/resourceslice"
	"github.com/slicekeeper/slicekeeper/slicetest"
)

// save writes a baseline as a developer does, and returns its path.
func save(t *testing.T, cluster *slicetest.Cluster) string {
	require.NoError(t, flag.Set("slicetest.update", "true"))
	defer func() { require.NoError(t, flag.Set("slicetest.update", "false")) }()
	path := filepath.Join(t.TempDir(), "testdata", "baseline.yaml")
	cluster.Node().CheckUpgrade(slicetest.UpgradeOptions{Baseline: path})
	return path
}

// lastRelease has a GPU with two halves, three lanes of which two fit, and a sick NIC.
func lastRelease() *resourceslice.Slice {
	devices, sets := gpu()
	for _, lane := range []string{"lane-0", "lane-1", "lane-2"} {
		devices = append(devices, fixture.Partition(lane, "bus", 1, 1))
	}
	nic := fixture.Device("nic")
	nic.Taints = []resourceapi.DeviceTaint{fixture.Unhealthy}
	return &resourceslice.Slice{Devices: append(devices, nic), SharedCounters: append(sets, fixture.CounterSet("bus", 1, 2))}
}

func split(all *resourceslice.Slice) resourceslice.Pool {
	return resourceslice.Pool{Slices: []resourceslice.Slice{{SharedCounters: all.SharedCounters}, {Devices: all.Devices}}}
}

func TestCheckUpgradeNamesTheDeviceAndTheHarm(t *testing.T) {
	const nic = 6
	type release = resourceslice.Slice
	tests := map[string]struct {
		change func(*release)
		// name is empty if the change is harmless.
		name, harm string
	}{
		"nothing":       {change: func(*release) {}},
		"another order": {change: func(r *release) { slices.Reverse(r.Devices) }},
		"additions": {change: func(r *release) {
			fixture.SetString(&r.Devices[0], "vendor", "example")
			r.Devices[0].Taints = []resourceapi.DeviceTaint{fixture.Failed}
			r.Devices = append(r.Devices, fixture.Partition("gpu-c", "gpu", 1, 1))
		}},
		"another value":      {change: func(r *release) { fixture.SetString(&r.Devices[nic], "model", "b") }},
		"a recovered device": {change: func(r *release) { r.Devices[nic].Taints = nil }},
		"renamed and rescaled counters": {change: func(r *release) {
			r.SharedCounters[0] = fixture.CounterSet("card", 2, 20)
			copy(r.Devices, []resourceapi.Device{
				fixture.Partition("gpu", "card", 2, 20), fixture.Partition("gpu-a", "card", 2, 10), fixture.Partition("gpu-b", "card", 2, 10),
			})
		}},
		"a removed device": {
			func(r *release) { r.Devices = r.Devices[1:] },
			"device:gpu", `device "gpu" of pool "p" is gone or renamed`,
		},
		"a renamed device": {
			func(r *release) { r.Devices[nic].Name = "eth" },
			"device:nic", `device "nic" of pool "p" is gone, and the new "eth" has its serial`,
		},
		"other hardware": {
			func(r *release) { fixture.SetString(&r.Devices[nic], "serial", "other") },
			"identity:nic", `device "nic" of pool "p" stands for other hardware, as its serial was "sn-nic" and is "other"`,
		},
		"a removed attribute": {
			func(r *release) {
				delete(r.Devices[0].Attributes, "model")
				delete(r.Devices[1].Attributes, "model")
			},
			"attribute:model", `device "gpu" of pool "p" has lost "model", which was a string: selectors that read it fail (and 1 more like it)`,
		},
		"a retyped attribute": {
			func(r *release) { fixture.SetString(&r.Devices[nic], "firmware", "1.2.3") },
			"attribute:firmware", `device "nic" of pool "p" has "firmware" as a string, which was a version`,
		},
		"a capacity that became an attribute": {
			func(r *release) {
				r.Devices[nic].Capacity = nil
				fixture.SetString(&r.Devices[nic], "memory", "16Gi")
			},
			"capacity:memory", `device "nic" of pool "p" has lost "memory", which was a capacity`,
		},
		"a changed taint key": {
			func(r *release) { r.Devices[nic].Taints[0].Key = "example.com/sick" },
			"taint:example.com/unhealthy", `device "nic" of pool "p" had the taint key example.com/unhealthy, which no device has now, while example.com/sick is new`,
		},
		"a partition without counters": {
			func(r *release) { r.Devices[2].ConsumesCounters = nil },
			"counters:gpu", `the devices ["gpu" "gpu-b"] of pool "p" can be allocated together`,
		},
		"a counter that lets in a third": {
			func(r *release) { r.SharedCounters[1] = fixture.CounterSet("bus", 1, 3) },
			"counters:bus", `the devices ["lane-0" "lane-1" "lane-2"] of pool "p" can be allocated together`,
		},
	}
	for publisher, publish := range publishers {
		for name, test := range tests {
			bubble(t, publisher+"/"+name, func(t *testing.T) {
				old := slicetest.New(t, slicetest.Options{Version: "1.37"})
				publish(t, old, split(lastRelease()))
				options := slicetest.UpgradeOptions{Baseline: save(t, old), IdentityAttribute: "serial"}

				r, next := &recorder{TB: t}, lastRelease()
				test.change(next)
				cluster := slicetest.New(r, slicetest.Options{Version: "1.37"})
				publish(t, cluster, split(next))
				check := func() { cluster.Node().CheckUpgrade(options) }
				if test.name != "" {
					assert.Contains(t, r.failure(check), "\n  ["+test.name+"] "+test.harm)
					options.Accept = []string{test.name}
				}
				assert.Empty(t, r.failure(check))
			})
		}
	}
}

func TestTheDriversOwnDomainIsNoChange(t *testing.T) {
	bubble(t, "serial", func(t *testing.T) {
		publish := func(attribute resourceapi.QualifiedName) *slicetest.Cluster {
			cluster := slicetest.New(t, slicetest.Options{Version: "1.37"})
			attributes := map[resourceapi.QualifiedName]resourceapi.DeviceAttribute{attribute: {StringValue: new("1")}}
			store(t, cluster, spec{Devices: []resourceapi.Device{{Name: "gpu", Attributes: attributes}}})
			return cluster
		}
		options := slicetest.UpgradeOptions{Baseline: save(t, publish("serial")), IdentityAttribute: "serial"}
		assert.NotZero(t, publish(driver+"/serial").Node().CheckUpgrade(options).Writes)
	})
}

func TestCheckUpgradeAcrossTheLayoutsOfCounters(t *testing.T) {
	bubble(t, "1.34 to 1.37", func(t *testing.T) {
		all := lastRelease()
		publish := func(version string) *slicetest.Cluster {
			gates := map[string]bool{"DRAPartitionableDevices": true, "DRADeviceTaints": true}
			cluster := slicetest.New(t, slicetest.Options{Version: version, FeatureGates: gates})
			publishInventory(t, cluster, resourceslice.Inventory{Devices: all.Devices, SharedCounters: all.SharedCounters})
			return cluster
		}
		options := slicetest.UpgradeOptions{Baseline: save(t, publish("1.34"))}
		assert.NotZero(t, publish("1.37").Node().CheckUpgrade(options).Writes)
	})
}

func TestCheckUpgradeOfACentralController(t *testing.T) {
	for name, parent := range map[string]*resourceslice.Owner{
		"no owner": nil,
		"a class":  {APIVersion: "resource.k8s.io/v1", Kind: "DeviceClass", Name: "fabric", UID: "uid"},
	} {
		bubble(t, name, func(t *testing.T) {
			r := &recorder{TB: t}
			publish := func(pool string) *slicetest.Cluster {
				cluster := slicetest.New(r, slicetest.Options{Version: "1.37"})
				c, err := resourceslice.StartController(t.Context(), resourceslice.Options{
					DriverName: driver, KubeClient: cluster.Client(), Owner: parent, Resources: fixture.Only(pool, fixture.SharedPool(1, 2)),
				})
				require.NoError(t, err)
				t.Cleanup(c.Stop)
				return cluster
			}
			options := slicetest.UpgradeOptions{Baseline: save(t, publish("rack-1"))}
			renamed := publish("fabric/rack-1").Node()
			var takeover slicetest.Takeover
			assert.Contains(t, r.failure(func() { takeover = renamed.CheckUpgrade(options) }), "[pool:rack-1]")
			assert.GreaterOrEqual(t, takeover.Writes, 2, "the old pool goes, and the new one comes")
		})
	}
}

func TestCheckUpgradePlaysTheTakeover(t *testing.T) {
	devices := fixture.Devices("gpu", 4)
	cut := func(parts ...[]resourceapi.Device) (pool resourceslice.Pool) {
		for _, part := range parts {
			pool.Slices = append(pool.Slices, resourceslice.Slice{Devices: part})
		}
		return pool
	}
	for from, publishOld := range publishers {
		for to, publish := range publishers {
			bubble(t, from+" to "+to, func(t *testing.T) {
				old := slicetest.New(t, slicetest.Options{Version: "1.37"})
				publishOld(t, old, cut(devices[:3]))
				options := slicetest.UpgradeOptions{Baseline: save(t, old)}
				takeOver := func(pool resourceslice.Pool) slicetest.Takeover {
					cluster := slicetest.New(t, slicetest.Options{Version: "1.37", NodeName: "other"})
					publish(t, cluster, pool)
					takeover := cluster.Node().CheckUpgrade(options)
					attached := slicetest.Attach(t, cluster.Client(), slicetest.AttachOptions{NodeName: "other"})
					assert.Equal(t, takeover, attached.Node().CheckUpgrade(options))
					return takeover
				}
				assert.Zero(t, takeOver(cut(devices[:3])))
				assert.Equal(t, slicetest.Takeover{Writes: 1}, takeOver(cut(devices)))
				recut := takeOver(cut(devices[:2], devices[2:]))
				assert.GreaterOrEqual(t, recut.Writes, 2)
				assert.Equal(t, []string{"p"}, recut.UnusablePools)
			})
		}
	}
}

func TestAnInventoryTakesOverWithoutCuttingAnew(t *testing.T) {
	bubble(t, "two slices that would fit into one", func(t *testing.T) {
		old, pool := slicetest.New(t, slicetest.Options{Version: "1.37"}), fixture.Pool(2, 2)
		publishers["upstream"](t, old, pool)
		cluster := slicetest.New(t, slicetest.Options{Version: "1.37"})
		publishInventory(t, cluster, resourceslice.Inventory{Devices: slices.Concat(pool.Slices[0].Devices, pool.Slices[1].Devices)})
		assert.Zero(t, cluster.Node().CheckUpgrade(slicetest.UpgradeOptions{Baseline: save(t, old)}))
	})
}

func TestABaselineIsTheSameEachTime(t *testing.T) {
	for name, publish := range publishers {
		bubble(t, name, func(t *testing.T) {
			write := func() string {
				cluster := slicetest.New(t, slicetest.Options{Version: "1.37"})
				publish(t, cluster, split(lastRelease()))
				text, err := os.ReadFile(save(t, cluster))
				require.NoError(t, err)
				return string(text)
			}
			first := write()
			time.Sleep(time.Second)
			assert.Equal(t, first, write())
		})
	}
}

func TestABaselineFromProduction(t *testing.T) {
	const dump = "testdata/production.yaml"
	type options = slicetest.UpgradeOptions
	tests := map[string]struct {
		pool    string
		options options
		want    string
	}{
		"a pool that is named after the node": {"node", options{Baseline: dump, BaselineNode: "worker-1", IdentityAttribute: driver + "/serial"}, ""},
		"a renamed pool": {
			"gpus", options{Baseline: dump, BaselineNode: "worker-1"},
			`[pool:node] pool "node" is gone, and its device "gpu" is now in pool "gpus"`,
		},
		"an accepted prefix":   {"gpus", options{Baseline: dump, BaselineNode: "worker-1", Accept: []string{"pool:*"}}, ""},
		"a needless exception": {"node", options{Baseline: dump, BaselineNode: "worker-1", Accept: []string{"pool:*"}}, `"pool:*", which fits no change`},
		"several nodes":        {"node", options{Baseline: dump}, "set BaselineNode to one of: worker-1, worker-2"},
		"an unknown node":      {"node", options{Baseline: dump, BaselineNode: "typo"}, `no slices of node "typo"`},
		"an incomplete pool":   {"node", options{Baseline: dump, BaselineNode: "worker-2"}, `1 slices of pool "worker-2", which should have 2`},
		"an unknown attribute": {"node", options{Baseline: dump, BaselineNode: "worker-1", IdentityAttribute: "typo"}, `IdentityAttribute "typo"`},
		"no file":              {"node", options{Baseline: "testdata/none.yaml"}, "run the test with -slicetest.update"},
		"no path":              {"node", options{}, "UpgradeOptions.Baseline is required"},
	}
	for name, test := range tests {
		bubble(t, name, func(t *testing.T) {
			r := &recorder{TB: t}
			cluster := slicetest.New(r, slicetest.Options{Version: "1.37"})
			store(t, cluster, spec{Pool: resourceapi.ResourcePool{Name: test.pool}, Devices: []resourceapi.Device{fixture.Device("gpu")}})
			message := r.failure(func() { cluster.Node().CheckUpgrade(test.options) })
			assert.Equal(t, test.want == "", message == "", message)
			assert.Contains(t, message, test.want)
		})
	}
}
