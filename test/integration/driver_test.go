package integration

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/slicekeeper/slicekeeper/internal/testcluster/fixture"
	"github.com/slicekeeper/slicekeeper/test/integration/controlplane"
	"github.com/slicekeeper/slicekeeper/test/integration/judge"
	"github.com/slicekeeper/slicekeeper/test/integration/stage"
)

// story is the example driver on two nodes in two racks. Its chapters build on each other.
type story struct {
	*stage.Stage
	ctx                           context.Context
	hostNode, gpuNode             *stage.Kubelet
	hostPlugin, gpuPlugin, leader *stage.DriverPod
	inventory                     string
	firstPod                      *corev1.Pod
}

func TestTheExampleDriverFromInstallToUninstall(t *testing.T) {
	t.Parallel()
	needsMinor(t, 34, "resource.k8s.io/v1")
	if existingCluster != "" {
		t.Skip("needs a control plane of its own")
	}
	st, err := stage.New(t.Context())
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, st.Close()) })

	s := &story{Stage: st, ctx: t.Context()}
	for _, chapter := range []struct {
		name string
		run  func(*testing.T)
	}{
		{"both modes publish", s.publish},
		{"the policy confines a plugin to its node", s.confine},
		{"a plugin keeps its Node condition, and may write nothing else there", s.condition},
		{"a pod gets a local and a network-attached device", s.claim},
		{"overlapping partitions are not both allocated", s.overlap},
		{"a partition in use keeps its counters when a scan misses it", s.miss},
		{"a tainted device is not allocated", s.taint},
		{"a broken file leaves the devices alone", s.breakFile},
		{"a rule withholds devices", s.filter},
		{"slices return after a kubelet restart", s.restartKubelet},
		{"the older plugin takes over when the newer dies", s.fallBack},
		{"a rolling update never leaves the pool unusable", s.roll},
		{"a handover costs no writes", s.handOver},
		{"slices follow a replaced owner", s.replaceOwner},
		{"an uninstall leaves nothing behind", s.uninstall},
	} {
		if !t.Run(chapter.name, chapter.run) {
			return
		}
	}
}

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		require.NoError(t, err)
		return value
	}
}

func (s *story) mount(t *testing.T, sick ...string) {
	s.inventory = must(s.Mount("gpus.yaml", must(stage.GPUInventory(sick...))(t)))(t)
}

// record returns a function that ends the recording and returns the writes.
func (s *story) record(t *testing.T) func() []judge.Event {
	var events []judge.Event
	monitor := must(judge.Watch(s.Client, stage.Driver, func(e judge.Event, _ func(string) judge.Pool) { events = append(events, e) }))(t)
	t.Cleanup(monitor.Stop)
	return func() []judge.Event {
		require.NoError(t, monitor.CatchUp(s.ctx))
		monitor.Stop()
		return events
	}
}

// tainted returns the condition that all GPUs are published, this many of them with a taint.
func tainted(count int) func(judge.Pool) bool {
	return func(p judge.Pool) bool {
		untainted := slices.DeleteFunc(p.Devices(), func(d resourceapi.Device) bool { return len(d.Taints) > 0 })
		return p.Complete() && len(p.Devices()) == 144 && len(untainted) == 144-count
	}
}

// oneGPULeftOut holds once a whole GPU is withheld. No partition of it has to stay for its counters.
func oneGPULeftOut(p judge.Pool) bool { return p.Complete() && len(p.Devices()) == 135 }

func (s *story) publish(t *testing.T) {
	s.hostNode, s.gpuNode = must(s.AddNode(s.ctx, "a", "one"))(t), must(s.AddNode(s.ctx, "b", "two"))(t)
	s.mount(t)
	s.hostPlugin, s.gpuPlugin = must(s.StartPlugin(s.ctx, s.hostNode, ""))(t), must(s.StartPlugin(s.ctx, s.gpuNode, s.inventory))(t)
	s.leader = must(s.StartCentral(s.ctx, s.hostNode))(t)
	for _, pool := range []string{"a", "b", "fabric/one", "fabric/two"} {
		require.NoError(t, s.AwaitPool(s.ctx, pool, judge.Pool.Complete))
	}
	for _, pod := range []*stage.DriverPod{s.hostPlugin, s.gpuPlugin, s.leader} {
		require.NoError(t, pod.AwaitReady(s.ctx))
		alive, _ := pod.Get(s.ctx, "/healthz")
		assert.True(t, alive)
	}
	assert.Contains(t, fixture.Names(must(s.Pools(s.ctx))(t)["a"].Devices()), "cpu-0")
	_, metrics := s.gpuPlugin.Get(s.ctx, "/metrics")
	assert.Contains(t, metrics, `slicekeeper_devices_published{controller="node"} 144`)
}

func (s *story) confine(t *testing.T) {
	asPlugin := must(controlplane.Connect(s.hostPlugin.Kubeconfig))(t).Client.ResourceV1().ResourceSlices()
	pools, dryRun := must(s.Pools(s.ctx))(t), metav1.DeleteOptions{DryRun: []string{metav1.DryRunAll}}
	require.Eventually(t, func() bool { return asPlugin.Delete(s.ctx, pools["b"][0].Name, dryRun) != nil }, timeout, poll)
	assert.ErrorContains(t, asPlugin.Delete(s.ctx, pools["b"][0].Name, dryRun), "its own node")
	assert.ErrorContains(t, asPlugin.Delete(s.ctx, pools["fabric/one"][0].Name, dryRun), "its own node")
	assert.NoError(t, asPlugin.Delete(s.ctx, pools["a"][0].Name, dryRun))
}

func (s *story) submit(t *testing.T, name string, requests ...resourceapi.DeviceRequest) *stage.Workload {
	return must(stage.Submit(s.ctx, s.Client, name, requests...))(t)
}

func (s *story) claim(t *testing.T) {
	s.firstPod = must(s.submit(t, "first", stage.GPU(0, "half"), stage.Request("fabric")).Await(s.ctx, stage.Scheduled))(t)
	assert.Equal(t, "b", s.firstPod.Spec.NodeName)
	assert.ElementsMatch(t, []string{"DEVICE_GPU_0_HALF_0=b/gpu-0-half-0", "DEVICE_LINK_0=fabric/two/link-0"}, must(s.gpuNode.Prepare(s.ctx, s.firstPod))(t))
}

func (s *story) overlap(t *testing.T) {
	must(s.submit(t, "whole", stage.GPU(0, "whole")).Await(s.ctx, stage.Unschedulable))(t)
	pod := must(s.submit(t, "sixth", stage.GPU(0, "sixth")).Await(s.ctx, stage.Scheduled))(t)
	assert.Equal(t, []string{"DEVICE_GPU_0_SIXTH_3=b/gpu-0-sixth-3"}, must(s.gpuNode.Prepare(s.ctx, pod))(t))
	require.NoError(t, s.gpuNode.Unprepare(s.ctx, pod))
}

// miss drops the first pod's half of GPU 0, which covers its first three sixths.
func (s *story) miss(t *testing.T) {
	text := must(stage.GPUInventory("gpu-2"))(t)
	must(s.Mount("gpus.yaml", strings.Replace(text, "  - name: gpu-0-half-0\n", "  - name: gpu-0-renamed\n", 1)))(t)
	require.NoError(t, s.AwaitPool(s.ctx, "b", func(p judge.Pool) bool { return p.Complete() && stage.Tainted("gpu-2")(p) }))
	time.Sleep(quietPeriod) // Nothing tells when the scheduler's watch has it too.
	pod := must(s.submit(t, "next-sixth", stage.GPU(0, "sixth")).Await(s.ctx, stage.Scheduled))(t)
	assert.Equal(t, []string{"DEVICE_GPU_0_SIXTH_4=b/gpu-0-sixth-4"}, must(s.gpuNode.Prepare(s.ctx, pod))(t))
	require.NoError(t, s.gpuNode.Unprepare(s.ctx, pod))

	s.mount(t)
	require.NoError(t, s.AwaitPool(s.ctx, "b", tainted(0)))
}

func (s *story) taint(t *testing.T) {
	writes := s.record(t)
	s.mount(t, "gpu-1")
	require.NoError(t, s.AwaitPool(s.ctx, "b", stage.Tainted("gpu-1")))
	assert.Len(t, writes(), 1)
	time.Sleep(quietPeriod) // Nothing tells when the scheduler's watch has it too.
	workload := s.submit(t, "sick", stage.GPU(1, "whole"))
	must(workload.Await(s.ctx, stage.Unschedulable))(t)
	s.mount(t)
	must(workload.Await(s.ctx, stage.Scheduled))(t)
}

func (s *story) breakFile(t *testing.T) {
	writes, text := s.record(t), must(stage.GPUInventory())(t)
	half, _, _ := strings.Cut(text, "  - name: gpu-8\n")
	must(s.Mount("gpus.yaml", half))(t)
	require.Eventually(t, func() bool {
		_, reason := s.gpuPlugin.Get(s.ctx, "/readyz")
		return strings.Contains(reason, "gpus.yaml: field end")
	}, timeout, poll)
	s.awaitCondition(t, "b", "ScanFailed")
	s.mount(t)
	require.NoError(t, s.gpuPlugin.AwaitReady(s.ctx))
	s.awaitCondition(t, "b", "DevicesOnOffer")
	assert.Empty(t, writes())
}

func (s *story) filter(t *testing.T) {
	configMaps := s.Client.CoreV1().ConfigMaps(stage.Namespace)
	must(configMaps.Create(s.ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "device-rules"}, Data: map[string]string{
		"rules.yaml": "version: v1\nrules:\n- {name: spare, nodes: [b], match: 'device.attributes[device.driver].gpu == 15', action: Withhold}",
	}}, metav1.CreateOptions{}))(t)
	require.NoError(t, s.AwaitPool(s.ctx, "b", oneGPULeftOut))
	require.Eventually(t, func() bool {
		_, status := s.gpuPlugin.Get(s.ctx, "/statusz")
		return strings.Contains(status, `gpu-15: withheld by rule "spare"`)
	}, timeout, poll)

	// A rule that fails degrades the pool. That stalls a rolling update only if no device is left.
	for _, step := range []struct{ firstGPU, left int }{{15, 135}, {0, 0}} {
		match := fmt.Sprintf("device.attributes[device.driver].gpu >= %d && device.attributes[device.driver].size > 1", step.firstGPU)
		must(configMaps.Update(s.ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "device-rules"}, Data: map[string]string{
			"rules.yaml": "version: v1\nrules:\n- {name: typo, nodes: [b], match: '" + match + "', action: Withhold}",
		}}, metav1.UpdateOptions{}))(t)
		require.Eventually(t, func() bool {
			_, status := s.gpuPlugin.Get(s.ctx, "/statusz")
			return strings.Contains(status, fmt.Sprintf("b: Degraded, %d of", step.left))
		}, timeout, poll)
		ready, reason := s.gpuPlugin.Get(s.ctx, "/readyz")
		assert.Equal(t, step.left > 0, ready, reason)
	}

	require.NoError(t, configMaps.Delete(s.ctx, "device-rules", metav1.DeleteOptions{}))
	require.NoError(t, s.AwaitPool(s.ctx, "b", tainted(0)))
}

func (s *story) restartKubelet(t *testing.T) {
	before, writes := must(s.Pools(s.ctx))(t)["b"], s.record(t)
	s.gpuNode.Stop()
	require.NoError(t, s.gpuNode.Start(s.ctx))
	require.NoError(t, s.AwaitPool(s.ctx, "b", func(p judge.Pool) bool {
		return p.Complete() && !slices.ContainsFunc(p, func(slice *resourceapi.ResourceSlice) bool {
			return slices.ContainsFunc(before, func(old *resourceapi.ResourceSlice) bool { return old.UID == slice.UID })
		})
	}))
	created := slices.DeleteFunc(writes(), func(e judge.Event) bool { return e.Type == watch.Deleted })
	assert.Len(t, created, len(before))
}

func (s *story) fallBack(t *testing.T) {
	writes := s.record(t)
	newer := must(s.StartPlugin(s.ctx, s.gpuNode, must(s.Mount("new.yaml", must(stage.GPUInventory("gpu-9"))(t)))(t)))(t)
	require.NoError(t, newer.AwaitReady(s.ctx))
	time.Sleep(2 * quietPeriod)
	assert.Len(t, writes(), 1)

	newer.Kill()
	require.NoError(t, s.AwaitPool(s.ctx, "b", tainted(0)))
	// No container restarts here, which would clean up.
	for _, socket := range s.sockets(t) {
		if strings.Contains(socket, string(newer.UID)) {
			require.NoError(t, os.Remove(socket))
		}
	}
}

// roll replaces the plugin with one that disagrees about a device.
func (s *story) roll(t *testing.T) {
	writes, sockets := s.record(t), s.sockets(t)
	inventory := must(s.Mount("new.yaml", must(stage.GPUInventory("gpu-9"))(t)))(t)
	successor := must(s.StartPlugin(s.ctx, s.gpuNode, inventory))(t)
	require.NoError(t, successor.AwaitReady(s.ctx))
	require.NoError(t, s.gpuPlugin.Terminate())
	assert.Len(t, s.sockets(t), len(sockets), "the predecessor removes only its own sockets")
	s.gpuPlugin = successor
	require.NoError(t, s.AwaitPool(s.ctx, "b", stage.Tainted("gpu-9")))
	for _, e := range writes() {
		assert.NoError(t, e.Pool.Usable())
	}

	require.NoError(t, s.gpuNode.Unprepare(s.ctx, s.firstPod))
	assert.Empty(t, must(os.ReadDir(s.gpuNode.CDIDir()))(t), "the successor unprepares what its predecessor prepared")
}

func (s *story) handOver(t *testing.T) {
	writes := s.record(t)
	// It names its pools, as a shard would.
	standby := must(s.StartCentral(s.ctx, s.gpuNode, "-pools=fabric/one,fabric/two"))(t)
	require.NoError(t, standby.AwaitReady(s.ctx))
	require.NoError(t, s.leader.Terminate())
	s.leader = standby

	var metrics string
	require.Eventually(t, func() bool {
		_, metrics = standby.Get(s.ctx, "/metrics")
		return regexp.MustCompile(`slicekeeper_pools\{.*"Published"\} 2`).MatchString(metrics)
	}, timeout, poll)
	assert.NotContains(t, metrics, "slicekeeper_writes_total{")
	assert.Empty(t, writes())
}

func (s *story) replaceOwner(t *testing.T) {
	classes := s.Client.ResourceV1().DeviceClasses()
	class := must(classes.Get(s.ctx, "fabric."+stage.Driver, metav1.GetOptions{}))(t)
	require.NoError(t, classes.Delete(s.ctx, class.Name, metav1.DeleteOptions{}))
	class = must(classes.Create(s.ctx, &resourceapi.DeviceClass{ObjectMeta: metav1.ObjectMeta{Name: class.Name}, Spec: class.Spec}, metav1.CreateOptions{}))(t)
	require.Eventually(t, func() bool { return strings.Contains(s.leader.Log(), "which owns the slices, was deleted") }, timeout, poll)

	s.leader = must(s.StartCentral(s.ctx, s.hostNode))(t)
	require.NoError(t, s.AwaitPool(s.ctx, "fabric/one", func(p judge.Pool) bool { return p.Complete() && p[0].OwnerReferences[0].UID == class.UID }))
}

// uninstall keeps the order of kubectl delete: the pods stop last.
func (s *story) uninstall(t *testing.T) {
	require.NoError(t, s.Uninstall(s.ctx))
	require.NoError(t, s.hostPlugin.Terminate())
	require.NoError(t, s.gpuPlugin.Terminate())
	_ = s.leader.Terminate() // It may have quit over the loss of its owner.
	// The kubelet gives a plugin 30 seconds to come back.
	require.NoError(t, stage.Await(s.ctx, "the slices to go", func(ctx context.Context) (bool, error) {
		pools, err := s.Pools(ctx)
		return len(pools) == 0, err
	}))
	assert.Empty(t, s.sockets(t))
}

func (s *story) sockets(t *testing.T) []string {
	return must(filepath.Glob(filepath.Join(s.Dir, "*", "*", "*.sock")))(t)
}
