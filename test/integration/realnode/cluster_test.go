package realnode

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/slicekeeper/slicekeeper/test/integration/controlplane"
	"github.com/slicekeeper/slicekeeper/test/integration/guest"
	"github.com/slicekeeper/slicekeeper/test/integration/stage"
)

// cluster is all that differs between the guest and kind.
type cluster struct {
	*controlplane.ControlPlane
	node string
	// run runs a shell script on the node, as root.
	run func(script string) (string, error)
	// reboot is nil if the node has no kernel of its own.
	reboot func() error
	// These are scripts. That for httpGet has the verbs of an address and a path.
	stopKubelet, restartKubelet, kubeletLog, httpGet string
}

func connect(t *testing.T) cluster {
	ctrllog.SetLogger(logr.Discard())
	switch kind := os.Getenv("SLICEKEEPER_NODE"); kind {
	case "guest":
		return startGuest(t)
	case "kind":
		return connectKind(t)
	default:
		require.Empty(t, kind, "SLICEKEEPER_NODE must be guest or kind")
		t.Skip("needs a real node: make test-node or make test-kind")
		return cluster{}
	}
}

func startGuest(t *testing.T) cluster {
	g := must(guest.Start(t.Context()))(t)
	t.Cleanup(func() { assert.NoError(t, g.Close()) })
	return cluster{
		ControlPlane: g.ControlPlane, node: guest.NodeName, run: g.Run, reboot: g.Reboot,
		stopKubelet:    "stop-kubelet",
		restartKubelet: "restart-kubelet",
		kubeletLog:     "tail -n 60 /var/log/kubelet.log",
		httpGet:        `printf 'GET %[2]s HTTP/1.0\r\n\r\n' | nc -w 5 %[1]s 8080`,
	}
}

func connectKind(t *testing.T) cluster {
	kubeconfig := os.Getenv("SLICEKEEPER_KUBECONFIG")
	require.NotEmpty(t, kubeconfig, "SLICEKEEPER_KUBECONFIG must name the kind cluster")
	cp := must(controlplane.Connect(kubeconfig))(t)
	workers := must(cp.Client.CoreV1().Nodes().List(t.Context(), metav1.ListOptions{LabelSelector: stage.RackLabel}))(t).Items
	require.NotEmpty(t, workers, "no node has the label %s", stage.RackLabel)
	node := workers[0].Name
	return cluster{
		ControlPlane: cp, node: node,
		run: func(script string) (string, error) {
			command := exec.Command("docker", "exec", "--interactive", node, "sh", "-e")
			command.Stdin = strings.NewReader(script)
			output, err := command.CombinedOutput()
			if err != nil {
				err = fmt.Errorf("%w: %s", err, output)
			}
			return string(output), err
		},
		stopKubelet:    "systemctl stop kubelet",
		restartKubelet: "systemctl restart kubelet",
		kubeletLog:     "journalctl --unit kubelet --lines 60",
		httpGet:        "curl --silent --include --max-time 5 http://%s:8080%s",
	}
}

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		require.NoError(t, err)
		return value
	}
}
