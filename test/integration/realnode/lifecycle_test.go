package realnode

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/slicekeeper/slicekeeper/internal/testcluster/fixture"
	"github.com/slicekeeper/slicekeeper/test/integration/judge"
	"github.com/slicekeeper/slicekeeper/test/integration/stage"
)

func (s *story) install(t *testing.T) {
	s.installation = must(stage.Install(s.ctx, s.Config))(t)
	s.plugin(t)
	assert.NotNil(t, s.device(t, "cpu-0"))
	s.await(t, "the central controller", func() bool { return len(s.slices(t, ",spec.nodeName=")) > 0 })
	s.await(t, "the quota to count the plugin", func() bool {
		used := must(s.Client.CoreV1().ResourceQuotas(stage.Namespace).Get(s.ctx, "critical-pods", metav1.GetOptions{}))(t).Status.Used
		return !used.Pods().IsZero()
	})
	info := must(s.Client.CoreV1().Nodes().Get(s.ctx, s.node, metav1.GetOptions{}))(t).Status.NodeInfo
	t.Logf("Kubelet %s, %s, Linux %s", info.KubeletVersion, info.ContainerRuntimeVersion, info.KernelVersion)
}

func (s *story) claim(t *testing.T) {
	variables := s.finish(t, s.submit(t, "first", stage.Request("cpu"), stage.Request("fabric")))
	assert.Regexp(t, `DEVICE_CPU_\d+=`+s.node+`/cpu-`, variables)
	assert.Contains(t, variables, "DEVICE_LINK_0=fabric/")
}

func (s *story) kubeletRestart(t *testing.T) {
	s.wipe(t)
	s.prove(t, "after-restart")
}

// wipe restarts the kubelet, which deletes the node's slices, and waits for new ones.
func (s *story) wipe(t *testing.T) {
	before := s.pool(t)[0].UID
	s.sh(t, "%s", s.restartKubelet)
	s.await(t, "new slices", func() bool { pool := s.pool(t); return pool.Complete() && pool[0].UID != before })
}

func (s *story) outage(t *testing.T) {
	pod := s.plugin(t)
	service := must(s.Client.CoreV1().Services(metav1.NamespaceDefault).Get(s.ctx, "kubernetes", metav1.GetOptions{}))(t)
	// The pod's network outlasts its container.
	route := func(verb string) {
		s.sh(t, "nsenter -t %s -n ip route %s unreachable %s/32", s.pid(t, pod), verb, service.Spec.ClusterIP)
	}
	route("add")
	s.kill(t, pod)

	// The driver serves HTTP only after Start, and gives this reason only once it is registered.
	s.await(t, "a registered plugin without a server", func() bool { return strings.Contains(s.get(pod, "/readyz"), "no route to host") })
	assert.True(t, passes(s.get(pod, "/healthz")))
	require.NoError(t, s.Client.ResourceV1().ResourceSlices().Delete(s.ctx, s.pool(t)[0].Name, metav1.DeleteOptions{}))

	route("del")
	assert.Equal(t, pod.Status.ContainerStatuses[0].RestartCount+1, s.plugin(t).Status.ContainerStatuses[0].RestartCount)
	assert.True(t, s.pool(t).Complete())
}

func (s *story) patchPlugins(t *testing.T, kind types.PatchType, patch string) {
	must(s.Client.AppsV1().DaemonSets(stage.Namespace).Patch(s.ctx, "node", kind, []byte(patch), metav1.PatchOptions{}))(t)
}

// replace rolls out the same plugin again.
func (s *story) replace(t *testing.T) {
	old := s.plugin(t)
	s.patchPlugins(t, types.MergePatchType, fmt.Sprintf(`{"spec":{"template":{"metadata":{"annotations":{"replaces":%q}}}}}`, old.Name))
	s.awaitSuccessor(t, old)
}

func (s *story) awaitSuccessor(t *testing.T, old corev1.Pod) {
	s.await(t, "the old pod to go", func() bool {
		return !slices.ContainsFunc(s.plugins(t), func(pod corev1.Pod) bool { return pod.UID == old.UID })
	})
	s.plugin(t)
}

func (s *story) roll(t *testing.T) {
	writes := s.record(t)
	s.replace(t)
	assert.Empty(t, writes())
	s.awaitHealth(t, corev1.ResourceHealthStatusUnhealthy)
}

// disagree holds two pods side by side, of which the newer publishes GPUs instead of CPUs.
func (s *story) disagree(t *testing.T) {
	old := s.plugin(t)
	s.patchPlugins(t, types.JSONPatchType, `[
		{"op": "add", "path": "/spec/minReadySeconds", "value": 3600},
		{"op": "add", "path": "/spec/updateStrategy/rollingUpdate/maxSurge", "value": "100%"},
		{"op": "add", "path": "/spec/template/spec/containers/0/args/-", "value": "-inventory=/etc/inventories/gpus.yaml"}]`)
	var pods []corev1.Pod
	s.await(t, "two ready plugins", func() bool { pods = s.plugins(t); return len(pods) == 2 && ready(pods[0]) && ready(pods[1]) })
	require.NotNil(t, s.device(t, "gpu-0"))

	writes := s.record(t)
	time.Sleep(10 * time.Second)
	require.Empty(t, writes())
	assert.True(t, passes(s.get(old, "/readyz")))

	s.kill(t, pods[1])
	s.await(t, "the older pod to take over", func() bool {
		return slices.ContainsFunc(writes(), func(e judge.Event) bool {
			return e.Pool.Complete() && slices.Contains(fixture.Names(e.Pool.Devices()), "cpu-0")
		})
	})
	s.await(t, "the newer pod to take over again", func() bool { return s.device(t, "gpu-0") != nil })

	s.patchPlugins(t, types.MergePatchType, `{"spec":{"minReadySeconds":0}}`)
	s.awaitSuccessor(t, old)
	assert.Contains(t, s.finish(t, s.submit(t, "gpu", stage.GPU(0, "whole"))), "DEVICE_GPU_0=")
}

func (s *story) uninstall(t *testing.T) {
	require.NoError(t, s.installation.Uninstall(s.ctx))
	s.await(t, "the plugin to go", func() bool { return len(s.plugins(t)) == 0 })
	// The kubelet gives a plugin 30 seconds to come back.
	s.await(t, "the slices to go", func() bool { return len(s.slices(t, "")) == 0 })
	s.await(t, "the namespace to go", func() bool {
		_, err := s.Client.CoreV1().Namespaces().Get(s.ctx, stage.Namespace, metav1.GetOptions{})
		return apierrors.IsNotFound(err)
	})
}
