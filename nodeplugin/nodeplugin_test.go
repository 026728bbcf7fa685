package nodeplugin_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/dynamic-resource-allocation/kubeletplugin"
	registerapi "k8s.io/kubelet/pkg/apis/pluginregistration/v1"

	"github.com/slicekeeper/slicekeeper/internal/fixture"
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

// driver embeds the interface, which gains methods with each release.
type driver struct {
	kubeletplugin.DRAPlugin
	errs chan error
}

func (d driver) HandleError(_ context.Context, err error, _ string) { d.errs <- err }

func start(t *testing.T, client *fake.Clientset, d driver) (plugin *nodeplugin.Plugin, sockets func() []string, err error) {
	dir, err := os.MkdirTemp("", "plugin") // t.TempDir is too long for a socket.
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, os.RemoveAll(dir)) })
	plugin, err = nodeplugin.Start(t.Context(), d, resourceslice.Options{DriverName: "d.example", KubeClient: client, Owner: owner.Node("n")},
		kubeletplugin.RegistrarDirectoryPath(dir), kubeletplugin.PluginDataDirectoryPath(dir))
	t.Cleanup(plugin.Stop)
	return plugin, func() []string { found, _ := filepath.Glob(dir + "/*.sock"); return found }, err
}

func TestPublishingErrorsAreRecoverable(t *testing.T) {
	client, d := fake.NewClientset(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "n"}}), driver{errs: make(chan error, 1)}
	client.PrependReactor("create", "resourceslices", func(clienttesting.Action) (bool, runtime.Object, error) {
		return true, nil, apierrors.NewBadRequest("no")
	})
	plugin, sockets, err := start(t, client, d)
	require.NoError(t, err)
	assert.Len(t, sockets(), 2)
	assert.Nil(t, plugin.RegistrationStatus())

	err = plugin.PublishResources(t.Context(), *fixture.Only("BAD", fixture.Pool(1, 1)))
	require.ErrorIs(t, err, kubeletplugin.ErrRecoverable)
	require.ErrorAs(t, err, new(*resourceslice.InvalidError))

	require.NoError(t, plugin.PublishResources(t.Context(), *fixture.Only("n", fixture.Pool(1, 1))))
	err = <-d.errs
	require.ErrorIs(t, err, kubeletplugin.ErrRecoverable)
	require.ErrorAs(t, err, new(*resourceslice.RefusedError))

	plugin.Stop()
	assert.Empty(t, sockets())
}

func TestStartCleansUpIfItMayNotList(t *testing.T) {
	client := fake.NewClientset()
	client.PrependReactor("list", "resourceslices", func(action clienttesting.Action) (bool, runtime.Object, error) {
		return true, nil, apierrors.NewForbidden(action.GetResource().GroupResource(), "", errors.New("no"))
	})
	_, sockets, err := start(t, client, driver{errs: make(chan error, 1)})
	assert.True(t, apierrors.IsForbidden(err))
	assert.Empty(t, sockets())
}

func TestStartNeedsANode(t *testing.T) {
	_, err := nodeplugin.Start(t.Context(), driver{}, resourceslice.Options{DriverName: "d.example", KubeClient: fake.NewClientset()})
	assert.ErrorContains(t, err, "Options.Owner")
}

func ExampleStart() {
	ctx, client := context.Background(), fake.NewClientset(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "worker"}})
	dir, err := os.MkdirTemp("", "plugin")
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = os.RemoveAll(dir) }()

	plugin, err := nodeplugin.Start(ctx, driver{},
		resourceslice.Options{DriverName: "gpu.example.com", KubeClient: client, Owner: owner.Node("worker")},
		kubeletplugin.RegistrarDirectoryPath(dir), kubeletplugin.PluginDataDirectoryPath(dir))
	if err != nil {
		log.Print(err)
		return
	}
	defer plugin.Stop()

	err = plugin.UpdateInventory("worker", resourceslice.Inventory{Devices: []resourceapi.Device{{Name: "gpu-0"}}})
	fmt.Println(err, plugin.Wait(ctx), plugin.Status().Pools["worker"].DevicesPublished)
	// Output: <nil> <nil> 1
}
