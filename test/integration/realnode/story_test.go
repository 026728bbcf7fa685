package realnode

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/slicekeeper/slicekeeper/test/integration/judge"
	"github.com/slicekeeper/slicekeeper/test/integration/stage"
)

// story is the example driver on one real node. Its chapters build on each other.
type story struct {
	cluster
	ctx          context.Context
	installation *stage.Installation
	kubeletMinor uint
	// holder is the workload that has the test's network interface.
	holder *stage.Workload
	// repairs undo what the chapters have done to the node or the cluster.
	repairs []func() error
}

func TestTheExampleDriverUnderARealKubelet(t *testing.T) {
	// The test's own context ends before its cleanup.
	s := &story{cluster: connect(t), ctx: context.WithoutCancel(t.Context())}
	s.requireVLANs(t)
	t.Cleanup(func() { s.cleanUp(t) })
	for _, chapter := range []struct {
		name string
		run  func(*testing.T)
	}{
		{"the manifests become ready", s.install},
		{"a pod sees its devices", s.claim},
		{"slices return after a kubelet restart", s.kubeletRestart},
		{"devices are off offer during a maintenance stop", s.maintain},
		{"a plugin whose sockets are deleted registers again", s.deleteSockets},
		{"a plugin that cannot register again withdraws", s.blockSocket},
		{"a plugin that the kubelet rejects withdraws", s.reject},
		{"a plugin that the kubelet cannot reach withdraws", s.conceal},
		{"the Node condition follows the offer, and not the pods", s.followCondition},
		{"a plugin starts without the API server", s.outage},
		{"a health report shows in the slice and in the pod", s.fallSick},
		{"a device in use stays when a scan misses it", s.hide},
		{"both outlast a wipe and a restart of the plugin", s.crash},
		{"a rolling update costs no write", s.roll},
		{"a reboot ends health reports but not claims", s.powerCycle},
		{"the device goes after Unprepare", s.release},
		{"a corrupt state file is kept aside", s.corrupt},
		{"a vanished device is never on offer after a forced deletion", s.forceDelete},
		{"a fatal report evicts the pod", s.evict},
		{"the older pod writes while a rollout is stalled", s.stall},
		{"only the newer pod writes, until it dies", s.disagree},
		{"an uninstall leaves no slice", s.uninstall},
	} {
		if !t.Run(chapter.name, chapter.run) {
			// The cleanup deletes the pods' logs, before kind can export them.
			_, _ = s.run("cp -r /var/log/pods /var/log/pods-at-failure")
			logs, _ := s.run(s.kubeletLog + "; tail -n 30 /var/log/pods/" + stage.Namespace + "_node-*/driver/*.log")
			t.Fatalf("The logs of the kubelet and the plugin end with:\n%s", logs)
		}
	}
}

func (s *story) sh(t *testing.T, format string, args ...any) string {
	t.Helper()
	return strings.TrimSpace(must(s.run(fmt.Sprintf(format, args...)))(t))
}

// eventually polls slowly enough to leave an emulated node its share of the machine.
func (s *story) eventually(condition func() bool) bool {
	return wait.PollUntilContextTimeout(s.ctx, 250*time.Millisecond, 3*time.Minute, true,
		func(context.Context) (bool, error) { return condition(), nil }) == nil
}

func (s *story) await(t *testing.T, what string, condition func() bool) {
	t.Helper()
	defer func(began time.Time) {
		if took := time.Since(began); took > 20*time.Second {
			t.Logf("Waited %s for %s", took.Round(time.Second), what)
		}
	}(time.Now())
	require.True(t, s.eventually(condition), "timed out waiting for %s", what)
}

func (s *story) slices(t *testing.T, selector string) judge.Pool {
	list := must(s.Client.ResourceV1().ResourceSlices().List(s.ctx, metav1.ListOptions{FieldSelector: "spec.driver=" + stage.Driver + selector}))(t)
	var pool judge.Pool
	for i := range list.Items {
		pool = append(pool, &list.Items[i])
	}
	return pool
}

func (s *story) pool(t *testing.T) judge.Pool { return s.slices(t, ",spec.nodeName="+s.node) }

// device returns nil unless the device is in the node's complete pool.
func (s *story) device(t *testing.T, name string) *resourceapi.Device {
	pool := s.pool(t)
	for _, device := range pool.Devices() {
		if device.Name == name && pool.Complete() {
			return &device
		}
	}
	return nil
}

// record returns a function that returns the writes to the node's pool so far.
func (s *story) record(t *testing.T) func() []judge.Event {
	var mu sync.Mutex
	var events []judge.Event
	monitor := must(judge.Watch(s.Client, stage.Driver, func(e judge.Event, _ func(string) judge.Pool) {
		mu.Lock()
		defer mu.Unlock()
		if e.Slice.Spec.Pool.Name == s.node {
			events = append(events, e)
		}
	}))(t)
	t.Cleanup(monitor.Stop)
	return func() []judge.Event {
		require.NoError(t, monitor.CatchUp(s.ctx))
		mu.Lock()
		defer mu.Unlock()
		return slices.Clone(events)
	}
}

// holdSteady fails if the pool is written to within the time that plugin and kubelet
// give each other. A late flap would otherwise be blamed on the next chapter.
func (s *story) holdSteady(t *testing.T, meanwhile func()) {
	writes, end := s.record(t), time.Now().Add(wipeDelay+scans)
	require.True(t, s.pool(t).Complete())
	meanwhile()
	time.Sleep(time.Until(end))
	require.Empty(t, writes())
}

// plugins returns the node's plugin pods, the oldest first.
func (s *story) plugins(t *testing.T) []corev1.Pod {
	pods := must(s.Client.CoreV1().Pods(stage.Namespace).List(s.ctx, metav1.ListOptions{
		LabelSelector: "app.kubernetes.io/name=example-driver-node", FieldSelector: "spec.nodeName=" + s.node,
	}))(t).Items
	slices.SortFunc(pods, func(a, b corev1.Pod) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	return pods
}

// plugin waits for there to be just one, which is ready by its own account and by the kubelet's.
func (s *story) plugin(t *testing.T) (pod corev1.Pod) {
	s.await(t, "one ready plugin", func() bool {
		pods := s.plugins(t)
		if len(pods) != 1 {
			return false
		}
		pod = pods[0]
		return ready(pod) && passes(s.get(pod, "/readyz"))
	})
	return pod
}

func ready(pod corev1.Pod) bool {
	return len(pod.Status.ContainerStatuses) > 0 && pod.Status.ContainerStatuses[0].Ready
}

// get asks from the node, and returns the whole response or nothing.
func (s *story) get(pod corev1.Pod, path string) string {
	response, _ := s.run(fmt.Sprintf(s.httpGet, pod.Status.PodIP, path))
	return response
}

func passes(response string) bool { return strings.Contains(response, " 200 OK") }

func restarts(pod corev1.Pod) int32 { return pod.Status.ContainerStatuses[0].RestartCount }

func (s *story) pid(t *testing.T, pod corev1.Pod) string {
	return s.find(t, "pod-uid="+string(pod.UID))
}

// find returns the ID of the node's process that has the text in its arguments.
func (s *story) find(t *testing.T, text string) string {
	// The brackets keep grep from finding itself.
	pid := s.sh(t, "grep -l '[%s]%s' /proc/[0-9]*/cmdline 2>/dev/null | cut -d / -f 3", text[:1], text[1:])
	require.Regexp(t, `^\d+$`, pid)
	return pid
}

// kill ends the plugin's process, and waits for its next one.
func (s *story) kill(t *testing.T, pod corev1.Pod) {
	s.sh(t, "kill -KILL %s", s.pid(t, pod))
	s.await(t, "the plugin to restart", func() bool {
		status := must(s.Client.CoreV1().Pods(pod.Namespace).Get(s.ctx, pod.Name, metav1.GetOptions{}))(t).Status.ContainerStatuses[0]
		return status.RestartCount > restarts(pod) && status.State.Running != nil
	})
}

func (s *story) submit(t *testing.T, name string, requests ...resourceapi.DeviceRequest) *stage.Workload {
	return must(stage.SubmitWith(s.ctx, s.Client, name, func(spec *corev1.PodSpec) {
		spec.NodeSelector = map[string]string{corev1.LabelHostname: s.node}
	}, requests...))(t)
}

// finish waits for a workload to succeed, removes it, and returns its devices' variables.
func (s *story) finish(t *testing.T, workload *stage.Workload) string {
	pod := must(workload.Await(s.ctx, func(pod *corev1.Pod) bool { return pod.Status.Phase == corev1.PodSucceeded }))(t)
	require.NoError(t, workload.Delete(s.ctx))
	// The kubelet tries again only after a minute, which would explain a slow run.
	selector := "reason=FailedPrepareDynamicResources,involvedObject.uid=" + string(pod.UID)
	for _, event := range must(s.Client.CoreV1().Events(pod.Namespace).List(s.ctx, metav1.ListOptions{FieldSelector: selector}))(t).Items {
		t.Log(event.Message)
	}
	return pod.Status.ContainerStatuses[0].State.Terminated.Message
}

// prove runs a pod, which takes both a slice and a plugin that the kubelet can call.
func (s *story) prove(t *testing.T, name string) {
	require.Contains(t, s.finish(t, s.submit(t, name, stage.Request("cpu"))), "="+s.node+"/cpu-")
}
