package integration

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	upstream "k8s.io/dynamic-resource-allocation/resourceslice"

	"github.com/slicekeeper/slicekeeper/internal/testcluster/fixture"
	"github.com/slicekeeper/slicekeeper/resourceslice"
	"github.com/slicekeeper/slicekeeper/test/integration/controlplane"
	"github.com/slicekeeper/slicekeeper/test/integration/judge"
	"github.com/slicekeeper/slicekeeper/test/integration/wire"
)

// richPool has values that the server respells or defaults.
func (s *scenario) richPool() resourceslice.Pool {
	pool := fixture.Pool(3, 2)
	pool.Slices[0].Devices[0].Capacity["speed"] = resourceapi.DeviceCapacity{Value: resource.MustParse("1500000m")}
	if s.cp.Minor > 32 {
		s.needsTaints()
		pool.Slices[1].Devices[0].Taints = []resourceapi.DeviceTaint{fixture.Unhealthy}
		timed := fixture.Unhealthy
		timed.TimeAdded = &metav1.Time{Time: time.Unix(1700000000, 700_000_000)}
		pool.Slices[2].Devices[0].Taints = []resourceapi.DeviceTaint{timed}
	}
	return pool
}

func TestRestartTakeoverAndRollbackCostNoWrites(t *testing.T) {
	t.Parallel()
	for _, order := range [][]string{{"ours", "ours"}, {"upstream", "ours"}, {"ours", "upstream"}} {
		t.Run(order[0]+" then "+order[1], func(t *testing.T) {
			s := newScenario(t)
			node, resources := s.node("a"), fixture.Only("p", s.richPool())
			run := func(kind string) (writes int) {
				if kind == "ours" {
					i := s.start(resourceslice.Options{Owner: node, Resources: resources})
					defer i.Stop()
					return i.settle()
				}
				controller, tap := s.startUpstream(upstream.Options{Owner: node, Resources: resources, SyncDelay: new(10 * time.Millisecond)})
				defer controller.Stop()
				s.eventually("the pool is stored", func() bool { return s.pool("p").Complete() })
				time.Sleep(quietPeriod)
				return tap.Writes()
			}
			assert.Equal(t, 3, run(order[0]))
			assert.Zero(t, run(order[1]))
		})
	}
}

func TestChangesThatKeepTheCountAreWrittenInPlace(t *testing.T) {
	t.Parallel()
	for name, change := range map[string]func(*resourceslice.Slice){
		"attributes": func(slice *resourceslice.Slice) { fixture.SetString(&slice.Devices[0], "model", "b") },
		"removals":   func(slice *resourceslice.Slice) { slice.Devices = slice.Devices[1:] },
		"additions": func(slice *resourceslice.Slice) {
			slice.Devices = append(slice.Devices, fixture.Device("new-"+slice.Devices[0].Name))
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScenario(t)
			pool := fixture.Pool(16, 2)
			plugin := s.publish(s.node("a"), pool)
			s.always(usable)

			change(&pool.Slices[3])
			change(&pool.Slices[11])
			require.NoError(t, plugin.UpdatePool("p", pool))
			assert.Equal(t, 2, plugin.settle())
			assert.EqualValues(t, 1, s.pool("p").Generation())
			assert.True(t, resourceslice.DevicesDeepEqual(pool.Slices[11].Devices, s.pool("p").Newest()[11].Spec.Devices))
		})
	}
}

func TestADeletedSliceIsRestoredWithOneWrite(t *testing.T) {
	s := newScenario(t)
	plugin := s.publish(s.node("a"), fixture.Pool(16, 2))
	require.NoError(t, s.slices.Delete(s.ctx(), s.pool("p")[5].Name, metav1.DeleteOptions{}))
	s.eventually("the pool is whole", func() bool { return s.pool("p").Complete() })
	assert.Equal(t, 1, plugin.settle())
	assert.EqualValues(t, 1, s.pool("p").Generation())
}

func TestAWipeIsRepairedWithoutWaitingForSyncDelay(t *testing.T) {
	s := newScenario(t)
	node := s.node("a")
	plugin := s.publish(node, fixture.Pool(8, 2))
	s.always(consistent)
	s.wipe(node.Name)
	s.eventually("the pool is whole", func() bool { return s.pool("p").Complete() && plugin.Ready(nil) == nil })
	assert.Equal(t, 8, plugin.Writes())
	assert.Empty(t, plugin.reported())
}

func TestADroppedFieldIsReportedOnceAndCostsNoWrites(t *testing.T) {
	t.Parallel()
	cp := shared
	if cp.Minor >= 38 { // Older servers drop the field by default.
		cp = private(t, controlplane.Options{Gates: map[string]bool{"DRAOptionalNodeOperations": false}})
	}
	s := scenarioOn(t, cp)
	pool := fixture.Pool(2, 1)
	pool.Slices[1].SkipNodeOperations = []resourceapi.SkipNodeOperation{resourceapi.SkipNodeOperationAll}
	options := resourceslice.Options{Owner: s.node("a"), Resources: fixture.Only("p", pool), SyncDelay: new(50 * time.Millisecond)}
	plugin := s.start(options)

	var dropped *resourceslice.DroppedFieldsError
	require.ErrorAs(t, plugin.Wait(s.ctx()), &dropped)
	assert.Equal(t, 1, dropped.SliceIndex)
	assert.Equal(t, []string{"DRAOptionalNodeOperations"}, dropped.DisabledFeatures())
	assert.Equal(t, resourceslice.StateDegraded, plugin.Status().Pools["p"].State)
	require.ErrorAs(t, plugin.Ready(nil), &dropped)

	plugin.Reset()
	for range 20 {
		plugin.Update(fixture.Only("p", pool))
		require.ErrorAs(t, plugin.Wait(s.ctx()), &dropped)
	}
	time.Sleep(quietPeriod)
	assert.Zero(t, plugin.Writes())
	assert.Len(t, plugin.reported(), 1)

	plugin.Stop()
	restarted := s.start(options)
	require.ErrorAs(t, restarted.Wait(s.ctx()), &dropped)
	assert.Zero(t, restarted.Writes())
}

func TestEveryFieldIsPublishedOnEveryAPIVersion(t *testing.T) {
	t.Parallel()
	needsMinor(t, 37, "server with all versions and fields")
	for _, version := range []string{"v1", "v1beta2", "v1beta1"} {
		t.Run(version, func(t *testing.T) {
			if version == "v1beta1" && shared.Minor >= 38 {
				t.Skip("Kubernetes 1.38 no longer serves v1beta1")
			}
			cp := private(t, controlplane.Options{
				Flags: map[string]string{"runtime-config": "resource.k8s.io/v1=true,resource.k8s.io/v1beta2=true,resource.k8s.io/v1beta1=true"},
				Gates: map[string]bool{
					"DRAOptionalNodeOperations": true, "DRAPartitionableDevicesType": true, "DRAResourcePoolStatus": true,
					"DRADeviceCompatibilityGroups": true, "DRANodeAllocatableResources": true,
				},
			})
			s := scenarioOn(t, cp)
			device := withList(fixture.Partition("d", "set", 1, 1))
			device.ConsumesCounters[0].CompatibilityGroups = []string{"group"}
			device.Taints, device.NodeSelector = []resourceapi.DeviceTaint{fixture.Unhealthy}, fixture.Selector("rack", "a")
			device.BindsToNode, device.BindingConditions, device.BindingFailureConditions = new(true), []string{"up"}, []string{"down"}
			device.AllowMultipleAllocations = new(true)
			device.Capacity["slots"] = resourceapi.DeviceCapacity{Value: resource.MustParse("4"), RequestPolicy: &resourceapi.CapacityRequestPolicy{Default: new(resource.MustParse("1"))}}
			device.NodeAllocatableResources = map[corev1.ResourceName]resourceapi.NodeAllocatableResource{
				corev1.ResourceCPU: {Mapping: &resourceapi.NodeAllocatableMapping{DeviceMultiplier: new(resource.MustParse("2"))}},
			}
			sets := []resourceapi.CounterSet{fixture.CounterSet("set", 1, 1)}
			template := resourceslice.Slice{
				PartitionTypeAttribute: new(resourceapi.FullyQualifiedName(s.driver + "/model")),
				SkipNodeOperations:     []resourceapi.SkipNodeOperation{resourceapi.SkipNodeOperationAll},
			}

			i, options := s.options(cp.Config, resourceslice.Options{})
			i.Intercept(onlyVersion(version))
			i.run(options)
			require.NoError(t, i.UpdateInventory("p", resourceslice.Inventory{
				Devices: []resourceapi.Device{device}, SharedCounters: sets, PerDeviceNodeSelection: true, Template: template,
			}))
			require.NoError(t, i.Wait(s.ctx()))
			assert.True(t, slices.ContainsFunc(i.Requests(), func(r wire.Request) bool { return r.IsWrite() && strings.Contains(r.Path, "/"+version+"/") }))

			stored := s.pool("p").Newest()
			require.Len(t, stored, 2)
			assert.Len(t, stored[0].Spec.SharedCounters, 1)
			assert.True(t, resourceslice.DevicesDeepEqual([]resourceapi.Device{device}, stored[1].Spec.Devices))
			assert.Equal(t, template.PartitionTypeAttribute, stored[1].Spec.PartitionTypeAttribute)
			assert.Equal(t, template.SkipNodeOperations, stored[1].Spec.SkipNodeOperations)

			s.wipe("")
			s.eventually("the watch on this version leads to a repair", func() bool { return s.pool("p").Complete() })
		})
	}
}

// onlyVersion hides the other versions of the API from a client.
func onlyVersion(version string) wire.Interceptor {
	return func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		if strings.Contains(r.URL.Path, resourceapi.GroupName) && !strings.Contains(r.URL.Path, "/"+version+"/") {
			return wire.Reply(r, http.StatusNotFound, metav1.StatusReasonNotFound), nil
		}
		return next.RoundTrip(r)
	}
}

func TestATaintKeepsItsTimeAndOthersMetadataSurvives(t *testing.T) {
	s := newScenario(t)
	s.needsTaints()
	pool := fixture.Pool(2, 2)
	pool.Slices[0].Devices[1].Taints = []resourceapi.DeviceTaint{fixture.Unhealthy}
	node := s.node("a")
	s.publish(node, pool).Stop()
	long := metav1.NewTime(time.Unix(1700000000, 0))
	s.edit(s.pool("p").Newest()[0], func(slice *resourceapi.ResourceSlice) {
		slice.Labels, slice.Annotations = map[string]string{"a": "b"}, map[string]string{"c": "d"}
		slice.Spec.Devices[1].Taints[0].TimeAdded = &long
	})

	// The tainted device changes slice, which takes a new generation.
	pool.Slices[0].Devices[1], pool.Slices[1].Devices[1] = pool.Slices[1].Devices[1], pool.Slices[0].Devices[1]
	s.publish(node, pool)
	stored := s.pool("p").Newest()
	assert.EqualValues(t, 2, stored.Generation())
	assert.True(t, long.Equal(stored[1].Spec.Devices[1].Taints[0].TimeAdded))
	assert.Equal(t, map[string]string{"a": "b"}, stored[0].Labels)
	assert.Equal(t, map[string]string{"c": "d"}, stored[0].Annotations)

	s.wipe(node.Name)
	s.eventually("the pool is whole", func() bool { return s.pool("p").Complete() })
	assert.True(t, long.Equal(s.pool("p").Newest()[1].Spec.Devices[1].Taints[0].TimeAdded))
}

func TestASliceThatAFinalizerHoldsOffersNothing(t *testing.T) {
	s := newScenario(t)
	plugin := s.publish(s.node("a"), fixture.Pool(2, 2))
	held := s.pool("p").Newest()[1]
	s.edit(held, func(slice *resourceapi.ResourceSlice) { slice.Finalizers = []string{"example.com/hold"} })

	require.NoError(t, plugin.UpdatePool("p", fixture.Pool(1, 2)))
	plugin.settle()
	assert.Equal(t, []string{"s0-0", "s0-1"}, s.names("p"))

	plugin.RemovePool("p")
	s.eventually("no device is left", func() bool { return len(s.names("p")) == 0 })
	assert.Len(t, s.pool("p"), 2, "the older generation must not come back to life")
	s.edit(held, func(slice *resourceapi.ResourceSlice) { slice.Finalizers = nil })
	plugin.settle()
	assert.Empty(t, s.pool("p"))
	assert.Empty(t, plugin.reported())
}

func TestADeviceLeavesOnePoolBeforeItArrivesInAnother(t *testing.T) {
	s := newScenario(t)
	central := s.start(resourceslice.Options{})
	s.always(func(e judge.Event, pool func(string) judge.Pool) error {
		for _, name := range fixture.Names(pool("a").Devices()) {
			if slices.Contains(fixture.Names(pool("b").Devices()), name) {
				return fmt.Errorf("%s is in both pools", name)
			}
		}
		return e.Pool.Consistent()
	})
	x, y := fixture.Devices("x", 2), fixture.Devices("y", 2)
	for _, step := range [][2][]resourceapi.Device{{x, y}, {y, x}, {nil, slices.Concat(x, y)}, {x, y}, {y, nil}, {nil, y}} {
		pools := map[string]resourceslice.Pool{}
		for i, name := range []string{"a", "b"} {
			if step[i] != nil {
				pools[name] = resourceslice.Pool{AllNodes: true, Slices: []resourceslice.Slice{{Devices: step[i]}}}
			}
		}
		require.NoError(t, central.PublishResources(s.ctx(), resourceslice.DriverResources{Pools: pools}))
		central.settle()
		assert.Equal(t, fixture.Names(step[0]), s.names("a"))
		assert.Equal(t, fixture.Names(step[1]), s.names("b"))
	}
	assert.NoError(t, errors.Join(central.reported()...))
}
