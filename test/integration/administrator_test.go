package integration

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	k8syaml "k8s.io/apimachinery/pkg/util/yaml"

	"github.com/slicekeeper/slicekeeper/test/integration/controlplane"
	"github.com/slicekeeper/slicekeeper/test/integration/judge"
	"github.com/slicekeeper/slicekeeper/test/integration/stage"
)

// administration is the example driver as the demo runs it, seen by an administrator.
type administration struct {
	*stage.Stage
	host              *stage.Kubelet
	gpuPlugin, leader *stage.DriverPod
}

func TestAnAdministratorOfTheExampleDriver(t *testing.T) {
	t.Parallel()
	needsMinor(t, 36, "partitions and taints by default")
	if existingCluster != "" {
		t.Skip("needs a control plane of its own")
	}
	ctx, a := t.Context(), &administration{Stage: must(stage.New(t.Context()))(t)}
	t.Cleanup(func() { assert.NoError(t, a.Close()) })
	a.host = must(a.AddNode(ctx, "node-a", "rack-1"))(t)
	gpus := must(a.Mount("gpus.yaml", must(stage.GPUInventory())(t)))(t)
	must(a.StartPlugin(ctx, a.host, ""))(t)
	a.gpuPlugin = must(a.StartPlugin(ctx, must(a.AddNode(ctx, "node-b", "rack-1"))(t), gpus))(t)
	a.leader = must(a.StartCentral(ctx, a.host))(t)
	for _, pool := range []string{"node-a", "node-b", "fabric/rack-1"} {
		require.NoError(t, a.AwaitPool(ctx, pool, judge.Pool.Complete))
	}

	t.Run("the manual's rules work as written", a.followManual)
	t.Run("the PodMonitor finds both workloads", a.monitor)
	t.Run("a shard that cannot lead has its own series", a.shard)
	t.Run("a bad inventory at the start shows as the alert expects", a.startWithBadInventory)
	t.Run("wrong flags keep the pools and fail readiness", a.misspell)
}

// view is a scenario for reading the stage's cluster.
func (a *administration) view(t *testing.T) *scenario {
	return &scenario{T: t, cp: a.ControlPlane, driver: stage.Driver}
}

func (a *administration) followManual(t *testing.T) {
	_, text, _ := strings.Cut(string(must(os.ReadFile(filepath.Join(controlplane.Root(), "docs", "filters.md")))(t)), "```yaml\n")
	text, _, _ = strings.Cut(text, "```")
	s := a.view(t)
	output, status := s.kubectl(text, "rules", "check", "-f", "-")
	assert.Zero(t, status)
	for _, row := range []string{"bad-gpu Withhold 9 0", "cpu-for-the-system Withhold 1 0 node-a/cpu-0", "maintenance Taint 2 0"} {
		assert.Contains(t, words(output), row)
	}
	assert.NotContains(t, output, "warning")

	var configMap corev1.ConfigMap
	require.NoError(t, k8syaml.UnmarshalStrict([]byte(text), &configMap))
	must(a.Client.CoreV1().ConfigMaps(configMap.Namespace).Create(t.Context(), &configMap, metav1.CreateOptions{}))(t)
	require.NoError(t, a.AwaitPool(t.Context(), "node-b", oneGPULeftOut))
	require.NoError(t, a.AwaitPool(t.Context(), "fabric/rack-1", stage.Tainted("link-3")))
	for _, owner := range []string{"node-a", "node-b"} {
		s.awaitReasons(owner, "PoolPublished", "RulesApplied")
	}
	s.awaitReasons("fabric."+stage.Driver, "DevicesOffOffer", "PoolPublished", "RulesApplied")
	s.awaitReasons(configMap.Name, "RulesAccepted")

	_, page := a.gpuPlugin.Get(t.Context(), "/statusz")
	assert.Contains(t, page, "Rule bad-gpu: Withhold, from ConfigMap example-driver/device-rules\n  matches in node-b: gpu-3, gpu-3-half-0")
	assert.NotContains(t, page, "Warning")
	_, page = a.leader.Get(t.Context(), "/statusz?format=json")
	assert.Contains(t, page, `"matches":{"fabric/rack-1":["link-2","link-3"]}`)
	assert.NotContains(t, page, "warnings")
}

func (a *administration) monitor(t *testing.T) {
	var monitor struct {
		Metadata struct{ Namespace string }
		Spec     struct {
			Selector            metav1.LabelSelector
			PodMetricsEndpoints []struct{ Port, Path string }
		}
	}
	require.NoError(t, k8syaml.Unmarshal(must(os.ReadFile(filepath.Join(controlplane.Root(), "metrics", "podmonitor.yaml")))(t), &monitor))
	apps, namespace, endpoint := a.Client.AppsV1(), monitor.Metadata.Namespace, monitor.Spec.PodMetricsEndpoints[0]
	for pod, template := range map[*stage.DriverPod]corev1.PodTemplateSpec{
		a.gpuPlugin: must(apps.DaemonSets(namespace).Get(t.Context(), "node", metav1.GetOptions{}))(t).Spec.Template,
		a.leader:    must(apps.Deployments(namespace).Get(t.Context(), "central", metav1.GetOptions{}))(t).Spec.Template,
	} {
		assert.True(t, must(metav1.LabelSelectorAsSelector(&monitor.Spec.Selector))(t).Matches(labels.Set(template.Labels)))
		assert.Equal(t, endpoint.Port, template.Spec.Containers[0].Ports[0].Name)
		_, metrics := pod.Get(t.Context(), endpoint.Path)
		assert.Regexp(t, `slicekeeper_controllers_running\{controller="\w+"\} 1`, metrics)
	}
}

func (a *administration) shard(t *testing.T) {
	pod := must(a.StartCentral(t.Context(), a.host, "-lease=not-in-the-role", "-pools=fabric/rack-2"))(t)
	_, metrics := pod.Get(t.Context(), "/metrics")
	assert.Contains(t, metrics, `slicekeeper_controllers_running{controller="not-in-the-role"} 0`)
	require.NoError(t, pod.Terminate())
}

func (a *administration) startWithBadInventory(t *testing.T) {
	ctx := t.Context()
	node := must(a.AddNode(ctx, "node-c", "rack-1"))(t)
	predecessor := must(a.StartPlugin(ctx, node, ""))(t)
	require.NoError(t, a.AwaitPool(ctx, "node-c", judge.Pool.Complete))
	require.NoError(t, predecessor.Terminate())

	pod := must(a.StartPlugin(ctx, node, must(a.Mount("bad.yaml", "version: v1\ndevices: []\n"))(t)))(t)
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		_, metrics := pod.Get(ctx, "/metrics")
		assert.Contains(t, metrics, `slicekeeper_ready{controller="node"} 0`)
		assert.Contains(t, metrics, `slicekeeper_healthy{controller="node"} 1`)
		assert.NotRegexp(t, `slicekeeper_pools\{.*\} [^0]`, metrics)
		_, reason := pod.Get(ctx, "/readyz")
		assert.Contains(t, reason, "bad.yaml: field end")
	}, timeout, poll)
}

func (a *administration) misspell(t *testing.T) {
	s, before := a.view(t), must(a.Pools(t.Context()))(t)["fabric/rack-1"]
	awaitUnready := func(pod *stage.DriverPod, reason string) {
		s.eventually(reason, func() bool {
			ready, text := pod.Get(t.Context(), "/readyz")
			return !ready && strings.Contains(text, reason)
		})
	}
	for _, mistake := range []struct{ flag, reason string }{
		{"-rack-label=devices.example.com/rakc", `-rack-label: no node has the label "devices.example.com/rakc"`},
		{"-pools=rack-1", "-pools: there is no pool called rack-1; the pools have names such as fabric/rack-1"},
	} {
		successor := must(a.StartCentral(t.Context(), a.host, mistake.flag))(t)
		awaitUnready(successor, mistake.reason)

		require.NoError(t, a.leader.Terminate())
		a.leader = successor
		s.eventually("it leads", func() bool {
			leads, _ := successor.Get(t.Context(), "/statusz")
			return leads
		})
		time.Sleep(2 * quietPeriod)
		awaitUnready(successor, mistake.reason)
		assert.Equal(t, before, must(a.Pools(t.Context()))(t)["fabric/rack-1"], mistake.flag)
	}
}
