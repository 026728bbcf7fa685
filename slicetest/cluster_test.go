package slicetest_test

import (
	"os/exec"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/slicekeeper/slicekeeper/internal/testcluster/fixture"
	"github.com/slicekeeper/slicekeeper/owner"
	"github.com/slicekeeper/slicekeeper/resourceslice"
	"github.com/slicekeeper/slicekeeper/slicetest"
)

func TestControllersRepairAWipeOnEveryVersion(t *testing.T) {
	for name, publish := range publishers {
		for _, version := range versions {
			bubble(t, name+" on "+version, func(t *testing.T) {
				cluster := slicetest.New(t, slicetest.Options{Version: version})
				node, other := cluster.Node(), cluster.AddNode("other", nil)
				store(t, cluster, spec{NodeName: new("other"), Pool: resourceapi.ResourcePool{Name: "q"}, Devices: fixture.Devices("d", 1)})
				publish(t, cluster, fixture.Pool(2, 1))
				node.WaitForOffer("s0-0", "s1-0")
				time.Sleep(2 * time.Minute) // For a minute, upstream trusts its own writes over its watch.

				end := cluster.StartOutage()
				node.Wipe()
				time.Sleep(3 * time.Second)
				assert.Empty(t, node.Offered())
				assert.Equal(t, []string{"q/d-0"}, other.Offered())

				end()
				node.WaitForOffer("s0-0", "s1-0")
			})
		}
	}
}

func TestAnInventoryFollowsAnUpgradeWithoutFreeingHardware(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster := slicetest.New(t, slicetest.Options{Version: "1.34", FeatureGates: withCounters})
		node := cluster.Node()
		c, err := resourceslice.StartController(t.Context(), resourceslice.Options{DriverName: driver, KubeClient: cluster.Client(), Owner: owner.Node(node.Name()), ErrorHandler: ignore})
		require.NoError(t, err)
		defer c.Stop()
		devices, sets := gpu()
		require.NoError(t, c.UpdateInventory("p", resourceslice.Inventory{Devices: devices, SharedCounters: sets}))
		node.WaitForOffer("gpu", "gpu-a", "gpu-b")
		node.Use("gpu-a")
		assert.Len(t, cluster.Slices(), 1)

		cluster.Upgrade("1.37", nil)
		info, err := cluster.Client().Discovery().ServerVersion()
		require.NoError(t, err)
		assert.Equal(t, "v1.37.0", info.GitVersion)
		require.NoError(t, c.UpdateInventory("p", resourceslice.Inventory{Devices: append(devices, fixture.Device("new")), SharedCounters: sets}))
		node.WaitForOffer("gpu-b", "new")
		assert.Greater(t, len(cluster.Slices()), 1)
	})
}

func TestAGateThatIsTurnedOffSparesSlicesThatUseIt(t *testing.T) {
	cluster := slicetest.New(t, slicetest.Options{Version: "1.37"})
	tainted := spec{Devices: []resourceapi.Device{{Name: "d", Taints: []resourceapi.DeviceTaint{fixture.Unhealthy}}}}
	old, err := create(t, cluster, tainted)
	require.NoError(t, err)

	cluster.Upgrade("1.37", map[string]bool{"DRADeviceTaints": false})
	updated, err := cluster.Client().ResourceV1().ResourceSlices().Update(t.Context(), old, metav1.UpdateOptions{})
	require.NoError(t, err)
	assert.Len(t, updated.Spec.Devices[0].Taints, 1)
	assert.Equal(t, []string{"p/d"}, cluster.Node().Offered(), "the scheduler ignores the taint")
	created, err := create(t, cluster, tainted)
	require.NoError(t, err)
	assert.Empty(t, created.Spec.Devices[0].Taints)
}

func TestAnOutageRefusesEveryRequestUntilTheLastOneEnds(t *testing.T) {
	cluster := slicetest.New(t, slicetest.Options{Version: "1.37"})
	refused := func() [2]bool {
		_, ofSlices := cluster.Client().ResourceV1().ResourceSlices().List(t.Context(), metav1.ListOptions{})
		_, ofNodes := cluster.Client().CoreV1().Nodes().List(t.Context(), metav1.ListOptions{})
		return [2]bool{utilnet.IsConnectionRefused(ofSlices), utilnet.IsConnectionRefused(ofNodes)}
	}
	first, second := cluster.StartOutage(), cluster.StartOutage()
	first()
	first()
	assert.Equal(t, [2]bool{true, true}, refused())
	second()
	assert.Equal(t, [2]bool{}, refused())
}

func TestAnUpgradeDisturbsNoRequest(t *testing.T) {
	cluster := slicetest.New(t, slicetest.Options{Version: "1.36"})
	discovery := cluster.Client().Discovery()
	var driver sync.WaitGroup
	driver.Go(func() {
		for range 300 {
			_, ofVersion := discovery.ServerVersion()
			_, ofSlices := cluster.Client().ResourceV1().ResourceSlices().List(t.Context(), metav1.ListOptions{})
			assert.Equal(t, [2]error{}, [2]error{ofVersion, ofSlices})
		}
	})
	for range 3000 {
		cluster.Upgrade("1.37", nil)
	}
	driver.Wait()
	info, err := discovery.ServerVersion()
	require.NoError(t, err)
	assert.Equal(t, "37", info.Minor)
}

func TestDiscoveryFindsTheResourceGroup(t *testing.T) {
	list, err := slicetest.New(t, slicetest.Options{Version: "1.34"}).Client().Discovery().ServerResourcesForGroupVersion("resource.k8s.io/v1")
	require.NoError(t, err)
	assert.True(t, slices.ContainsFunc(list.APIResources, func(r metav1.APIResource) bool { return r.Name == "resourceslices" }))
}

func TestAWipedSliceCannotBeCreatedAgainWithItsVersion(t *testing.T) {
	cluster := slicetest.New(t, slicetest.Options{Version: "1.37"})
	slice, err := create(t, cluster, spec{})
	require.NoError(t, err)
	cluster.Node().Wipe()
	_, err = cluster.Client().ResourceV1().ResourceSlices().Create(t.Context(), slice, metav1.CreateOptions{})
	assert.True(t, apierrors.IsInternalError(err), "%v", err)
	assert.Empty(t, cluster.Slices())
}

func TestFixturesOfTheFakeBecomePartOfTheCluster(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		leftover := &resourceapi.ResourceSlice{ObjectMeta: metav1.ObjectMeta{Name: "leftover"}, Spec: spec{
			Driver: driver, NodeName: new("node"), Pool: resourceapi.ResourcePool{Name: "old", ResourceSliceCount: 1}, Devices: fixture.Devices("d", 1),
		}}
		withoutUID := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "node"}}
		cluster := slicetest.New(t, slicetest.Options{Version: "1.37", Fake: fake.NewClientset(withoutUID, leftover)})
		assert.Equal(t, []string{"old/d-0"}, cluster.Node().Offered())
		publishers["upstream"](t, cluster, fixture.Pool(1, 1))
		cluster.Node().WaitForOffer("s0-0")

		r := &recorder{TB: t}
		leftover.Spec.Devices[0].Name = "GPU_0"
		assert.Contains(t, r.failure(func() { slicetest.New(r, slicetest.Options{Version: "1.37", Fake: fake.NewClientset(leftover)}) }),
			`slice "leftover" of Options.Fake: Kubernetes 1.37 refuses a slice of pool "old": device "GPU_0"`)
	})
}

func TestTheFirstNodeCanBeSelectedByLabels(t *testing.T) {
	cluster := slicetest.New(t, slicetest.Options{Version: "1.37"})
	cluster.AddNode("node", map[string]string{"rack": "1"})
	store(t, cluster,
		spec{NodeSelector: fixture.Selector("rack", "1"), Devices: fixture.Devices("d", 1)},
		spec{NodeSelector: fixture.Selector(corev1.LabelHostname, "node"), Pool: resourceapi.ResourcePool{Name: "q"}, Devices: fixture.Devices("d", 1)})
	assert.Equal(t, []string{"p/d-0", "q/d-0"}, cluster.Node().Offered())
}

func TestOtherResourcesAreThoseOfTheFake(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		others := fake.NewSimpleClientset(&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "settings"}})
		cluster := slicetest.New(t, slicetest.Options{Version: "1.37", NodeName: "worker", Fake: others})
		store(t, cluster, spec{})

		node, err := cluster.Client().CoreV1().Nodes().Get(t.Context(), "worker", metav1.GetOptions{})
		require.NoError(t, err)
		assert.NotEmpty(t, node.UID)
		assert.Len(t, others.Actions(), 1)
		_, err = cluster.Client().ResourceV1beta2().ResourceSlices().List(t.Context(), metav1.ListOptions{})
		assert.True(t, apierrors.IsNotFound(err))

		factory := informers.NewSharedInformerFactory(cluster.Client(), 0)
		configMaps, slices := factory.Core().V1().ConfigMaps().Informer(), factory.Resource().V1().ResourceSlices().Informer()
		factory.Start(t.Context().Done())
		t.Cleanup(factory.Shutdown)
		synctest.Wait()
		assert.Len(t, configMaps.GetStore().List(), 1)
		assert.Len(t, slices.GetStore().List(), 1)
	})
}

func TestAWatchCanStartWithTheCurrentSlices(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster := slicetest.New(t, slicetest.Options{Version: "1.37"})
		store(t, cluster, spec{}, spec{NodeName: new("other")})
		w, err := cluster.Client().ResourceV1().ResourceSlices().Watch(t.Context(), metav1.ListOptions{
			FieldSelector: "spec.nodeName=node", SendInitialEvents: new(true), ResourceVersionMatch: metav1.ResourceVersionMatchNotOlderThan,
		})
		require.NoError(t, err)
		defer w.Stop()
		cluster.Node().Wipe()
		for _, want := range []string{"ADDED", "BOOKMARK", "DELETED"} {
			assert.EqualValues(t, want, (<-w.ResultChan()).Type)
		}
	})
}

func TestTheCoreLinksNothingOfThis(t *testing.T) {
	dependencies := func(pkg string) string {
		output, err := exec.CommandContext(t.Context(), "go", "list", "-deps", pkg).Output()
		require.NoError(t, err)
		return string(output)
	}
	assert.NotContains(t, dependencies("."), "k8s.io/kubernetes/")
	assert.NotRegexp(t, `/slicetest|/internal/testcluster/|allocation/structured|cel-go|grpc`, dependencies("../resourceslice"))
}
