package stage

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
)

// MinimalDriver is the name of the driver in examples/minimal.
const MinimalDriver = "widgets.example.com"

// RunMinimalTest runs the test of examples/minimal, or of a copy in another
// directory, against a cluster in which that driver runs.
func RunMinimalTest(ctx context.Context, dir, kubeconfig, node string) error {
	command := exec.CommandContext(ctx, "go", "test", "-count=1", "-v", "-run=^TestOffer$", ".")
	command.Dir, command.Env = dir, append(os.Environ(), "WIDGETS_KUBECONFIG="+kubeconfig, "WIDGETS_NODE="+node)
	output, err := command.CombinedOutput()
	if err != nil {
		return fmt.Errorf("%w\n%s", err, output)
	}
	if !strings.Contains(string(output), "--- PASS: TestOffer/on_a_cluster") {
		return fmt.Errorf("the test has not used the cluster:\n%s", output)
	}
	return nil
}
