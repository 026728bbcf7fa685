package integration

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"

	"github.com/slicekeeper/slicekeeper/internal/testcluster/fixture"
	"github.com/slicekeeper/slicekeeper/resourceslice"
	"github.com/slicekeeper/slicekeeper/test/integration/controlplane"
	"github.com/slicekeeper/slicekeeper/test/integration/judge"
)

func offered(pool judge.Pool) []string {
	return fixture.Names(slices.DeleteFunc(pool.Devices(), func(d resourceapi.Device) bool { return len(d.Taints) > 0 }))
}

func TestEachDroppedFieldFailsSafeAndNamesItsGate(t *testing.T) {
	t.Parallel()
	needsMinor(t, 34, "binding conditions")
	// From 1.38 on, binding conditions cannot be turned off.
	gates := map[string]bool{"DRAListTypeAttributes": false, "DRADeviceBindingConditions": shared.Minor >= 38}
	cp := private(t, controlplane.Options{Gates: gates})
	for gate, test := range map[string]struct {
		use  func([]resourceapi.Device)
		want []string
	}{
		"DRAListTypeAttributes": {func(d []resourceapi.Device) { d[2] = withList(d[2]) }, []string{"a", "b", "c"}},
		"DRADeviceBindingConditions": {func(d []resourceapi.Device) {
			d[2].BindingConditions, d[2].BindingFailureConditions = []string{"attached"}, []string{"failed"}
		}, []string{"a", "b"}},
		"DRADeviceCompatibilityGroups": {func(d []resourceapi.Device) {
			d[0].ConsumesCounters[0].CompatibilityGroups, d[1].ConsumesCounters[0].CompatibilityGroups = []string{"x"}, []string{"y"}
		}, []string{"c"}},
	} {
		t.Run(gate, func(t *testing.T) {
			if gates[gate] {
				t.Skipf("Kubernetes 1.%d cannot turn the gate off", cp.Minor)
			}
			s, spec := scenarioOn(t, cp), fixture.Sketch("S a:S b:S c")
			s.always(func(e judge.Event, _ func(string) judge.Pool) error {
				if names := offered(e.Pool); len(names) > 0 && !slices.Equal(names, test.want) {
					return fmt.Errorf("%v are on offer", names)
				}
				return nil
			})
			test.use(spec.Devices)
			central := s.start(resourceslice.Options{})
			require.NoError(t, central.UpdateInventory("p", resourceslice.Inventory{Devices: spec.Devices, SharedCounters: spec.SharedCounters, AllNodes: true}))
			var off *resourceslice.FeatureGateError
			require.ErrorAs(t, central.Wait(s.ctx()), &off)
			assert.Equal(t, gate, off.Gate)
			assert.Equal(t, test.want, offered(s.pool("p")))
			assert.Equal(t, resourceslice.StateDegraded, central.Status().Pools["p"].State)
		})
	}
}

func TestASickDeviceGoesWhenTaintsAreTurnedOff(t *testing.T) {
	t.Parallel()
	needsMinor(t, 33, "taints")
	gates := withoutTaints(t)
	s := scenarioOn(t, private(t, controlplane.Options{}))
	central := s.publish(nil, resourceslice.Pool{AllNodes: true, Slices: []resourceslice.Slice{{Devices: fixture.Sketch("a sick!").Devices}}})
	require.Equal(t, []string{"a", "sick"}, s.names("p"))

	require.NoError(t, s.cp.StopAPIServer())
	require.NoError(t, s.cp.StartAPIServer(controlplane.Assets(), controlplane.Options{Gates: gates}))
	assert.Equal(t, "DRADeviceTaints", awaitReport[*resourceslice.FeatureGateError](central).Gate)
	assert.Equal(t, []string{"a"}, s.names("p"))
}

func TestASliceThatIsTooLargeForEtcdLeavesThePoolUsable(t *testing.T) {
	s := newScenario(t)
	if !s.hasCounters() {
		t.Skip("the server has no node selection for each device")
	}
	devices := fixture.Devices("d", 128)
	for i := range devices {
		devices[i].NodeSelector = fixture.Selector(corev1.LabelHostname, "node")
		for host := range 700 * (i / 64) {
			hosts := &devices[i].NodeSelector.NodeSelectorTerms[0].MatchExpressions[0].Values
			*hosts = append(*hosts, fmt.Sprintf("node-%d.region-1.compute.example.com", host))
		}
	}
	slice := func(devices []resourceapi.Device) resourceslice.Slice {
		return resourceslice.Slice{PerDeviceNodeSelection: new(true), Devices: devices}
	}
	central := s.publish(nil, resourceslice.Pool{Slices: []resourceslice.Slice{slice(devices[:64])}})
	stop := s.always(usable)
	require.NoError(t, central.UpdatePool("p", resourceslice.Pool{Slices: []resourceslice.Slice{slice(devices[:64]), slice(devices[64:])}}))
	require.ErrorAs(t, central.Wait(s.ctx()), new(*resourceslice.RefusedError))
	stop()
	assert.Len(t, s.names("p"), 64)

	require.NoError(t, central.UpdateInventory("p", resourceslice.Inventory{PerDeviceNodeSelection: true, Devices: devices}))
	central.settle()
	assert.Len(t, s.names("p"), 128)
}
