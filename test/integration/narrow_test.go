package integration

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/metadata"

	"github.com/slicekeeper/slicekeeper/filter"
	"github.com/slicekeeper/slicekeeper/internal/testcluster/fixture"
	"github.com/slicekeeper/slicekeeper/resourceslice"
	"github.com/slicekeeper/slicekeeper/test/integration/judge"
	"github.com/slicekeeper/slicekeeper/test/integration/wire"
	"github.com/slicekeeper/slicekeeper/topology"
)

func (s *scenario) shard(names ...string) *instance {
	pools := map[string]resourceslice.Pool{}
	for _, name := range names {
		pools[name] = fixture.SharedPool(1, 1)
	}
	return s.start(resourceslice.Options{PoolNames: names, Resources: &resourceslice.DriverResources{Pools: pools}, SyncDelay: new(50 * time.Millisecond)})
}

func watches(tap *wire.Tap) []wire.Request {
	return slices.DeleteFunc(tap.Requests(), func(r wire.Request) bool { return !r.Watch })
}

func TestShardsSeeAndWriteOnlyTheirOwnPools(t *testing.T) {
	s := newScenario(t)
	shards := []*instance{s.shard("a", "b"), s.shard("c", "d"), s.shard("e", "f")}
	for _, shard := range shards {
		require.NoError(t, shard.Wait(s.ctx()))
		s.eventually("the watches run", func() bool { return len(watches(shard.Tap)) > 0 })
	}
	time.Sleep(quietPeriod)
	for _, shard := range shards {
		assert.Equal(t, 2, shard.Writes())
		if s.cp.Minor >= 37 {
			s.eventually("the echoes arrive", func() bool { return shard.Events() >= 2 })
			assert.Equal(t, 2, shard.Events())
			require.Len(t, watches(shard.Tap), 2)
			assert.Contains(t, watches(shard.Tap)[0].FieldSelector, "spec.pool.name=")
		}
	}
	var invalid *resourceslice.InvalidError
	require.ErrorAs(t, shards[0].UpdatePool("c", fixture.SharedPool(1, 2)), &invalid)

	shards[0].Stop()
	shards[1].Stop()
	assert.Zero(t, s.shard("a").settle())
	assert.Zero(t, s.shard("b", "c", "d").settle())
	assert.Len(t, s.pool("b"), 1)
}

func TestALargeSetOfPoolsUsesOneWatch(t *testing.T) {
	s := newScenario(t)
	s.shard("outside").settle()
	var names []string
	for i := range 17 {
		names = append(names, fmt.Sprint("p", i))
	}
	shard := s.shard(names...)
	require.NoError(t, shard.Wait(s.ctx()))
	s.eventually("the watch runs", func() bool { return len(watches(shard.Tap)) > 0 })
	assert.Equal(t, 17, shard.Writes())
	assert.Len(t, watches(shard.Tap), 1)
	assert.Len(t, s.pool("outside"), 1)
}

func TestANodeExportsSeveralPools(t *testing.T) {
	s := newScenario(t)
	node := s.node("a")
	local := s.start(resourceslice.Options{Owner: node, Resources: fixture.Only("local", fixture.Pool(1, 1))})
	exporter := s.start(resourceslice.Options{Owner: node, PoolNames: []string{"x", "y"}})
	for _, name := range []string{"x", "y"} {
		require.NoError(t, exporter.UpdatePool(name, fixture.SharedPool(1, 1)))
	}
	assert.Equal(t, 3, local.settle()+exporter.settle())
	assert.Nil(t, s.pool("y")[0].Spec.NodeName)
	assert.Equal(t, node.Name, s.pool("y")[0].OwnerReferences[0].Name)
}

func TestPoolsFollowRacksButNotHeartbeats(t *testing.T) {
	s := newScenario(t)
	label := s.driver + "/rack"
	patch := func(name, patch string, subresources ...string) {
		_, err := s.cp.Client.CoreV1().Nodes().Patch(s.ctx(), s.id+"-"+name, types.MergePatchType, []byte(patch), metav1.PatchOptions{}, subresources...)
		require.NoError(t, err)
	}
	setRack := func(name, rack string) { patch(name, fmt.Sprintf(`{"metadata":{"labels":{%q:%s}}}`, label, rack)) }
	heartbeat := func(name string, i int) {
		patch(name, fmt.Sprintf(`{"status":{"conditions":[{"type":"Beat","status":"True","message":"%d"}]}}`, i), "status")
	}
	for _, name := range []string{"a", "b", "outside"} {
		s.node(name)
	}
	setRack("a", `"r1"`)
	setRack("b", `"r2"`)
	s.grant("", rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"nodes"}, Verbs: []string{"list", "watch"}})

	var calls atomic.Int64
	start := func() (*instance, *wire.Tap) {
		central, tap := s.start(resourceslice.Options{}), &wire.Tap{CountEvents: true}
		watcher, err := topology.New(topology.Options{
			MetadataClient: metadata.NewForConfigOrDie(tap.Config(s.user())), Label: label,
			OnChange: func(_ context.Context, groups []topology.Group) {
				pools := map[string]resourceslice.Pool{}
				for _, group := range groups {
					pools[group.PoolName()] = resourceslice.Pool{NodeSelector: group.NodeSelector, Slices: fixture.Pool(1, 1).Slices}
				}
				central.Update(&resourceslice.DriverResources{Pools: pools})
				calls.Add(1)
			},
		})
		require.NoError(t, err)
		ctx := s.ctx()
		go func() { assert.NoError(t, watcher.Start(ctx)) }()
		s.eventually("the racks are published", func() bool { return central.Ready(nil) == nil })
		return central, tap
	}
	central, nodes := start()
	assert.Equal(t, fixture.Selector(label, "r1"), s.pool("r1")[0].Spec.NodeSelector)
	s.eventually("the watches run", func() bool { return len(watches(central.Tap)) > 0 && len(watches(nodes)) > 0 })
	time.Sleep(quietPeriod)
	for _, request := range nodes.Requests() {
		assert.Contains(t, request.Accept, "as=PartialObjectMetadata")
	}
	central.Reset()
	nodes.Reset()

	for i := range 50 {
		heartbeat("outside", i)
	}
	time.Sleep(quietPeriod)
	if existingCluster == "" { // Elsewhere, the node controller changes our nodes too.
		assert.Zero(t, nodes.Events())
	}
	for i := range 1000 {
		heartbeat("a", i)
	}
	time.Sleep(quietPeriod)
	assert.EqualValues(t, 1, calls.Load())
	assert.Empty(t, central.Requests())

	setRack("b", "null")
	s.eventually("the empty rack's pool goes", func() bool { return len(s.pool("r2")) == 0 })
	central.Stop()
	restarted, _ := start()
	assert.Zero(t, restarted.Writes())
}

func TestTopologyFailsAtOnceIfListingNodesIsForbidden(t *testing.T) {
	s := newScenario(t)
	watcher, err := topology.New(topology.Options{
		MetadataClient: metadata.NewForConfigOrDie(s.user()), Label: "rack",
		OnChange: func(context.Context, []topology.Group) { t.Error("nothing was listed") },
	})
	require.NoError(t, err)
	assert.True(t, apierrors.IsForbidden(watcher.Start(s.ctx())))
}

func TestRulesFromConfigMapsDecideWhatIsPublished(t *testing.T) {
	s := newScenario(t)
	vendor, platform := s.id+"-vendor", s.id+"-platform"
	s.grant("", sliceRights("list", "watch", "create", "update", "delete"))
	for _, namespace := range []string{vendor, platform} {
		s.create(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}})
		s.grant(namespace, rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"configmaps"}, ResourceNames: []string{"rules"}, Verbs: []string{"list", "watch"}})
	}
	write := func(namespace, name, rules string) {
		configMap := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}, Data: map[string]string{"rules.yaml": "version: v1\nrules:\n" + rules}}
		err := s.client.Update(s.ctx(), configMap)
		if apierrors.IsNotFound(err) {
			err = s.client.Create(s.ctx(), configMap)
		}
		require.NoError(t, err)
	}
	serial := func(device string) string {
		return fmt.Sprintf("device.attributes[device.driver].serial == 'sn-%s'", device)
	}
	withhold := func(name, device string) string {
		return fmt.Sprintf("- name: %s\n  match: %s\n  action: Withhold\n", name, serial(device))
	}
	write(vendor, "rules", "- name: secret\n  match: device.nope\n  action: Withhold\n")

	stop := s.always(func(e judge.Event, _ func(string) judge.Pool) error {
		if slices.Contains(fixture.Names(e.Slice.Spec.Devices), "d-1") {
			return fmt.Errorf("a withheld device is on offer")
		}
		return e.Pool.Usable()
	})
	tap := &wire.Tap{CountEvents: true}
	rules, err := filter.New(filter.Options{
		DriverName: s.driver, KubeClient: tap.Client(s.user()), Namespaces: []string{vendor, platform}, ConfigMapName: "rules",
		Defaults: []filter.Rule{{Name: "reserved", Match: serial("d-0"), Action: filter.ActionWithhold}},
	})
	require.NoError(t, err)
	central := s.startAs(s.user(), resourceslice.Options{Filter: rules})
	require.NoError(t, central.UpdateInventory("p", resourceslice.Inventory{Devices: fixture.Devices("d", 4), AllNodes: true}))
	broken := fmt.Sprintf(`ConfigMap %s/rules: rule "secret" at rules.yaml line 3`, vendor)
	require.ErrorContains(t, central.Wait(s.ctx()), broken)
	require.ErrorContains(t, central.Ready(nil), broken)
	assert.Zero(t, central.Writes())

	becomes := func(names ...string) {
		t.Helper()
		s.eventually(fmt.Sprint("the pool has ", names), func() bool { return slices.Equal(s.names("p"), names) })
		assert.Equal(t, 1, central.settle())
	}
	write(vendor, "rules", withhold("secret", "d-1")+withhold("old", "d-2"))
	becomes("d-3")
	assert.Contains(t, central.Status().Pools["p"].Omitted,
		resourceslice.Omission{Device: "d-1", Reason: fmt.Sprintf(`withheld by rule "secret" from ConfigMap %s/rules`, vendor)})

	write(platform, "rules", withhold("old", "d-3")+"- {name: reserved, disabled: true}\n")
	becomes("d-0", "d-2")

	write(platform, "rules", "- name: [\n")
	s.eventually("the mistake is reported", func() bool { return strings.Contains(fmt.Sprint(central.Status().FilterErr), platform+"/rules") })
	assert.Zero(t, central.settle())
	assert.Equal(t, []string{"d-0", "d-2"}, s.names("p"))

	require.NoError(t, s.client.Delete(s.ctx(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: platform, Name: "rules"}}))
	becomes("d-3")
	assert.NoError(t, central.Status().FilterErr)
	stop()

	for _, request := range tap.Requests() {
		assert.Equal(t, "metadata.name=rules", request.FieldSelector)
	}
	time.Sleep(quietPeriod)
	tap.Reset()
	write(vendor, "unrelated", "")
	time.Sleep(quietPeriod)
	assert.Zero(t, tap.Events())
	assert.Empty(t, tap.Requests())
}
