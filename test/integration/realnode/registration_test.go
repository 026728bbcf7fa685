package realnode

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/dynamic-resource-allocation/kubeletplugin"

	"github.com/slicekeeper/slicekeeper/test/integration/stage"
)

const (
	pluginDir = kubeletplugin.KubeletPluginsDir + "/" + stage.Driver
	// wipeDelay is how long the kubelet does without a plugin before it deletes the
	// slices. A plugin is as patient with the kubelet.
	wipeDelay = 30 * time.Second
)

func registrationSocket(pod corev1.Pod) string {
	return kubeletplugin.KubeletRegistryDir + "/" + kubeletplugin.RollingUpdateRegistrarSocketFile(kubeletplugin.KubeletRegistryDir, stage.Driver, pod.UID)
}

func (s *story) deleteSockets(t *testing.T) {
	pod, writes := s.plugin(t), s.record(t)
	s.sh(t, "rm %s %s/dra-%s.sock", registrationSocket(pod), pluginDir, pod.UID)
	deleted := time.Now()
	s.sh(t, "sleep 2") // The kubelet looks once a second.
	s.prove(t, "after-deletion")

	time.Sleep(time.Until(deleted.Add(wipeDelay + 5*time.Second)))
	assert.Empty(t, writes())
	assert.Equal(t, restarts(pod), restarts(s.plugin(t)))
}

func (s *story) blockSocket(t *testing.T) {
	pod := s.plugin(t)
	socket := registrationSocket(pod)
	s.repairLater("[ ! -d " + socket + " ] || rm -r " + socket)
	// The plugin is paused, or it might be quicker than mkdir.
	s.sh(t, "kill -STOP %[1]s; rm %[2]s; mkdir -p %[2]s/obstacle; kill -CONT %[1]s", s.pid(t, pod), socket)
	blocked := time.Now()
	s.await(t, "the slices to go", func() bool { return len(s.pool(t)) == 0 })
	assert.Less(t, time.Since(blocked), wipeDelay+2*scans)
	assert.Contains(t, s.get(pod, "/readyz"), "its registration socket is gone and cannot be made anew")
	s.await(t, "liveness to fail", func() bool { return strings.Contains(s.get(pod, "/healthz"), "not registered with the kubelet") })

	workload := s.submit(t, "waiting", stage.Request("cpu"))
	must(workload.Await(s.ctx, stage.Unschedulable))(t)
	s.sh(t, "rmdir %s/obstacle", socket)
	assert.Contains(t, s.finish(t, workload), "DEVICE_CPU_")
}

// registerTwice gives the plugin a second registration socket. The kubelet accepts no endpoint twice.
func (s *story) registerTwice(t *testing.T, pod corev1.Pod) (undo func()) {
	const second = kubeletplugin.KubeletRegistryDir + "/second-reg.sock"
	s.repairLater("rm -f " + second)
	s.sh(t, "ln %s %s", registrationSocket(pod), second)
	return func() { s.sh(t, "rm %s", second) }
}

func (s *story) reject(t *testing.T) {
	pod := s.plugin(t)
	undo := s.registerTwice(t, pod)
	s.await(t, "a plugin that is off offer and says why", func() bool {
		return len(s.pool(t)) == 0 && strings.Contains(s.get(pod, "/readyz"), "already registered for DRA driver")
	})

	undo()
	s.plugin(t)
	assert.True(t, s.pool(t).Complete())
}

// conceal hides the DRA socket from the kubelet alone, as a mount at the wrong path does.
func (s *story) conceal(t *testing.T) {
	pod := s.plugin(t)
	s.repairLater("! mountpoint -q " + pluginDir + " || umount " + pluginDir)
	s.sh(t, "mount -t tmpfs cover %s; rm %s", pluginDir, registrationSocket(pod))
	s.await(t, "a plugin that is off offer and says why", func() bool {
		return len(s.pool(t)) == 0 && strings.Contains(s.get(pod, "/readyz"), "does not connect")
	})

	s.sh(t, "umount %s", pluginDir)
	s.plugin(t)
	assert.True(t, s.pool(t).Complete())
}
