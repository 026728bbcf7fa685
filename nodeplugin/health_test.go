package nodeplugin_test

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"

	"k8s.io/apimachinery/pkg/runtime"
	clienttesting "k8s.io/client-go/testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/dynamic-resource-allocation/kubeletplugin"
	healthapi "k8s.io/kubelet/pkg/apis/dra-health/v1alpha1"
	registerapi "k8s.io/kubelet/pkg/apis/pluginregistration/v1"

	"github.com/slicekeeper/slicekeeper/internal/testcluster/fixture"
	"github.com/slicekeeper/slicekeeper/nodeplugin"
	"github.com/slicekeeper/slicekeeper/owner"
	"github.com/slicekeeper/slicekeeper/resourceslice"
	"github.com/slicekeeper/slicekeeper/slicetest"
)

var withHealth = nodeplugin.Config{DeviceHealth: true}

func (p *pod) report(state nodeplugin.HealthState, devices ...string) {
	require.NoError(p.t, p.ReportHealth(nodeplugin.HealthReport{Pool: "n", Devices: devices, Source: "ecc", State: state}))
}

// health returns the first message of a new stream.
func (p *pod) health() map[string]string {
	ctx, cancel := context.WithTimeout(p.t.Context(), timeout)
	defer cancel()
	stream, err := healthapi.NewDRAResourceHealthClient(p.service()).NodeWatchResources(ctx, &healthapi.NodeWatchResourcesRequest{})
	require.NoError(p.t, err)
	response, err := stream.Recv()
	require.NoError(p.t, err)
	health := map[string]string{}
	for _, device := range response.GetDevices() {
		health[device.GetDevice().GetDeviceName()] = device.GetHealth().String()
	}
	return health
}

func TestAReportOutlastsScansAndRestarts(t *testing.T) {
	p := newNode(t).start(withHealth, "a")
	info, err := registerapi.NewRegistrationClient(p.dial(p.registrationSocket())).GetInfo(t.Context(), &registerapi.InfoRequest{})
	require.NoError(t, err)
	assert.Contains(t, info.GetSupportedVersions(), "v1alpha1.DRAResourceHealth")

	p.report(nodeplugin.HealthStateFatal, "b")
	assert.Equal(t, map[string]string{"b": "UNHEALTHY"}, p.health())
	p.scan("a")
	p.Stop()
	assert.ErrorIs(t, p.ReportHealth(nodeplugin.HealthReport{}), resourceslice.ErrStopped)

	p = p.start(withHealth, "b")
	p.scan("a", "b")
	assert.Equal(t, []string{"a", "b health.d.example/ecc"}, p.published())
	assert.Equal(t, map[string]string{"a": "HEALTHY", "b": "UNHEALTHY"}, p.health())

	p.report(nodeplugin.HealthStateHealthy, "b")
	assert.Equal(t, []string{"a", "b"}, p.settled())
	assert.Equal(t, map[string]string{"a": "HEALTHY", "b": "HEALTHY"}, p.health())
}

func TestBadNewsReachesAnEarlierInstancesSlicesBeforeTheFirstScan(t *testing.T) {
	for name, before := range map[string]func(*pod){
		"nothing":      func(*pod) {},
		"another pool": func(p *pod) { require.NoError(p.t, p.UpdatePool("other", resourceslice.Pool{})) },
		"its name":     func(p *pod) { p.RemovePoolsExcept("n") },
	} {
		t.Run(name, func(t *testing.T) {
			p := newNode(t).start(withHealth, "a")
			scan := inventory("a", "b")
			scan.Devices = append(scan.Devices, fixture.Partition("part", "gpu", 1, 1))
			scan.SharedCounters = []resourceapi.CounterSet{fixture.CounterSet("gpu", 1, 1)}
			require.NoError(t, p.UpdateInventory("n", scan))
			p.settled()
			p.Stop()

			p = p.start(withHealth, "b")
			before(p)
			p.report(nodeplugin.HealthStateUnhealthy, "b")
			require.NoError(t, p.ReportHealth(nodeplugin.HealthReport{Pool: "n", CounterSet: "gpu", Source: "bus", State: nodeplugin.HealthStateFatal}))
			assert.Equal(t, []string{"a", "b health.d.example/ecc", "part health.d.example/bus"}, p.settled())
			assert.NotContains(t, p.Status().Pools, "n")

			p.report(nodeplugin.HealthStateHealthy, "b")
			require.NoError(t, p.UpdateInventory("n", scan))
			assert.Equal(t, []string{"a", "b", "part health.d.example/bus"}, p.settled())
			assert.Empty(t, p.driver.errs)
		})
	}
}

func TestBadNewsBeforeTheFirstScanFreesNoCounter(t *testing.T) {
	for _, version := range []string{"1.34", "1.37"} {
		t.Run(version, func(t *testing.T) {
			// 1.34 drops taints.
			cluster := slicetest.New(t, slicetest.Options{Version: version, FeatureGates: map[string]bool{"DRAPartitionableDevices": true}})
			node := cluster.Node()
			start := func() *nodeplugin.Plugin {
				plugin, err := withHealth.Start(t.Context(), &driver{},
					resourceslice.Options{DriverName: "d.example", KubeClient: cluster.Client(), Owner: owner.Node(node.Name())},
					kubeletplugin.RegistrarDirectoryPath(node.Kubelet().Dir()), kubeletplugin.PluginDataDirectoryPath(node.Kubelet().Dir()))
				require.NoError(t, err)
				t.Cleanup(plugin.Stop)
				return plugin
			}
			plugin := start()
			require.NoError(t, plugin.UpdateInventory("n", resourceslice.Inventory{
				Devices:        []resourceapi.Device{fixture.Partition("used", "gpu", 1, 1), fixture.Partition("overlap", "gpu", 1, 1), fixture.Device("sick"), fixture.Device("well")},
				SharedCounters: []resourceapi.CounterSet{fixture.CounterSet("gpu", 1, 1)},
			}))
			require.NoError(t, plugin.Wait(t.Context()))
			node.Use("used")
			plugin.Stop()

			plugin = start()
			require.NoError(t, plugin.ReportHealth(nodeplugin.HealthReport{Pool: "n", Devices: []string{"used", "sick"}, Source: "ecc", State: nodeplugin.HealthStateUnhealthy}))
			require.NoError(t, plugin.Wait(t.Context()))
			assert.False(t, node.CanAllocate("sick"))
			assert.False(t, node.CanAllocate("overlap"))
			assert.True(t, node.CanAllocate("well"))
		})
	}
}

func TestARestartWritesOnlyTheTaintsThatAreLacking(t *testing.T) {
	n := newNode(t)
	p := n.start(withHealth, "a")
	require.NoError(t, p.UpdatePool("n", fixture.Pool(1, resourceapi.ResourceSliceMaxDevices)))
	p.settled()
	var stopping atomic.Bool
	stopping.Store(true)
	n.client.PrependReactor("*", "resourceslices", func(clienttesting.Action) (bool, runtime.Object, error) { return stopping.Load(), nil, errUnreachable })
	p.report(nodeplugin.HealthStateUnhealthy, "s0-7")
	p.Stop()
	stopping.Store(false)
	require.Contains(t, n.published(), "s0-7")

	p = n.start(withHealth, "b")
	assert.Contains(t, p.settled(), "s0-7 health.d.example/ecc")
	assert.Len(t, n.published(), resourceapi.ResourceSliceMaxDevices, "the slice was too full for a taint")
	p.Stop()

	n.client.ClearActions()
	n.start(withHealth, "c").settled()
	for _, action := range n.client.Actions() {
		assert.Contains(t, []string{"get", "list", "watch"}, action.GetVerb())
	}
}

func TestAPodHearsOfACounterSetThatHasVanished(t *testing.T) {
	p := newNode(t).start(withHealth, "a")
	require.NoError(t, p.UpdateInventory("n", resourceslice.Inventory{
		Devices: []resourceapi.Device{fixture.Partition("part", "gpu", 1, 1)}, SharedCounters: []resourceapi.CounterSet{fixture.CounterSet("gpu", 1, 1)},
	}))
	p.use("part")
	p.scan()
	require.NoError(t, p.ReportHealth(nodeplugin.HealthReport{Pool: "n", CounterSet: "gpu", Source: "bus", State: nodeplugin.HealthStateFatal}))
	assert.Equal(t, map[string]string{"part": "UNHEALTHY"}, p.health())
}

func TestAReportTaintsAPoolWhoseSubmissionIsInvalid(t *testing.T) {
	p := newNode(t).start(withHealth, "a")
	p.scan("a", "b")
	require.Error(t, p.UpdateInventory("n", inventory("a", "b", "BAD")))
	p.report(nodeplugin.HealthStateUnhealthy, "b")
	p.awaitPublished("a", "b health.d.example/ecc")
}

func TestHealthIsOptIn(t *testing.T) {
	assert.ErrorContains(t, newNode(t).start(keep, "a").ReportHealth(nodeplugin.HealthReport{}), "Config.DeviceHealth")
}

// filter hands its update function to the test.
type filter chan func(resourceslice.FilterFunc, error)

func (f filter) Run(ctx context.Context, update func(resourceslice.FilterFunc, error)) {
	f <- update
	<-ctx.Done()
}

func (n *node) startFiltered(config nodeplugin.Config) (*pod, func(resourceslice.FilterFunc, error)) {
	f := make(filter, 1)
	n.filter = f
	return n.start(config, "a"), <-f
}

func TestHealthDoesNotDependOnTheDriversFilter(t *testing.T) {
	p, update := newNode(t).startFiltered(withHealth)
	rules := func(_ context.Context, _ string, device *resourceapi.Device) (string, error) {
		device.Taints = nil
		return map[string]string{"c": "spare"}[device.Name], nil
	}
	update(rules, nil)
	p.report(nodeplugin.HealthStateUnhealthy, "a")
	p.scan("a", "b", "c")
	assert.Equal(t, []string{"a health.d.example/ecc", "b"}, p.published())

	update(nil, assert.AnError)
	p.report(nodeplugin.HealthStateUnhealthy, "b")
	require.Eventually(t, func() bool { return slices.Contains(p.published(), "b health.d.example/ecc") }, timeout, poll)

	update(func(context.Context, string, *resourceapi.Device) (string, error) { return "", nil }, nil)
	p.report(nodeplugin.HealthStateHealthy, "b")
	assert.Equal(t, []string{"a health.d.example/ecc", "b", "c"}, p.settled())
}

func TestADeviceThatScansHaveLostIsNotHealthy(t *testing.T) {
	p := newNode(t).start(withHealth, "a")
	p.scan("used", "checked", "found")
	p.use("used")
	p.report(nodeplugin.HealthStateHealthy, "checked")
	p.scan("found")
	assert.Equal(t, map[string]string{"used": "UNKNOWN", "checked": "UNKNOWN", "found": "HEALTHY"}, p.health())
}

func TestReportsCanBeListedAndCleared(t *testing.T) {
	p := newNode(t).start(nodeplugin.Config{DeviceHealth: true, HealthSources: []nodeplugin.HealthSource{{Name: "xid", TaintKey: "d.example/xid"}}}, "a")
	p.scan("a", "b")
	reports := []nodeplugin.HealthReport{
		{Pool: "n", Devices: []string{"a"}, Source: "xid", State: nodeplugin.HealthStateFatal, TaintValue: "48"},
		{Pool: "n", Devices: []string{"b"}, Source: "xid", State: nodeplugin.HealthStateWarning, Message: "retried"},
	}
	require.NoError(t, errors.Join(p.ReportHealth(reports[0]), p.ReportHealth(reports[1])))
	assert.Equal(t, reports, p.HealthReports())
	assert.Equal(t, []string{"a d.example/xid", "b d.example/xid"}, p.settled())
	assert.Equal(t, map[string]string{"a": "UNHEALTHY", "b": "HEALTHY"}, p.health())

	require.NoError(t, p.ClearHealthReports(func(r nodeplugin.HealthReport) bool { return r.Devices[0] == "a" }))
	assert.Equal(t, reports[1:], p.HealthReports())
	require.NoError(t, p.ClearHealthReports(nil))
	assert.Equal(t, []string{"a", "b"}, p.settled())
}

func TestARollbackEndsTheTaintsOfASourceThatOnlyTheNewerReleaseHas(t *testing.T) {
	declaring := func(source string) nodeplugin.Config {
		return nodeplugin.Config{DeviceHealth: true, SingleWriter: true, HealthSources: []nodeplugin.HealthSource{{Name: source}}}
	}
	n := newNode(t)
	older := n.start(declaring("xid"), "a")
	older.scan("a")
	newer := n.start(declaring("ecc"), "b")
	newer.report(nodeplugin.HealthStateFatal, "a")
	n.awaitPublished("a health.d.example/ecc")
	newer.Stop()
	n.awaitPublished("a")
}
