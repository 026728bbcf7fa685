package nodeplugin_test

import (
	"context"
	"errors"
	"net"
	"net/http"
	"os"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	resourceapi "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/dynamic-resource-allocation/kubeletplugin"
	draapi "k8s.io/kubelet/pkg/apis/dra/v1"
	registerapi "k8s.io/kubelet/pkg/apis/pluginregistration/v1"

	"github.com/slicekeeper/slicekeeper/internal/testcluster/fixture"
	"github.com/slicekeeper/slicekeeper/nodeplugin"
	"github.com/slicekeeper/slicekeeper/owner"
	"github.com/slicekeeper/slicekeeper/resourceslice"
)

// helper is the interface behind which drivers keep their Helper.
type helper interface {
	PublishResources(context.Context, resourceslice.DriverResources) error
	RegistrationStatus() *registerapi.RegistrationStatus
	Stop()
}

var _, _ helper = (*kubeletplugin.Helper)(nil), (*nodeplugin.Plugin)(nil)

// A Plugin value has had the controller's methods from the start.
var _ interface {
	Ready(*http.Request) error
	UpdateInventory(string, resourceslice.Inventory) error
} = nodeplugin.Plugin{}

func TestPublishingErrorsAreRecoverable(t *testing.T) {
	n := newNode(t)
	n.client.PrependReactor("create", "resourceslices", func(clienttesting.Action) (bool, runtime.Object, error) {
		return true, nil, apierrors.NewBadRequest("no")
	})
	plugin := n.start(nodeplugin.Config{}, "a")
	assert.Len(t, n.sockets(), 2)
	assert.Nil(t, plugin.RegistrationStatus())

	err := plugin.PublishResources(t.Context(), *fixture.Only("BAD", fixture.Pool(1, 1)))
	require.ErrorIs(t, err, kubeletplugin.ErrRecoverable)
	require.ErrorAs(t, err, new(*resourceslice.InvalidError))

	require.NoError(t, plugin.PublishResources(t.Context(), *fixture.Only("n", fixture.Pool(1, 1))))
	err = n.nextError()
	require.ErrorIs(t, err, kubeletplugin.ErrRecoverable)
	require.ErrorAs(t, err, new(*resourceslice.RefusedError))

	plugin.Stop()
	left, err := os.ReadDir(n.dir)
	require.NoError(t, err)
	assert.Empty(t, left)
}

var (
	errForbidden   = apierrors.NewForbidden(resourceapi.Resource("resourceslices"), "", errors.New("no"))
	errUnreachable = errors.New("connection refused")
)

// answerLists makes lists fail with whatever is stored in the result, unless that is nil.
func (n *node) answerLists(first error) *atomic.Pointer[error] {
	answer := &atomic.Pointer[error]{}
	answer.Store(&first)
	n.client.PrependReactor("list", "resourceslices", func(clienttesting.Action) (bool, runtime.Object, error) {
		if err := answer.Load(); err != nil {
			return true, nil, *err
		}
		return false, nil, nil
	})
	return answer
}

func TestStartCleansUpIfItMayNotList(t *testing.T) {
	n := newNode(t)
	n.answerLists(errForbidden)
	_, err := n.try(nodeplugin.Config{}, "a")
	assert.True(t, apierrors.IsForbidden(err))
	assert.Empty(t, n.sockets())
	assert.Empty(t, n.driver.errs)
}

func TestStartDoesNotWaitForAnUnreachableServer(t *testing.T) {
	n := newNode(t)
	answer, began := n.answerLists(errUnreachable), time.Now()
	plugin := n.start(nodeplugin.Config{DeviceHealth: true, KeepPreparedDevices: true, SingleWriter: true}, "a")
	assert.Less(t, time.Since(began), 2*time.Second)

	plugin.register("")
	n.driver.during = func() error { return plugin.UpdateInventory("n", inventory("a")) }
	plugin.unprepare("claim")
	assert.Empty(t, ask(plugin.LivenessHandler()))
	assert.Contains(t, ask(plugin.ReadinessHandler()), "connection refused")

	answer.Store(nil)
	assert.Equal(t, []string{"a"}, plugin.settled())
	assert.Empty(t, ask(plugin.ReadinessHandler()))
}

func TestNothingCallsTheDriverWhileStartWaits(t *testing.T) {
	n := newNode(t)
	n.answerLists(errUnreachable)
	var calls atomic.Int32
	n.driver.during = func() error { calls.Add(1); return nil }
	// A kubelet that knew an earlier instance calls as soon as there is a socket.
	kubelet, answered := draapi.NewDRAPluginClient((&pod{node: n, uid: "a"}).service()), make(chan error, 1)
	// The registration socket is made last, so this holds up the end of Start.
	late := kubeletplugin.RegistrarListener(func(_ context.Context, path string) (net.Listener, error) {
		go func() {
			_, err := kubelet.NodeUnprepareResources(t.Context(), &draapi.NodeUnprepareResourcesRequest{Claims: []*draapi.Claim{{Uid: "claim"}}})
			answered <- err
		}()
		time.Sleep(300 * time.Millisecond)
		assert.Zero(t, calls.Load())
		assert.Empty(t, n.driver.errs)
		return net.Listen("unix", path)
	})
	_, err := n.try(nodeplugin.Config{}, "a", late)
	require.NoError(t, err)
	assert.NoError(t, <-answered)
	assert.EqualValues(t, 1, calls.Load())
	assert.ErrorContains(t, n.nextError(), "connection refused")
}

func TestAPluginThatHasStartedOutlivesADenial(t *testing.T) {
	n := newNode(t)
	answer := n.answerLists(errUnreachable)
	plugin := n.start(nodeplugin.Config{}, "a")
	require.NoError(t, plugin.UpdateInventory("n", inventory("a")))

	answer.Store(new(error(errForbidden)))
	require.True(t, apierrors.IsForbidden(plugin.Wait(t.Context())), "the denial has lasted")
	assert.Empty(t, ask(plugin.LivenessHandler()))

	answer.Store(nil)
	n.awaitPublished("a")
	for len(n.driver.errs) > 0 {
		assert.ErrorIs(t, n.nextError(), kubeletplugin.ErrRecoverable)
	}
}

func TestTheDriversOwnListenerIsUsed(t *testing.T) {
	n, listened := newNode(t), 0
	own := kubeletplugin.PluginListener(func(_ context.Context, path string) (net.Listener, error) {
		listened++
		return net.Listen("unix", path)
	})
	_, err := n.try(nodeplugin.Config{DeviceHealth: true}, "a", own)
	assert.ErrorContains(t, err, "PluginListener")
	assert.Empty(t, n.sockets())

	_, err = n.try(nodeplugin.Config{}, "a", own)
	assert.NoError(t, err)
	assert.Equal(t, 2, listened)
}

func TestStartNeedsANode(t *testing.T) {
	_, err := nodeplugin.Start(t.Context(), &driver{}, resourceslice.Options{DriverName: "d.example", KubeClient: fake.NewClientset()})
	assert.ErrorContains(t, err, "Options.Owner")
}

func TestAPluginThatIsBuiltByHandIsItsController(t *testing.T) {
	n := newNode(t)
	controller, err := resourceslice.StartController(t.Context(), resourceslice.Options{DriverName: "d.example", KubeClient: n.client, Owner: owner.Node("n")})
	require.NoError(t, err)
	p := &pod{Plugin: &nodeplugin.Plugin{Controller: controller}, node: n}
	only := func(device string) resourceslice.Pool {
		return resourceslice.Pool{Slices: []resourceslice.Slice{{Devices: inventory(device).Devices}}}
	}

	assert.ErrorIs(t, p.PublishResources(t.Context(), *fixture.Only("n", only("BAD"))), kubeletplugin.ErrRecoverable)
	p.Update(fixture.Only("n", only("a")))
	assert.Equal(t, []string{"a"}, p.settled())
	require.NoError(t, p.PublishInventories(t.Context(), *fixture.Only("b", only("b"))))
	require.NoError(t, p.UpdatePool("c", only("c")))
	p.scan("d")
	assert.Equal(t, []string{"b", "c", "d"}, p.published())
	p.RemovePool("b")
	p.RemovePoolsExcept("c")
	assert.Equal(t, []string{"c"}, p.settled())

	assert.NoError(t, p.Ready(nil))
	assert.Empty(t, ask(p.LivenessHandler()))
	assert.Contains(t, ask(p.ReadinessHandler()), "not registered")
	assert.Nil(t, p.Helper())
	assert.Nil(t, p.RegistrationStatus())
	assert.ErrorContains(t, p.ReportHealth(nodeplugin.HealthReport{}), "Config.DeviceHealth")

	require.NoError(t, p.Withdraw(t.Context()))
	assert.Empty(t, p.published())
	p.Stop()
	assert.ErrorIs(t, p.Wait(t.Context()), resourceslice.ErrStopped)
	new(nodeplugin.Plugin).Stop()
}

func TestPublishingBeforeStartsResultIsAssignedFailsRecoverably(t *testing.T) {
	var plugin *nodeplugin.Plugin
	assert.ErrorIs(t, plugin.PublishResources(t.Context(), resourceslice.DriverResources{}), kubeletplugin.ErrRecoverable)
}

func TestStartRefusesABadConfig(t *testing.T) {
	n := newNode(t)
	for want, config := range map[string]nodeplugin.Config{
		"Config.DeviceHealth: Required": {HealthSources: []nodeplugin.HealthSource{{Name: "xid"}}},
		"Config.HealthSources[0].Name":  {DeviceHealth: true, HealthSources: []nodeplugin.HealthSource{{Name: "X I D"}}},
		"Config.RegistrationTimeout":    {RegistrationTimeout: -1},
	} {
		_, err := n.try(config, "a")
		assert.ErrorContains(t, err, want)
	}
}
