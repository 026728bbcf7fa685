package slicetest_test

import (
	"context"
	"errors"
	"net"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/dynamic-resource-allocation/kubeletplugin"

	"github.com/slicekeeper/slicekeeper/internal/testcluster/fixture"
	"github.com/slicekeeper/slicekeeper/nodeplugin"
	"github.com/slicekeeper/slicekeeper/owner"
	"github.com/slicekeeper/slicekeeper/resourceslice"
	"github.com/slicekeeper/slicekeeper/slicetest"
)

// plugin prepares any device but s0-1. It embeds the interface, which gains methods with each release.
type plugin struct {
	kubeletplugin.DRAPlugin
	unprepared chan types.UID
}

func (plugin) HandleError(context.Context, error, string) {}

func (plugin) PrepareResourceClaims(_ context.Context, claims []*resourceapi.ResourceClaim) (map[types.UID]kubeletplugin.PrepareResult, error) {
	got := claims[0].Status.Allocation.Devices.Results[0]
	result := kubeletplugin.PrepareResult{Devices: []kubeletplugin.Device{{PoolName: got.Pool, DeviceName: got.Device, CDIDeviceIDs: []string{"d.example/gpu=" + got.Device}}}}
	if got.Device == "s0-1" {
		result = kubeletplugin.PrepareResult{Err: errors.New("it is on fire")}
	}
	return map[types.UID]kubeletplugin.PrepareResult{claims[0].UID: result}, nil
}

func (p plugin) UnprepareResourceClaims(_ context.Context, claims []kubeletplugin.NamespacedObject) (map[types.UID]error, error) {
	select {
	case p.unprepared <- claims[0].UID:
		return map[types.UID]error{claims[0].UID: nil}, nil
	default:
		return nil, nil
	}
}

func TestTheKubeletRegistersAPluginAndPreparesClaims(t *testing.T) {
	cluster, p := slicetest.New(t, slicetest.Options{Version: "1.37"}), plugin{unprepared: make(chan types.UID, 1)}
	node, kubelet := cluster.Node(), cluster.Node().Kubelet()
	running, err := nodeplugin.Start(t.Context(), p,
		resourceslice.Options{DriverName: driver, KubeClient: cluster.Client(), Owner: owner.Node(node.Name())},
		kubeletplugin.RegistrarDirectoryPath(kubelet.Dir()), kubeletplugin.PluginDataDirectoryPath(kubelet.Dir()))
	require.NoError(t, err)
	defer running.Stop()
	require.NoError(t, running.PublishResources(t.Context(), *fixture.Only("p", fixture.Pool(1, 3))))
	node.WaitForOffer("s0-0", "s0-1", "s0-2")
	claim := node.Use("s0-0")
	_, err = kubelet.Prepare(claim)
	require.ErrorContains(t, err, `driver "d.example" is not registered`)

	kubelet.Register(driver)
	assert.True(t, running.RegistrationStatus().GetPluginRegistered())
	devices, err := kubelet.Prepare(claim)
	require.NoError(t, err)
	require.Len(t, devices, 1)
	assert.Equal(t, []string{"d.example/gpu=s0-0"}, devices[0].CdiDeviceIds)
	_, err = kubelet.Prepare(node.Use("s0-1"))
	require.EqualError(t, err, `prepare claim "slicetest-2": driver "d.example": it is on fire`)

	before := cluster.Slices()[0].UID
	kubelet.Restart()
	node.WaitForOffer("s0-2")
	assert.NotEqual(t, before, cluster.Slices()[0].UID)
	require.NoError(t, kubelet.Unprepare(claim))
	require.ErrorContains(t, kubelet.Unprepare(claim), "the answer leaves the claim out")
	assert.Equal(t, claim.UID, <-p.unprepared)
}

func startHelper(t *testing.T, cluster *slicetest.Cluster, p plugin, options ...kubeletplugin.Option) *kubeletplugin.Helper {
	dir := cluster.Node().Kubelet().Dir()
	helper, err := kubeletplugin.Start(t.Context(), p, append([]kubeletplugin.Option{
		kubeletplugin.DriverName(driver), kubeletplugin.KubeClient(cluster.Client()), kubeletplugin.NodeName(cluster.Node().Name()),
		kubeletplugin.RegistrarDirectoryPath(dir), kubeletplugin.PluginDataDirectoryPath(dir),
	}, options...)...)
	require.NoError(t, err)
	t.Cleanup(helper.Stop)
	return helper
}

func TestTheKubeletServesUpstreamsHelper(t *testing.T) {
	cluster := slicetest.New(t, slicetest.Options{Version: "1.34"})
	node, kubelet := cluster.Node(), cluster.Node().Kubelet()
	helper := startHelper(t, cluster, plugin{})
	kubelet.Register(driver)
	require.NoError(t, helper.PublishResources(t.Context(), *fixture.Only("p", fixture.Pool(1, 1))))
	node.WaitForOffer("s0-0")
	devices, err := kubelet.Prepare(node.Use("s0-0"))
	require.NoError(t, err)
	assert.Len(t, devices, 1)
}

func TestTheKubeletFollowsARollingUpdateAndItsRollback(t *testing.T) {
	cluster := slicetest.New(t, slicetest.Options{Version: "1.37"})
	kubelet := cluster.Node().Kubelet()
	store(t, cluster, spec{Devices: fixture.Devices("d", 1)})
	claim := cluster.Node().Use("d-0")
	older, newer := plugin{unprepared: make(chan types.UID, 2)}, plugin{unprepared: make(chan types.UID, 2)}
	startHelper(t, cluster, older, kubeletplugin.RollingUpdate("a"))
	kubelet.Register(driver)
	update := startHelper(t, cluster, newer, kubeletplugin.RollingUpdate("b"))
	kubelet.Register(driver)
	assert.True(t, update.RegistrationStatus().GetPluginRegistered())
	require.NoError(t, kubelet.Unprepare(claim))
	assert.Len(t, newer.unprepared, 1)

	update.Stop()
	require.NoError(t, kubelet.Unprepare(claim))
	assert.Len(t, older.unprepared, 1)
}

func TestTheKubeletRestartsWithoutAPluginThatHasStopped(t *testing.T) {
	cluster := slicetest.New(t, slicetest.Options{Version: "1.37"})
	kubelet, helper := cluster.Node().Kubelet(), startHelper(t, cluster, plugin{})
	kubelet.Register(driver)
	store(t, cluster, spec{Devices: fixture.Devices("d", 1)})
	claim := cluster.Node().Use("d-0")
	helper.Stop()
	kubelet.Restart()
	assert.Empty(t, cluster.Slices())
	assert.ErrorContains(t, kubelet.Unprepare(claim), "is not registered")
}

// counting is a listener that counts its open connections.
type counting struct {
	net.Listener
	open *atomic.Int32
}

func (c counting) Accept() (net.Conn, error) {
	conn, err := c.Listener.Accept()
	if err != nil {
		return nil, err
	}
	c.open.Add(1)
	return counted{Conn: conn, closed: sync.OnceFunc(func() { c.open.Add(-1) })}, nil
}

type counted struct {
	net.Conn
	closed func()
}

func (c counted) Close() error {
	c.closed()
	return c.Conn.Close()
}

// Package nodeplugin withdraws its slices from a kubelet that is not.
func TestTheKubeletStaysConnected(t *testing.T) {
	cluster := slicetest.New(t, slicetest.Options{Version: "1.37"})
	var open atomic.Int32
	apart := filepath.Join(cluster.Node().Kubelet().Dir(), "data") // The search for plugins connects too.
	require.NoError(t, os.Mkdir(apart, 0o700))
	startHelper(t, cluster, plugin{}, kubeletplugin.PluginDataDirectoryPath(apart), kubeletplugin.PluginListener(func(ctx context.Context, path string) (net.Listener, error) {
		listener, err := new(net.ListenConfig).Listen(ctx, "unix", path)
		return counting{Listener: listener, open: &open}, err
	}))
	cluster.Node().Kubelet().Register(driver)
	assert.Positive(t, open.Load())
}

func TestTheKubeletSaysWhereItFoundNoPlugin(t *testing.T) {
	bubble(t, "without sockets, the clock can be fake", func(t *testing.T) {
		r := &recorder{TB: t}
		kubelet := slicetest.New(r, slicetest.Options{Version: "1.37"}).Node().Kubelet()
		assert.Contains(t, r.failure(func() { kubelet.Register(driver) }), `no DRA plugin of driver "d.example" has a registration socket in `+kubelet.Dir())
	})
}
