package integration

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	k8syaml "k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/utils/ptr"

	"github.com/slicekeeper/slicekeeper/internal/testcluster/fixture"
	"github.com/slicekeeper/slicekeeper/test/integration/controlplane"
	"github.com/slicekeeper/slicekeeper/test/integration/judge"
	"github.com/slicekeeper/slicekeeper/test/integration/stage"
)

// grantPluginRole gives the scenario's user one of the roles that ship with the plugin.
func (s *scenario) grantPluginRole(name string) {
	text := must(os.ReadFile(filepath.Join(controlplane.Root(), "cmd", "kubectl-slicekeeper", "rbac.yaml")))(s.T)
	for document := range strings.SplitSeq(string(text), "\n---\n") {
		var role rbacv1.ClusterRole
		require.NoError(s, k8syaml.UnmarshalStrict([]byte(document), &role))
		if role.Name == name {
			s.grant("", role.Rules...)
		}
	}
}

// taintRules returns the driver's, sorted, each as its device and its effect.
func (s *scenario) taintRules() []string {
	var found []string
	for _, rule := range must(s.cp.Client.ResourceV1().DeviceTaintRules().List(s.ctx(), metav1.ListOptions{}))(s.T).Items {
		if selector := rule.Spec.DeviceSelector; selector != nil && ptr.Deref(selector.Driver, "") == s.driver {
			found = append(found, *selector.Device+":"+string(rule.Spec.Taint.Effect))
		}
	}
	slices.Sort(found)
	return found
}

// expect runs the plugin as the scenario's user.
func (s *scenario) expect(wantStatus int, wantText, stdin, args string) {
	s.Helper()
	output, status := s.kubectl(stdin, append(strings.Fields(args), "--as", s.id)...)
	assert.Equal(s, wantStatus, status, output)
	assert.Contains(s, words(output), wantText)
}

// halvesScenario has the pool "rack/p" on a node, with a GPU, its two halves and one other device.
func halvesScenario(t *testing.T) (s *scenario, node string) {
	needsMinor(t, 37, "DeviceTaintRule in resource.k8s.io/v1")
	s = newScenario(t)
	node = s.node("a").Name
	devices := []resourceapi.Device{
		fixture.Partition("gpu", "set", 1, 2), fixture.Partition("left", "set", 1, 1), fixture.Partition("right", "set", 1, 1), fixture.Device("other"),
	}
	for _, spec := range []resourceapi.ResourceSliceSpec{{Devices: devices}, {SharedCounters: []resourceapi.CounterSet{fixture.CounterSet("set", 1, 2)}}} {
		spec.Driver, spec.NodeName, spec.Pool = s.driver, &node, resourceapi.ResourcePool{Name: "rack/p", ResourceSliceCount: 2}
		s.create(&resourceapi.ResourceSlice{ObjectMeta: metav1.ObjectMeta{GenerateName: s.id}, Spec: spec})
	}
	t.Cleanup(func() {
		for _, device := range []string{"gpu", "left", "right", "other", "gone"} {
			s.kubectl("", "uncordon", "rack/p/"+device)
		}
	})
	return s, node
}

func TestCordonsComeAndGoWithoutTouchingOtherRules(t *testing.T) {
	s, node := halvesScenario(t)
	s.grantPluginRole("slicekeeper-view")
	s.expect(0, "2/2 4 0 0 4 OK", "", "pools --strict --expect 4")
	s.expect(1, "forbidden", "", "cordon "+node+"/left")
	s.grantPluginRole("slicekeeper-maintain")

	s.expect(0, "cordoned, with what overlaps it: left, right (client dry run)", "", "cordon --dry-run "+node+"/gpu")
	s.expect(0, "(server dry run)", "", "cordon --dry-run=server "+node+"/gpu")
	s.expect(1, `has a device called "lfet"`, "", "cordon "+node+"/right "+node+"/lfet")
	assert.Empty(t, s.taintRules())

	s.expect(0, "cordoned, with what overlaps it: gpu", "", "cordon --reason fan "+node+"/left")
	s.expect(0, "already cordoned", "", "cordon rack/p/left")
	assert.Equal(t, []string{"gpu:NoSchedule", "left:NoSchedule"}, s.taintRules())
	s.expect(0, "gpu Cordoned cordon of left: fan", "", "devices "+node)
	s.expect(0, "cordoned", "", "cordon --reason cable "+node+"/left "+node+"/right "+node+"/other")
	s.expect(0, "gpu Cordoned cordon of", "", "devices "+node)
	s.expect(0, "ago: cable", "", "pools --expect 4")

	s.create(&resourceapi.DeviceTaintRule{ObjectMeta: metav1.ObjectMeta{Name: s.id}, Spec: resourceapi.DeviceTaintRuleSpec{
		DeviceSelector: &resourceapi.DeviceTaintSelector{Driver: &s.driver, Device: new("left")}, Taint: fixture.Failed,
	}})
	s.expect(0, "(server dry run)", "", "uncordon --dry-run=server "+node+"/left")
	assert.Len(t, s.taintRules(), 6)
	s.expect(0, "from DeviceTaintRule "+s.id, "", "uncordon "+node+"/left "+node+"/other")
	assert.Equal(t, []string{"gpu:NoSchedule", "left:NoExecute", "right:NoSchedule"}, s.taintRules())
	s.expect(0, "has no cordon of its own", "", "uncordon "+node+"/left")
	s.expect(0, "stays out of service for: cordon of right: cable", "", "uncordon "+node+"/gpu")

	s.wipe(node)
	s.expect(0, "uncordoned", "", "uncordon "+node+"/right")
	assert.Equal(t, []string{"left:NoExecute"}, s.taintRules())
}

func TestADrainAsksAndThenWaitsForEachClaim(t *testing.T) {
	s, node := halvesScenario(t)
	s.grantPluginRole("slicekeeper-maintain")
	s.allocateByHand("rack/p", "left")
	s.allocateByHand("rack/p", "gone")

	s.expect(0, "rack/p/left default/"+s.id+"-left", "", "drain --dry-run "+node+"/gpu")
	s.expect(1, "ignores PodDisruptionBudgets", "n\n", "drain "+node+"/gpu")
	s.expect(1, "name them to drain them too: gone", "", "drain "+node+"/gpu")
	assert.Empty(t, s.taintRules())

	s.expect(1, "gave up waiting", "y\n", "drain --timeout 100ms "+node+"/gpu "+node+"/gone")
	evicting := []string{"gone:NoExecute", "gpu:NoExecute", "left:NoExecute", "right:NoExecute"}
	assert.Equal(t, evicting, s.taintRules())
	s.expect(0, "already cordoned", "", "cordon "+node+"/gpu")
	assert.Equal(t, evicting, s.taintRules())

	require.NoError(t, s.cp.Client.ResourceV1().ResourceClaims(metav1.NamespaceDefault).Delete(s.ctx(), s.id+"-left", metav1.DeleteOptions{}))
	s.expect(0, "gpu drained", "", "drain "+node+"/gpu")
	s.expect(0, "other drained", "", "drain "+node+"/other")
	assert.Contains(t, s.taintRules(), "other:NoExecute")
}

func TestADrainEvictsOnlyThePodsOnItsHardware(t *testing.T) {
	t.Parallel()
	needsMinor(t, 37, "DeviceTaintRule in resource.k8s.io/v1")
	if existingCluster != "" {
		t.Skip("needs a control plane of its own")
	}
	ctx, st := t.Context(), must(stage.New(t.Context()))(t)
	t.Cleanup(func() { assert.NoError(t, st.Close()) })
	require.NoError(t, st.StartEviction())
	kubelet := must(st.AddNode(ctx, "node-b", "rack-1"))(t)
	must(st.StartPlugin(ctx, kubelet, must(st.Mount("gpus.yaml", must(stage.GPUInventory())(t)))(t)))(t)
	require.NoError(t, st.AwaitPool(ctx, "node-b", judge.Pool.Complete))
	workloads := map[string]*stage.Workload{}
	for gpu, name := range []string{"bystander", "victim"} {
		workloads[name] = must(stage.Submit(ctx, st.Client, name, stage.GPU(gpu, "half")))(t)
		must(kubelet.Prepare(ctx, must(workloads[name].Await(ctx, stage.Scheduled))(t)))(t)
	}

	s := &scenario{T: t, cp: st.ControlPlane, driver: stage.Driver}
	output, _ := s.kubectl("", "pools", "node-b")
	assert.Contains(t, words(output), "144 0 2 134 OK")
	ended := make(chan error, 1)
	go func() { ended <- kubelet.FinishEviction(ctx, "victim") }()
	output, status := s.kubectl("yes\n", "drain", "node-b/gpu-1")
	require.NoError(t, <-ended)
	require.Zero(t, status, output)
	assert.Contains(t, words(output), stage.Namespace+"/victim evicted")
	assert.NotContains(t, output, "bystander")
	assert.Nil(t, must(workloads["bystander"].Await(ctx, stage.Scheduled))(t).DeletionTimestamp)

	next := must(stage.Submit(ctx, st.Client, "next", stage.GPU(1, "sixth")))(t)
	pod := must(next.Await(ctx, func(pod *corev1.Pod) bool { return stage.Scheduled(pod) || stage.Unschedulable(pod) }))(t)
	require.False(t, stage.Scheduled(pod))
	output, status = s.kubectl("", "pools", "node-b", "--expect", "144")
	assert.Zero(t, status, output)

	_, status = s.kubectl("", "uncordon", "node-b/gpu-1")
	require.Zero(t, status)
	must(next.Await(ctx, stage.Scheduled))(t)
}
