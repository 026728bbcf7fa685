package realnode

import (
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"

	"github.com/slicekeeper/slicekeeper/test/integration/stage"
)

// The example driver publishes VLANs, which a test can make and break.
const (
	link         = "testvlan"
	nic          = "nic-" + link
	makeLink     = "ip link add link eth0 name " + link + " type vlan id 7"
	linkTaint    = "health." + stage.Driver + "/link"
	missingTaint = stage.Driver + "/missing"
)

// requireVLANs fails at the start, rather than minutes into the story.
func (s *story) requireVLANs(t *testing.T) {
	_, err := s.run(makeLink + "; ip link del " + link)
	require.NoError(t, err, "the node cannot make a VLAN: run 'modprobe 8021q' on the machine whose kernel it uses")
	s.repairLater("[ ! -e /sys/class/net/" + link + " ] || ip link del " + link)
}

// addLink waits for the device to be on offer.
func (s *story) addLink(t *testing.T) {
	s.sh(t, "%s; ip link set %s up", makeLink, link)
	s.await(t, "the device", func() bool {
		device := s.device(t, nic)
		return device != nil && len(device.Taints) == 0
	})
}

func (s *story) deleteLink(t *testing.T) {
	s.sh(t, "ip link del %s", link)
	s.await(t, "the device to go", func() bool { return s.device(t, nic) == nil && s.pool(t).Complete() })
}

// requestLink submits a workload that keeps the device until it is deleted.
func (s *story) requestLink(t *testing.T, name string) *stage.Workload {
	request := stage.Request("nic")
	request.Exactly.Selectors = []resourceapi.DeviceSelector{{CEL: &resourceapi.CELDeviceSelector{
		Expression: `device.attributes[device.driver].interface == "` + link + `"`,
	}}}
	return must(stage.SubmitWith(s.ctx, s.Client, name, func(spec *corev1.PodSpec) {
		spec.NodeSelector, spec.RestartPolicy = map[string]string{corev1.LabelHostname: s.node}, corev1.RestartPolicyAlways
		spec.Containers[0].Args = []string{"-hold=" + name}
	}, request))(t)
}

// taint returns nil unless the device is published with a taint of that key.
func (s *story) taint(t *testing.T, key string) *resourceapi.DeviceTaint {
	device := s.device(t, nic)
	if device == nil {
		return nil
	}
	for _, taint := range device.Taints {
		if taint.Key == key {
			return &taint
		}
	}
	return nil
}
