package integration

import (
	"context"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	rbacv1 "k8s.io/api/rbac/v1"
	resourceapi "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/dynamic-resource-allocation/kubeletplugin"
	healthapi "k8s.io/kubelet/pkg/apis/dra-health/v1"
	registerapi "k8s.io/kubelet/pkg/apis/pluginregistration/v1"

	"github.com/slicekeeper/slicekeeper/internal/testcluster/fixture"
	"github.com/slicekeeper/slicekeeper/nodeplugin"
	"github.com/slicekeeper/slicekeeper/resourceslice"
	"github.com/slicekeeper/slicekeeper/test/integration/controlplane"
)

type idleDriver struct{ kubeletplugin.DRAPlugin }

func (idleDriver) HandleError(context.Context, error, string) {}

// pluginNode is a node on which the test plays the kubelet.
type pluginNode struct {
	*scenario
	owner *resourceslice.Owner
	dir   string
}

func (s *scenario) pluginNode() *pluginNode {
	dir := must(os.MkdirTemp("", "plugin"))(s.T) // t.TempDir is too long for a socket.
	s.Cleanup(func() { assert.NoError(s, os.RemoveAll(dir)) })
	return &pluginNode{s, s.node("n"), dir}
}

func (n *pluginNode) startPlugin(config *rest.Config) (*nodeplugin.Plugin, error) {
	plugin, err := nodeplugin.Config{DeviceHealth: true}.Start(n.ctx(), idleDriver{},
		resourceslice.Options{DriverName: n.driver, KubeClient: kubernetes.NewForConfigOrDie(config), Owner: n.owner},
		kubeletplugin.RegistrarDirectoryPath(n.dir), kubeletplugin.PluginDataDirectoryPath(n.dir), kubeletplugin.RegistrarSocketFilename("reg.sock"))
	n.Cleanup(plugin.Stop)
	return plugin, err
}

func (n *pluginNode) dial(socket string) *grpc.ClientConn {
	conn := must(grpc.NewClient("unix://"+filepath.Join(n.dir, socket), grpc.WithTransportCredentials(insecure.NewCredentials())))(n.T)
	n.Cleanup(func() { _ = conn.Close() })
	return conn
}

func TestAPluginThatTheKubeletRejectsStaysOffOffer(t *testing.T) {
	n := newScenario(t).pluginNode()
	plugin := must(n.startPlugin(n.cp.Config))(t)
	require.NoError(t, plugin.UpdateInventory("p", resourceslice.Inventory{Devices: fixture.Devices("d", 100)}))
	require.NoError(t, plugin.Wait(n.ctx()))

	kubelet := registerapi.NewRegistrationClient(n.dial("reg.sock"))
	_, err := kubelet.NotifyRegistrationStatus(n.ctx(), &registerapi.RegistrationStatus{Error: "no common API version"})
	require.Error(t, err)
	assert.ErrorContains(t, plugin.Ready(nil), "no common API version")
	n.eventually("the slices are gone", func() bool { return len(n.pool("p")) == 0 })
	require.NoError(t, plugin.UpdateInventory("p", resourceslice.Inventory{Devices: fixture.Devices("d", 2)}))
	time.Sleep(quietPeriod)
	assert.Empty(t, n.pool("p"))

	must(kubelet.NotifyRegistrationStatus(n.ctx(), &registerapi.RegistrationStatus{PluginRegistered: true}))(t)
	require.NoError(t, plugin.Wait(n.ctx()))
	assert.Len(t, n.pool("p").Devices(), 2)
}

func TestAPluginWithoutRightsFailsToStart(t *testing.T) {
	n := newScenario(t).pluginNode()
	plugin, err := n.startPlugin(n.user())
	if err == nil { // The server took more than a second to say no.
		err = plugin.Wait(n.ctx())
	}
	assert.True(t, apierrors.IsForbidden(err), "%v", err)
}

func TestAPluginStartsDuringAnOutageAndOutlivesADenial(t *testing.T) {
	t.Parallel()
	n := scenarioOn(t, private(t, controlplane.Options{})).pluginNode()
	require.NoError(t, n.cp.StopAPIServer())
	plugin := must(n.startPlugin(n.user()))(t)
	require.NoError(t, plugin.UpdateInventory("p", resourceslice.Inventory{Devices: fixture.Devices("d", 2)}))
	require.Error(t, plugin.Ready(nil))

	require.NoError(t, n.cp.StartAPIServer(controlplane.Assets(), controlplane.Options{}))
	n.eventually("the plugin is denied", func() bool { return apierrors.IsForbidden(plugin.Ready(nil)) })
	n.grant("", sliceRights("list", "watch", "create", "update", "delete"),
		rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"nodes"}, Verbs: []string{"get"}})
	n.eventually("the plugin has caught up", func() bool { return plugin.Ready(nil) == nil })
	assert.Len(t, n.pool("p").Devices(), 2)
}

func TestOneHealthReportTakesAWholeGPUOffOffer(t *testing.T) {
	needsMinor(t, 35, "room for this many counters")
	n := newScenario(t).pluginNode()
	n.needsTaints()
	plugin := must(n.startPlugin(n.cp.Config))(t)
	require.NoError(t, plugin.ReportHealth(nodeplugin.HealthReport{Pool: "p", CounterSet: "gpu-0", Source: "xid", State: nodeplugin.HealthStateFatal, Message: "79"}))
	require.NoError(t, plugin.ReportHealth(nodeplugin.HealthReport{Pool: "p", CounterSet: "gpu-0", Source: "heat", State: nodeplugin.HealthStateHealthy}))
	devices, sets := fixture.GPUs(2)
	require.NoError(t, plugin.UpdateInventory("p", resourceslice.Inventory{Devices: devices, SharedCounters: sets}))
	require.NoError(t, plugin.Wait(n.ctx()))

	before := n.pool("p").Devices()
	assert.Equal(t, resourceapi.DeviceTaintEffectNoExecute, before[0].Taints[0].Effect)
	for device, want := range map[string]bool{"gpu-0": false, "gpu-0-part-24": false, "gpu-1": true} {
		assert.Equal(t, want, must(n.pool("p").CanAllocate(device))(t), device)
	}
	stream := must(healthapi.NewDRAResourceHealthClient(n.dial("dra.sock")).NodeWatchResources(n.ctx(), &healthapi.NodeWatchResourcesRequest{}))(t)
	counts := map[string]int{}
	for _, device := range must(stream.Recv())(t).GetDevices() {
		counts[device.GetHealth().String()+" "+device.GetMessage()]++
	}
	assert.Equal(t, map[string]int{"UNHEALTHY xid: 79": 26, "HEALTHY ": 26}, counts)

	plugin.Stop()
	n.wipe("")
	time.Sleep(time.Second) // A taint's time has whole seconds.
	plugin = must(n.startPlugin(n.cp.Config))(t)
	require.NoError(t, plugin.UpdateInventory("p", resourceslice.Inventory{Devices: devices, SharedCounters: sets}))
	require.NoError(t, plugin.Wait(n.ctx()))
	assert.Equal(t, before, n.pool("p").Devices())
}
