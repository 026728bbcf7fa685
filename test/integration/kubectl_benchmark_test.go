package integration

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/cli-runtime/pkg/printers"
	"k8s.io/client-go/util/workqueue"

	"github.com/slicekeeper/slicekeeper/internal/kube/conditionname"
	"github.com/slicekeeper/slicekeeper/internal/testcluster/fixture"
	"github.com/slicekeeper/slicekeeper/test/integration/controlplane"
)

var devicesPerNode = flag.Int("kubectl.devices", 8, "Devices of each node in BenchmarkKubectlPools, up to 128.")

// BenchmarkKubectlPools runs the plugin's binary on 6,000 nodes, each with a Node of
// a real one's size, one slice and one allocated claim. It needs Linux to measure memory.
func BenchmarkKubectlPools(b *testing.B) {
	const nodes, driver = 6000, "gpu.example.com"
	if existingCluster != "" {
		b.Skip("needs a control plane of its own")
	}
	binary := buildPlugin(b)
	cp, err := controlplane.Start(controlplane.Options{})
	require.NoError(b, err)
	b.Cleanup(func() { require.NoError(b, cp.Stop()) })

	devices := fixture.Devices("gpu", *devicesPerNode)
	for i := range devices {
		devices[i] = fixture.Widen(devices[i], 13, 7)
	}
	errs, claims := make([]error, nodes), cp.Client.ResourceV1().ResourceClaims(metav1.NamespaceDefault)
	workqueue.ParallelizeUntil(b.Context(), 16, nodes, func(i int) {
		node := fmt.Sprint("node-", i)
		_, sliceErr := cp.Client.ResourceV1().ResourceSlices().Create(b.Context(), &resourceapi.ResourceSlice{
			ObjectMeta: metav1.ObjectMeta{Name: node},
			Spec:       resourceapi.ResourceSliceSpec{Driver: driver, NodeName: &node, Pool: resourceapi.ResourcePool{Name: node, ResourceSliceCount: 1}, Devices: devices},
		}, metav1.CreateOptions{})
		_, nodeErr := cp.Client.CoreV1().Nodes().Create(b.Context(), busyNode(node, driver), metav1.CreateOptions{})
		wanted := claimFor(node, driver, node, "gpu-0")
		claim, err := claims.Create(b.Context(), wanted, metav1.CreateOptions{})
		if err == nil {
			claim.Status = wanted.Status
			_, err = claims.UpdateStatus(b.Context(), claim, metav1.UpdateOptions{})
		}
		errs[i] = errors.Join(sliceErr, nodeErr, err)
	})
	require.NoError(b, errors.Join(errs...))

	var peak int
	var cpu time.Duration
	for b.Loop() {
		var out strings.Builder
		command := exec.CommandContext(b.Context(), binary, "pools", "--expect", fmt.Sprint(len(devices)), "--kubeconfig", cp.Kubeconfig)
		command.Stdout, command.Stderr = &out, &out
		require.NoError(b, command.Start())
		peak = max(peak, peakKiB(command.Process.Pid))
		require.NoError(b, command.Wait())
		require.Equal(b, nodes, strings.Count(out.String(), " OK\n"))
		cpu += command.ProcessState.UserTime() + command.ProcessState.SystemTime()
	}
	b.ReportMetric(float64(peak)/1024, "peak-MiB")
	b.ReportMetric(cpu.Seconds()/float64(b.N), "cpu-s/op")
}

// busyNode has 30 labels, the 50 images that a kubelet lists at most, and the driver's condition.
func busyNode(name, driver string) *corev1.Node {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{}}}
	for i := range 30 {
		node.Labels[fmt.Sprint("feature.example.com/label-", i)] = name
	}
	for i := range 50 {
		image := fmt.Sprint("registry.example.com/team/image-", i)
		node.Status.Images = append(node.Status.Images, corev1.ContainerImage{Names: []string{fmt.Sprintf("%s@sha256:%064d", image, i), image + ":v1"}})
	}
	// The heartbeat must not go stale while the benchmark runs.
	heartbeat := metav1.NewTime(time.Now().Add(time.Hour))
	node.Status.Conditions = []corev1.NodeCondition{{Type: conditionname.Type(driver), Status: corev1.ConditionTrue, LastHeartbeatTime: heartbeat}}
	return node
}

// BenchmarkKubectlDump runs the plugin's binary on the 28 MB that kubectl would save of 2,900 nodes.
func BenchmarkKubectlDump(b *testing.B) {
	devices := fixture.Devices("gpu", 8)
	for i := range devices {
		devices[i] = fixture.Widen(devices[i], 19, 7)
	}
	list := resourceapi.ResourceSliceList{TypeMeta: metav1.TypeMeta{Kind: "ResourceSliceList"}}
	for i := range 2900 {
		node := fmt.Sprint("node-", i)
		pool := resourceapi.ResourcePool{Name: node, ResourceSliceCount: 1}
		spec := resourceapi.ResourceSliceSpec{Driver: "gpu.example.com", NodeName: &node, Pool: pool, Devices: devices}
		list.Items = append(list.Items, resourceapi.ResourceSlice{Spec: spec})
	}
	var text bytes.Buffer
	require.NoError(b, (&printers.YAMLPrinter{}).PrintObj(&list, &text))
	binary, path := buildPlugin(b), filepath.Join(b.TempDir(), "dump.yaml")
	require.NoError(b, os.WriteFile(path, text.Bytes(), 0o600))

	var peak int
	for b.Loop() {
		command := exec.CommandContext(b.Context(), binary, "rules", "check", "-f", "-", "--slices", path)
		command.Stdin = strings.NewReader("version: v1\nrules: [{name: r, action: Withhold, match: 'device.attributes[device.driver].numa == 1'}]")
		require.NoError(b, command.Start())
		peak = max(peak, peakKiB(command.Process.Pid))
		require.NoError(b, command.Wait())
	}
	b.ReportMetric(float64(peak)/1024, "peak-MiB")
	b.ReportMetric(float64(text.Len())/1e6, "file-MB")
}

func buildPlugin(b *testing.B) string {
	binary := filepath.Join(b.TempDir(), "kubectl-slicekeeper")
	output, err := exec.CommandContext(b.Context(), "go", "-C", controlplane.Root(), "build", "-o", binary, "./cmd/kubectl-slicekeeper").CombinedOutput()
	require.NoError(b, err, "%s", output)
	return binary
}

// peakKiB follows a process until it ends. Its rusage would include the memory of its parent.
func peakKiB(pid int) (peak int) {
	for ; ; time.Sleep(2 * time.Millisecond) {
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
		_, rest, running := strings.Cut(string(status), "VmHWM:")
		if !running {
			return peak
		}
		_, _ = fmt.Sscan(rest, &peak) // A number follows.
	}
}
