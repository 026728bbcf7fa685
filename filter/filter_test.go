package filter_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/rest"
	clienttesting "k8s.io/client-go/testing"

	"github.com/slicekeeper/slicekeeper/filter"
	"github.com/slicekeeper/slicekeeper/internal/testcluster/fixture"
	"github.com/slicekeeper/slicekeeper/internal/testcluster/memserver"
	"github.com/slicekeeper/slicekeeper/resourceslice"
)

func configMap(rules string) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "platform", Name: "device-rules"}, Data: map[string]string{"rules.yaml": "version: v1\nrules:" + rules}}
}

func start(t *testing.T, server *memserver.Server, configMaps kubernetes.Interface, pool resourceslice.Pool) *resourceslice.Controller {
	rules, err := filter.New(filter.Options{DriverName: "d.example", KubeClient: configMaps, Namespaces: []string{"platform"}, ConfigMapName: "device-rules"})
	require.NoError(t, err)
	c, err := resourceslice.StartController(t.Context(), resourceslice.Options{
		DriverName: "d.example", KubeClient: server.Client(-1, 0), Filter: rules, Resources: fixture.Only("p", pool),
		ErrorHandler: func(context.Context, error, string) {},
	})
	require.NoError(t, err)
	t.Cleanup(c.Stop)
	synctest.Wait()
	return c
}

func TestATaintRuleStaysWithinTheLimitOfASlice(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server, client := memserver.New(), fake.NewSimpleClientset()
		c := start(t, server, client, fixture.SharedPool(1, 128))
		require.Len(t, server.Slices(), 1)
		require.NoError(t, client.Tracker().Add(configMap(` [{name: all, match: "true", action: Taint, taint: {key: k, effect: NoSchedule}}]`)))
		synctest.Wait()
		require.NoError(t, c.Ready(nil))
		require.Len(t, server.Slices(), 2)
		assert.Len(t, server.Slices()[1].Spec.Devices[63].Taints, 1)
	})
}

type down struct{}

func (down) RoundTrip(*http.Request) (*http.Response, error) { return nil, syscall.ECONNREFUSED }

func TestAServerThatIsDownIsReportedAndDoesNotHoldUpStop(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := start(t, memserver.New(), kubernetes.NewForConfigOrDie(&rest.Config{Transport: down{}}), fixture.SharedPool(1, 1))
		time.Sleep(5 * time.Minute)
		require.ErrorIs(t, c.Ready(nil), syscall.ECONNREFUSED)

		started := time.Now()
		c.Stop()
		assert.Zero(t, time.Since(started))
	})
}

func TestWithoutRulesAPoolOnlyLosesDevices(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server, client := memserver.New(), fake.NewSimpleClientset()
		start(t, server, client, fixture.SharedPool(1, 2)).Stop()

		var forbidden atomic.Bool
		forbidden.Store(true)
		client.PrependReactor("list", "configmaps", func(action clienttesting.Action) (bool, runtime.Object, error) {
			return forbidden.Load(), nil, apierrors.NewForbidden(action.GetResource().GroupResource(), "", errors.New("no"))
		})
		pool := fixture.SharedPool(1, 3)
		pool.Slices[0].Devices = pool.Slices[0].Devices[1:]
		c := start(t, server, client, pool)
		require.ErrorContains(t, c.Ready(nil), "ConfigMap platform/device-rules")
		assert.Equal(t, []string{"s0-1"}, fixture.Names(server.Slices()[0].Spec.Devices))

		forbidden.Store(false)
		time.Sleep(time.Minute)
		require.NoError(t, c.Ready(nil))
		assert.Len(t, server.Slices()[0].Spec.Devices, 2)
	})
}

func TestARuleThatFailsOnDevicesDegradesTheirPool(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := memserver.New()
		client := fake.NewSimpleClientset(configMap(` [{name: typo, match: 'device.attributes["d.example"].model > 1', action: Withhold}]`))
		c := start(t, server, client, fixture.SharedPool(1, 2))

		var failure *resourceslice.FilterError
		require.ErrorAs(t, c.Ready(nil), &failure)
		assert.Equal(t, []string{"s0-0", "s0-1"}, failure.Withheld)
		assert.ErrorContains(t, failure, `rule "typo"`)
		assert.Equal(t, resourceslice.StateDegraded, c.Status().Pools["p"].State)
		assert.Empty(t, server.Slices()[0].Spec.Devices)
	})
}

func TestALostWatchIsReportedWhileTheRulesStay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server, client := memserver.New(), fake.NewSimpleClientset(configMap(` [{name: all, match: "true", action: Withhold}]`))
		var forbidden atomic.Bool
		first := watch.NewRaceFreeFake()
		client.PrependWatchReactor("configmaps", func(action clienttesting.Action) (bool, watch.Interface, error) {
			if forbidden.Load() {
				return true, nil, apierrors.NewForbidden(action.GetResource().GroupResource(), "", errors.New("no"))
			}
			return !first.IsStopped(), first, nil
		})
		c := start(t, server, client, fixture.SharedPool(1, 2))

		forbidden.Store(true)
		first.Stop()
		time.Sleep(time.Minute)
		assert.True(t, apierrors.IsForbidden(c.Status().FilterErr))
		assert.Empty(t, server.Slices()[0].Spec.Devices)

		forbidden.Store(false)
		time.Sleep(2 * time.Minute)
		assert.NoError(t, c.Status().FilterErr)
	})
}

func TestBadOptionsAreNamed(t *testing.T) {
	client := fake.NewSimpleClientset()
	for field, options := range map[string]filter.Options{
		"KubeClient":    {Namespaces: []string{"a"}, ConfigMapName: "c"},
		"ConfigMapName": {Namespaces: []string{"a"}, KubeClient: client},
		"Namespaces[1]": {Namespaces: []string{"a", "a"}, ConfigMapName: "c", KubeClient: client},
		"Namespaces[0]": {Namespaces: []string{""}, ConfigMapName: "c", KubeClient: client},
		"Defaults[0]":   {Defaults: []filter.Rule{{Name: "r"}}},
	} {
		options.DriverName = "d.example"
		_, err := filter.New(options)
		assert.ErrorContains(t, err, "Options."+field)
	}
}

func Example() {
	ctx := context.Background()
	client := fake.NewClientset(configMap(`
- name: old-firmware
  match: device.attributes["gpu.example.com"].firmware.isLessThan(semver("2.0.0"))
  action: Withhold`))

	rules, err := filter.New(filter.Options{DriverName: "gpu.example.com", KubeClient: client, Namespaces: []string{"platform"}, ConfigMapName: "device-rules"})
	if err != nil {
		log.Fatal(err)
	}
	controller, err := resourceslice.StartController(ctx, resourceslice.Options{DriverName: "gpu.example.com", KubeClient: client, Filter: rules})
	if err != nil {
		log.Fatal(err)
	}
	defer controller.Stop()

	err = controller.UpdateInventory("gpus", resourceslice.Inventory{AllNodes: true, Devices: []resourceapi.Device{
		{Name: "gpu-0", Attributes: map[resourceapi.QualifiedName]resourceapi.DeviceAttribute{"firmware": {VersionValue: new("1.9.0")}}},
	}})
	fmt.Println(err, controller.Wait(ctx), controller.Status().Pools["gpus"].Omitted)
	// Output: <nil> <nil> [{gpu-0 withheld by rule "old-firmware" from ConfigMap platform/device-rules}]
}
