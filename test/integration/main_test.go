// Package integration tests the library against a real control plane.
//
// It starts one from the binaries in bin or KUBEBUILDER_ASSETS. If
// SLICEKEEPER_KUBECONFIG is set it uses that cluster instead, and skips the tests
// that need a server of their own. It never uses the current context.
package integration

import (
	"flag"
	"fmt"
	"io"
	"os"
	"testing"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/require"
	"k8s.io/klog/v2"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/slicekeeper/slicekeeper/test/integration/controlplane"
)

var (
	shared          *controlplane.ControlPlane
	existingCluster = os.Getenv("SLICEKEEPER_KUBECONFIG")
)

func TestMain(m *testing.M) {
	flag.Parse()
	ctrllog.SetLogger(logr.Discard())
	if !testing.Verbose() {
		klog.LogToStderr(false)
		klog.SetLogger(logr.Discard())
		klog.SetOutput(io.Discard)
	}

	var err error
	if existingCluster != "" {
		shared, err = controlplane.Connect(existingCluster)
	} else {
		shared, err = controlplane.Start(controlplane.Options{Controllers: true})
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "control plane:", err)
		os.Exit(1)
	}
	code := m.Run()
	if err := shared.Stop(); err != nil {
		fmt.Fprintln(os.Stderr, "stop control plane:", err)
		code = 1
	}
	os.Exit(code)
}

// private starts a control plane that the test may reconfigure or restart.
func private(t *testing.T, options controlplane.Options) *controlplane.ControlPlane {
	t.Helper()
	if existingCluster != "" {
		t.Skip("needs a control plane of its own")
	}
	cp, err := controlplane.Start(options)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, cp.Stop()) })
	return cp
}

func needsMinor(t *testing.T, minor int, feature string) {
	t.Helper()
	if shared.Minor < minor {
		t.Skipf("Kubernetes 1.%d has no %s", shared.Minor, feature)
	}
}

// withoutTaints returns the gates that turn device taints off.
func withoutTaints(t *testing.T) map[string]bool {
	t.Helper()
	switch {
	case shared.Minor >= 38:
		t.Skipf("Kubernetes 1.%d cannot turn taints off", shared.Minor)
	case shared.Minor == 37:
		return map[string]bool{"DRADeviceTaints": false, "DRADeviceTaintRules": false}
	}
	return map[string]bool{"DRADeviceTaints": false}
}
