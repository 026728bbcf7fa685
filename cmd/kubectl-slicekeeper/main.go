// Command kubectl-slicekeeper is a kubectl plugin that shows what is wrong with
// the pools of any DRA driver, and tries filter rules before they are applied.
// It only reads. Run "kubectl slicekeeper help" for its commands.
package main

import (
	"context"
	"os"

	// Like kubectl, it takes a kubeconfig with any auth provider.
	_ "k8s.io/client-go/plugin/pkg/client/auth"

	"github.com/slicekeeper/slicekeeper/internal/kubectl"
)

func main() {
	os.Exit(kubectl.Run(context.Background(), os.Args[1:], kubectl.Streams{In: os.Stdin, Out: os.Stdout, Err: os.Stderr}))
}
