package realnode

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/version"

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
	s.kubeletMinor = must(version.ParseGeneric(info.KubeletVersion))(t).Minor()
	t.Logf("Kubelet %s, %s, Linux %s", info.KubeletVersion, info.ContainerRuntimeVersion, info.KernelVersion)
}

func (s *story) claim(t *testing.T) {
	variables := s.finish(t, s.submit(t, "first", stage.Request("cpu"), stage.Request("fabric")))
	assert.Regexp(t, `DEVICE_CPU_\d+=`+s.node+`/cpu-`, variables)
	assert.Contains(t, variables, "DEVICE_LINK_0=fabric/")
}

func (s *story) kubeletRestart(t *testing.T) {
	s.wipe(t)
	s.holdSteady(t, func() { s.prove(t, "after-restart") })
}

// maintain stops the kubelet, as for its upgrade. The plugin ends meanwhile, so it starts beside a kubelet that does too.
func (s *story) maintain(t *testing.T) {
	pod := s.plugin(t)
	s.repairLater("pidof kubelet || " + s.restartKubelet)
	s.sh(t, "%s", s.stopKubelet)
	stopped := time.Now()
	s.await(t, "the slices to go", func() bool { return len(s.pool(t)) == 0 })
	assert.WithinRange(t, time.Now(), stopped.Add(wipeDelay-scans), stopped.Add(wipeDelay+3*scans))
	assert.Contains(t, s.get(pod, "/readyz"), "does not connect")

	s.sh(t, "kill -KILL %s; %s", s.pid(t, pod), s.restartKubelet)
	s.await(t, "the slices to return", func() bool { return s.pool(t).Complete() })
	s.holdSteady(t, func() { s.prove(t, "after-maintenance") })
	assert.Equal(t, restarts(pod)+1, restarts(s.plugin(t)), "the first start has to succeed")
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
	assert.Equal(t, restarts(pod)+1, restarts(s.plugin(t)))
	assert.True(t, s.pool(t).Complete())
}
