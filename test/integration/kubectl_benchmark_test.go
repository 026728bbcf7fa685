package integration

import (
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
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/workqueue"

	"github.com/slicekeeper/slicekeeper/internal/testcluster/fixture"
	"github.com/slicekeeper/slicekeeper/test/integration/controlplane"
)

var devicesPerNode = flag.Int("kubectl.devices", 8, "Devices of each node in BenchmarkKubectlPools, up to 128.")

// BenchmarkKubectlPools runs the plugin's binary on 6,000 nodes, each with one
// slice and one allocated claim. It needs Linux to measure memory.
func BenchmarkKubectlPools(b *testing.B) {
	const nodes, driver = 6000, "gpu.example.com"
	if existingCluster != "" {
		b.Skip("needs a control plane of its own")
	}
	binary := filepath.Join(b.TempDir(), "kubectl-slicekeeper")
	output, err := exec.CommandContext(b.Context(), "go", "-C", controlplane.Root(), "build", "-o", binary, "./cmd/kubectl-slicekeeper").CombinedOutput()
	require.NoError(b, err, "%s", output)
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
		wanted := claimFor(node, driver, node, "gpu-0")
		claim, err := claims.Create(b.Context(), wanted, metav1.CreateOptions{})
		if err == nil {
			claim.Status = wanted.Status
			_, err = claims.UpdateStatus(b.Context(), claim, metav1.UpdateOptions{})
		}
		errs[i] = errors.Join(sliceErr, err)
	})
	require.NoError(b, errors.Join(errs...))

	var peak int
	var cpu time.Duration
	for b.Loop() {
		var out strings.Builder
		command := exec.CommandContext(b.Context(), binary, "pools", "--kubeconfig", cp.Kubeconfig)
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
