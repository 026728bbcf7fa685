package realnode

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slicekeeper/slicekeeper/test/integration/stage"
)

const (
	stateDir = pluginDir + "/slicekeeper"
	// scans covers two of the driver's.
	scans = 5 * time.Second
)

func (s *story) awaitHealth(t *testing.T, want corev1.ResourceHealthStatus) (health corev1.ResourceHealth) {
	must(s.holder.Await(s.ctx, func(pod *corev1.Pod) bool {
		for _, container := range pod.Status.ContainerStatuses {
			for _, claim := range container.AllocatedResourcesStatus {
				health = claim.Resources[0]
			}
		}
		return health.Health == want
	}))(t)
	return health
}

func (s *story) fallSick(t *testing.T) {
	s.addLink(t)
	s.holder = s.requestLink(t, "holder")
	s.awaitHealth(t, corev1.ResourceHealthStatusHealthy)

	s.sh(t, "ip link set %s down", link)
	health := s.awaitHealth(t, corev1.ResourceHealthStatusUnhealthy)
	if s.kubeletMinor >= 36 { // Older ones drop the message.
		assert.Equal(t, new("link: "+link+" is down"), health.Message)
	}
	s.await(t, "the taint", func() bool { return s.taint(t, linkTaint) != nil })
	assert.Equal(t, resourceapi.DeviceTaintEffectNoSchedule, s.taint(t, linkTaint).Effect)
}

func (s *story) hide(t *testing.T) {
	writes := s.record(t)
	s.sh(t, "ip link set %s netns %s", link, s.find(t, "hold=holder"))
	require.NotContains(t, s.sh(t, "ls /sys/class/net"), link)
	s.await(t, "the taint", func() bool { return s.taint(t, missingTaint) != nil })
	time.Sleep(scans)
	assert.Len(t, writes(), 1)
}

func (s *story) crash(t *testing.T) {
	before := s.device(t, nic)
	s.kill(t, s.plugin(t))
	s.plugin(t)
	s.wipe(t)
	s.holdSteady(t, func() {
		assert.Equal(t, before, s.device(t, nic))
		s.awaitHealth(t, corev1.ResourceHealthStatusUnhealthy)
	})
}

// powerCycle destroys the VLAN, so only the claim keeps it published.
func (s *story) powerCycle(t *testing.T) {
	if s.reboot == nil {
		t.Skip("the node has no kernel of its own")
	}
	before := s.pool(t)[0].UID
	require.NoError(t, s.reboot())
	s.await(t, "new slices", func() bool { pool := s.pool(t); return pool.Complete() && pool[0].UID != before })
	assert.NotNil(t, s.taint(t, missingTaint))
	assert.Nil(t, s.taint(t, linkTaint))
	s.plugin(t)
}

func (s *story) release(t *testing.T) {
	require.NotNil(t, s.device(t, nic))
	require.NoError(t, s.holder.Delete(s.ctx))
	released := time.Now()
	s.await(t, "the device to go", func() bool { return s.device(t, nic) == nil && s.pool(t).Complete() })
	assert.Less(t, time.Since(released), scans, "that was too late to be Unprepare's doing")
}

// forceDelete frees a claim before the kubelet has unprepared it, while another pod waits for its device.
func (s *story) forceDelete(t *testing.T) {
	s.addLink(t)
	s.holder = s.requestLink(t, "forced")
	s.awaitHealth(t, corev1.ResourceHealthStatusHealthy)
	s.sh(t, "ip link del %s", link)
	s.await(t, "the taint", func() bool { return s.taint(t, missingTaint) != nil })
	next := s.requestLink(t, "next")
	must(next.Await(s.ctx, stage.Unschedulable))(t)

	writes := s.record(t)
	require.NoError(t, s.Client.CoreV1().Pods(stage.Namespace).Delete(s.ctx, "forced", *metav1.NewDeleteOptions(0)))
	s.awaitDeallocation(t, "forced")
	s.await(t, "the device to go", func() bool { return s.device(t, nic) == nil && s.pool(t).Complete() })
	for _, write := range writes() {
		for _, device := range write.Pool.Devices() {
			assert.False(t, device.Name == nic && len(device.Taints) == 0, "the device was on offer")
		}
	}
	assert.False(t, stage.Scheduled(must(next.Await(s.ctx, func(*corev1.Pod) bool { return true }))(t)))

	s.addLink(t)
	s.holder = next
	s.awaitHealth(t, corev1.ResourceHealthStatusHealthy)
	require.NoError(t, next.Delete(s.ctx))
	s.deleteLink(t)
}

// evict needs a fault that is fatal, and the example driver knows of none. So it
// worsens a report in the file through which a driver's pods share them.
func (s *story) evict(t *testing.T) {
	s.addLink(t)
	s.holder = s.requestLink(t, "evicted")
	s.awaitHealth(t, corev1.ResourceHealthStatusHealthy)
	s.sh(t, "ip link set %s down", link)
	s.awaitHealth(t, corev1.ResourceHealthStatusUnhealthy)
	time.Sleep(scans)
	pod := must(s.Client.CoreV1().Pods(stage.Namespace).Get(s.ctx, "evicted", metav1.GetOptions{}))(t)
	require.Nil(t, pod.DeletionTimestamp, "a device that is only unhealthy keeps its pod")

	s.sh(t, `sed -i 's/"Unhealthy"/"Fatal"/g' %s/health.json`, stateDir)
	s.awaitDeallocation(t, pod.Name)
	s.await(t, "the pod to go", func() bool {
		_, err := s.Client.CoreV1().Pods(pod.Namespace).Get(s.ctx, pod.Name, metav1.GetOptions{})
		return apierrors.IsNotFound(err)
	})
	require.NotNil(t, s.taint(t, linkTaint))
	assert.Equal(t, resourceapi.DeviceTaintEffectNoExecute, s.taint(t, linkTaint).Effect)

	s.sh(t, "ip link set %s up", link)
	s.await(t, "the taint to go", func() bool { return s.taint(t, linkTaint) == nil })
	s.deleteLink(t)
}

func (s *story) awaitDeallocation(t *testing.T, claim string) {
	s.await(t, "the claim to be deallocated", func() bool {
		return must(s.Client.ResourceV1().ResourceClaims(stage.Namespace).Get(s.ctx, claim, metav1.GetOptions{}))(t).Status.Allocation == nil
	})
}

func (s *story) corrupt(t *testing.T) {
	pod := s.plugin(t)
	s.sh(t, "echo garbage >%[1]s/garbage; mv %[1]s/garbage %[1]s/claims.json", stateDir)
	s.await(t, "the report", func() bool {
		log, _ := s.run("cat /var/log/pods/" + pod.Namespace + "_" + pod.Name + "_*/driver/*.log")
		return strings.Contains(log, "claims.json has been kept aside")
	})
	assert.Equal(t, "garbage", s.sh(t, "cat %s/claims.json.corrupt-*", stateDir))
	assert.Equal(t, restarts(pod), restarts(s.plugin(t)))
}
