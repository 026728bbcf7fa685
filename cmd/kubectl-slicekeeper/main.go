// Command kubectl-slicekeeper is a kubectl plugin for the devices of any DRA driver.
// Run "kubectl slicekeeper help" for its commands.
package main

import (
	"context"
	"os"
	"path/filepath"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"
	// Like kubectl, it takes a kubeconfig with any auth provider.
	_ "k8s.io/client-go/plugin/pkg/client/auth"

	"github.com/slicekeeper/slicekeeper/internal/kubectl"
)

// version is set for a release, with -ldflags "-X main.version=v1.2.3".
var version string

func main() {
	args := os.Args[1:]
	// kubectl asks a program of this name for completions, so a link to this one will do.
	if strings.HasPrefix(filepath.Base(os.Args[0]), "kubectl_complete-") {
		args = append([]string{cobra.ShellCompRequestCmd}, args...)
	}
	streams := kubectl.Streams{In: os.Stdin, Out: os.Stdout, Err: os.Stderr}
	os.Exit(kubectl.Run(context.Background(), buildVersion(), args, streams))
}

func buildVersion() string {
	if version != "" {
		return version
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}
