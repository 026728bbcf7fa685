package realnode

import (
	"context"
	"os"
	"path/filepath"
	"regexp"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/slicekeeper/slicekeeper/slicetest"
	"github.com/slicekeeper/slicekeeper/test/integration/controlplane"
	"github.com/slicekeeper/slicekeeper/test/integration/stage"
)

// busybox matches the container of the manual's pod, whose image no test should wait for.
var busybox = regexp.MustCompile(`image: busybox.*\n *command: .*`)

func TestTheFirstDriverUnderARealKubelet(t *testing.T) {
	// The test's own context ends before its cleanup.
	s := &story{cluster: connect(t), ctx: context.WithoutCancel(t.Context())}
	dir := filepath.Join(controlplane.Root(), "examples", "minimal")
	manifest := func(name string) []byte { return must(os.ReadFile(filepath.Join(dir, "deploy", name)))(t) }

	driver := must(stage.Apply(s.ctx, s.Config, manifest("driver.yaml")))(t)
	t.Cleanup(func() {
		if t.Failed() {
			logs, _ := s.run(s.kubeletLog + "; tail -n 30 /var/log/pods/kube-system_widgets-*/driver/*.log")
			t.Logf("The logs of the kubelet and the plugin end with:\n%s", logs)
		}
		assert.NoError(t, driver.Uninstall(s.ctx))
	})
	s.await(t, "the plugins to be ready", func() bool {
		status := must(s.Client.AppsV1().DaemonSets(metav1.NamespaceSystem).Get(s.ctx, "widgets", metav1.GetOptions{}))(t).Status
		return status.NumberReady > 0 && status.NumberUnavailable == 0
	})
	require.NoError(t, stage.RunMinimalTest(s.ctx, dir, s.Kubeconfig, s.node))

	assert.Equal(t, "DEVICE_b2=blue\n", s.runWidgetUser(t, busybox.ReplaceAll(manifest("pod.yaml"), []byte("image: "+stage.WorkloadImage))))

	overheat := []byte(`{"data": {"a1.widget": "red overheated"}}`)
	must(s.Client.CoreV1().ConfigMaps(metav1.NamespaceSystem).Patch(s.ctx, "widgets", types.MergePatchType, overheat, metav1.PatchOptions{}))(t)
	// The kubelet takes over a minute to update a mounted ConfigMap.
	options := slicetest.AttachOptions{NodeName: s.node, DriverName: stage.MinimalDriver, Timeout: 3 * time.Minute}
	slicetest.Attach(t, s.Client, options).Node().WaitForOffer("widget-b2")
}

// runWidgetUser runs the manual's pod to its end, removes it, and returns its devices' variables.
func (s *story) runWidgetUser(t *testing.T, manifests []byte) string {
	pods := s.Client.CoreV1().Pods(metav1.NamespaceDefault)
	workload := must(stage.Apply(s.ctx, s.Config, manifests))(t)
	// The kubelet cannot end a pod without its plugin, so the pod goes first.
	defer func() {
		require.NoError(t, workload.Uninstall(s.ctx))
		s.await(t, "the pod to go", func() bool {
			_, err := pods.Get(s.ctx, "widget-user", metav1.GetOptions{})
			return apierrors.IsNotFound(err)
		})
	}()

	var pod *corev1.Pod
	s.await(t, "the pod to succeed", func() bool {
		pod = must(pods.Get(s.ctx, "widget-user", metav1.GetOptions{}))(t)
		return pod.Status.Phase == corev1.PodSucceeded
	})
	return pod.Status.ContainerStatuses[0].State.Terminated.Message
}
