package nodeplugin_test

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/dynamic-resource-allocation/kubeletplugin"
	draapi "k8s.io/kubelet/pkg/apis/dra/v1"
	registerapi "k8s.io/kubelet/pkg/apis/pluginregistration/v1"

	"github.com/slicekeeper/slicekeeper/internal/testcluster/fixture"
	"github.com/slicekeeper/slicekeeper/nodeplugin"
	"github.com/slicekeeper/slicekeeper/owner"
	"github.com/slicekeeper/slicekeeper/resourceslice"
)

const (
	timeout = 20 * time.Second
	poll    = 10 * time.Millisecond
)

// driver embeds the interface, which gains methods with each release.
type driver struct {
	kubeletplugin.DRAPlugin
	errs chan error
	// during runs in each Prepare and Unprepare, and decides their result.
	during func() error
}

func (d *driver) HandleError(_ context.Context, err error, _ string) {
	// The Helper reports this if it is stopped before its goroutines have begun to serve.
	if errors.Is(err, grpc.ErrServerStopped) {
		return
	}
	select {
	case d.errs <- err:
	default:
	}
}

func (d *driver) PrepareResourceClaims(_ context.Context, claims []*resourceapi.ResourceClaim) (map[types.UID]kubeletplugin.PrepareResult, error) {
	return map[types.UID]kubeletplugin.PrepareResult{claims[0].UID: {Err: d.during()}}, nil
}

func (d *driver) UnprepareResourceClaims(_ context.Context, claims []kubeletplugin.NamespacedObject) (map[types.UID]error, error) {
	return map[types.UID]error{claims[0].UID: d.during()}, nil
}

// node is a directory and a cluster, in which the test plays the kubelet.
type node struct {
	t      *testing.T
	dir    string
	client *fake.Clientset
	driver *driver
	filter resourceslice.Filter
	pools  []string
}

func newNode(t *testing.T) *node {
	t.Parallel()
	dir, err := os.MkdirTemp("", "plugin") // t.TempDir is too long for a socket.
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, os.RemoveAll(dir)) })
	return &node{
		t: t, dir: dir, client: fake.NewClientset(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "n"}}),
		driver: &driver{errs: make(chan error, 16), during: func() error { return nil }},
	}
}

// pod is one instance of the plugin.
type pod struct {
	*nodeplugin.Plugin
	*node
	uid string
}

func (n *node) try(config nodeplugin.Config, uid string, options ...kubeletplugin.Option) (*pod, error) {
	plugin, err := config.Start(n.t.Context(), n.driver,
		resourceslice.Options{DriverName: "d.example", KubeClient: n.client, Owner: owner.Node("n"), Filter: n.filter, PoolNames: n.pools},
		append(options, kubeletplugin.RegistrarDirectoryPath(n.dir), kubeletplugin.PluginDataDirectoryPath(n.dir), kubeletplugin.RollingUpdate(types.UID(uid)))...)
	n.t.Cleanup(plugin.Stop)
	return &pod{plugin, n, uid}, err
}

func (n *node) start(config nodeplugin.Config, uid string) *pod {
	p, err := n.try(config, uid)
	require.NoError(n.t, err)
	return p
}

func (n *node) sockets() []string {
	found, _ := filepath.Glob(n.dir + "/*.sock")
	return found
}

func (n *node) nextError() error {
	select {
	case err := <-n.driver.errs:
		return err
	case <-time.After(timeout):
		require.FailNow(n.t, "HandleError was not called")
		return nil
	}
}

// published returns the devices, each with the keys of its taints.
func (n *node) published() (devices []string) {
	list, err := n.client.ResourceV1().ResourceSlices().List(n.t.Context(), metav1.ListOptions{})
	require.NoError(n.t, err)
	for _, slice := range list.Items {
		for _, device := range slice.Spec.Devices {
			for _, taint := range device.Taints {
				device.Name += " " + taint.Key
			}
			devices = append(devices, device.Name)
		}
	}
	slices.Sort(devices)
	return devices
}

func (n *node) awaitPublished(devices ...string) {
	n.t.Helper()
	require.EventuallyWithT(n.t, func(t *assert.CollectT) { assert.Equal(t, devices, n.published()) }, timeout, poll)
}

func inventory(names ...string) (all resourceslice.Inventory) {
	for _, name := range names {
		all.Devices = append(all.Devices, fixture.Device(name))
	}
	return all
}

func (p *pod) scan(names ...string) {
	p.t.Helper()
	require.NoError(p.t, p.UpdateInventory("n", inventory(names...)))
	require.NoError(p.t, p.Wait(p.t.Context()))
}

// settled returns what is published once the plugin has nothing left to do.
func (p *pod) settled() []string {
	p.t.Helper()
	require.NoError(p.t, p.Wait(p.t.Context()))
	return p.published()
}

func (n *node) dial(path string) *grpc.ClientConn {
	conn, err := grpc.NewClient("unix://"+path, grpc.WithTransportCredentials(insecure.NewCredentials()))
	require.NoError(n.t, err)
	n.t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func (p *pod) registrationSocket() string {
	return filepath.Join(p.dir, "d.example-"+p.uid+"-reg.sock")
}

func (p *pod) service() *grpc.ClientConn { return p.dial(filepath.Join(p.dir, "dra-"+p.uid+".sock")) }

// register accepts the plugin, or rejects it with a reason.
func (p *pod) register(reason string) {
	_, err := registerapi.NewRegistrationClient(p.dial(p.registrationSocket())).NotifyRegistrationStatus(p.t.Context(),
		&registerapi.RegistrationStatus{PluginRegistered: reason == "", Error: reason})
	require.Equal(p.t, reason == "", err == nil, "%v", err)
}

// allocate creates a claim, whose name is also its UID.
func (n *node) allocate(name string, results ...resourceapi.DeviceRequestAllocationResult) {
	_, err := n.client.ResourceV1().ResourceClaims("ns").Create(n.t.Context(), &resourceapi.ResourceClaim{
		ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name)},
		Status:     resourceapi.ResourceClaimStatus{Allocation: &resourceapi.AllocationResult{Devices: resourceapi.DeviceAllocationResult{Results: results}}},
	}, metav1.CreateOptions{})
	require.NoError(n.t, err)
}

func result(device string) resourceapi.DeviceRequestAllocationResult {
	return resourceapi.DeviceRequestAllocationResult{Driver: "d.example", Pool: "n", Device: device}
}

func (p *pod) prepare(claim string) {
	_, err := draapi.NewDRAPluginClient(p.service()).NodePrepareResources(p.t.Context(),
		&draapi.NodePrepareResourcesRequest{Claims: []*draapi.Claim{{Namespace: "ns", Name: claim, Uid: claim}}})
	require.NoError(p.t, err)
}

// use allocates and prepares a claim that is named after its one device.
func (p *pod) use(device string) {
	p.allocate(device, result(device))
	p.prepare(device)
}

func (p *pod) unprepare(claim string) {
	_, err := draapi.NewDRAPluginClient(p.service()).NodeUnprepareResources(p.t.Context(),
		&draapi.NodeUnprepareResourcesRequest{Claims: []*draapi.Claim{{Namespace: "ns", Name: claim, Uid: claim}}})
	require.NoError(p.t, err)
}

// ask returns the reason of a probe that fails, and nothing for one that passes.
func ask(probe http.Handler) string {
	response := httptest.NewRecorder()
	probe.ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/", nil))
	if response.Code == http.StatusOK {
		return ""
	}
	return response.Body.String()
}
