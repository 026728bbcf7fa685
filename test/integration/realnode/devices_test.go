package realnode

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"

	"github.com/slicekeeper/slicekeeper/test/integration/stage"
)

const (
	// The example driver publishes VLANs, which a test can make and break.
	link     = "testvlan"
	nic      = "nic-" + link
	stateDir = pluginDir + "/slicekeeper"
	// holdFor is in seconds, and tells the holder's process from others.
	holdFor = "987654321"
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
	s.sh(t, "ip link add link eth0 name %[1]s type vlan id 7; ip link set %[1]s up", link)
	request := stage.Request("nic")
	request.Exactly.Selectors = []resourceapi.DeviceSelector{{CEL: &resourceapi.CELDeviceSelector{
		Expression: `device.attributes[device.driver].interface == "` + link + `"`,
	}}}
	s.holder = must(stage.SubmitWith(s.ctx, s.Client, "holder", func(spec *corev1.PodSpec) {
		spec.NodeSelector, spec.RestartPolicy = map[string]string{corev1.LabelHostname: s.node}, corev1.RestartPolicyAlways
		spec.Containers[0].Command = []string{"sleep", holdFor}
	}, request))(t)
	s.awaitHealth(t, corev1.ResourceHealthStatusHealthy)

	s.sh(t, "ip link set %s down", link)
	health := s.awaitHealth(t, corev1.ResourceHealthStatusUnhealthy)
	assert.Equal(t, new("link: "+link+" is down"), health.Message)
	s.await(t, "the taint", func() bool { return len(s.device(t, nic).Taints) > 0 })
	taint := s.device(t, nic).Taints[0]
	assert.Equal(t, "health."+stage.Driver+"/link", taint.Key)
	assert.Equal(t, resourceapi.DeviceTaintEffectNoSchedule, taint.Effect)
}

func (s *story) hide(t *testing.T) {
	writes := s.record(t)
	s.sh(t, "ip link set %s netns %s", link, s.find(t, holdFor))
	require.NotContains(t, s.sh(t, "ls /sys/class/net"), link)
	time.Sleep(scans)
	assert.Empty(t, writes())
	assert.NotNil(t, s.device(t, nic))
}

func (s *story) crash(t *testing.T) {
	before := s.device(t, nic)
	s.kill(t, s.plugin(t))
	s.plugin(t)
	s.wipe(t)
	assert.Equal(t, before, s.device(t, nic))
	s.awaitHealth(t, corev1.ResourceHealthStatusUnhealthy)
}

// powerCycle destroys the VLAN, so only the claim keeps it published.
func (s *story) powerCycle(t *testing.T) {
	if s.reboot == nil {
		t.Skip("the node has no kernel of its own")
	}
	before := s.pool(t)[0].UID
	require.NoError(t, s.reboot())
	s.await(t, "new slices", func() bool { pool := s.pool(t); return pool.Complete() && pool[0].UID != before })
	device := s.device(t, nic)
	require.NotNil(t, device)
	assert.Empty(t, device.Taints)
	s.plugin(t)
}

func (s *story) release(t *testing.T) {
	require.NotNil(t, s.device(t, nic))
	require.NoError(t, s.holder.Delete(s.ctx))
	released := time.Now()
	s.await(t, "the device to go", func() bool { return s.device(t, nic) == nil && s.pool(t).Complete() })
	assert.Less(t, time.Since(released), scans, "that was too late to be Unprepare's doing")
}

func (s *story) corrupt(t *testing.T) {
	pod := s.plugin(t)
	s.sh(t, "echo garbage >%[1]s/garbage; mv %[1]s/garbage %[1]s/claims.json", stateDir)
	s.await(t, "the report", func() bool {
		log, _ := s.run("cat /var/log/pods/" + pod.Namespace + "_" + pod.Name + "_*/driver/*.log")
		return strings.Contains(log, "claims.json has been kept aside")
	})
	assert.Equal(t, "garbage", s.sh(t, "cat %s/claims.json.corrupt-*", stateDir))
	assert.Equal(t, pod.Status.ContainerStatuses[0].RestartCount, s.plugin(t).Status.ContainerStatuses[0].RestartCount)
}
