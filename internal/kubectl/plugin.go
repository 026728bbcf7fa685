// Package kubectl is the command line of kubectl slicekeeper: its flags, and what it prints.
package kubectl

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/slicekeeper/slicekeeper/internal/printable"
)

// Streams are those of the process.
type Streams struct {
	In       io.Reader
	Out, Err io.Writer
}

// errReported ends a command that has already printed why it fails.
var errReported = errors.New("found a problem")

// Run runs one command, and returns its exit status.
func Run(ctx context.Context, version string, args []string, streams Streams) int {
	root := newRootCommand(version)
	root.SetArgs(append([]string{}, args...)) // For nil, cobra would take those of the process.
	root.SetIn(streams.In)
	root.SetOut(streams.Out)
	root.SetErr(streams.Err)

	err := root.ExecuteContext(ctx)
	if err == nil {
		return 0
	}
	if !errors.Is(err, errReported) {
		root.PrintErrln("error:", printable.Block(err.Error()))
	}
	return 1
}

func newRootCommand(version string) *cobra.Command {
	root := &cobra.Command{
		Use:         "kubectl-slicekeeper",
		Annotations: map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl slicekeeper"},
		Long: `Shows the devices that DRA drivers publish and what is wrong with them, and takes them out of service.

The exit status is 1 for a problem or an error.
To learn why one pod is pending, see https://github.com/kphatak/kubectl-dra.`,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	global := newGlobalFlags(root)
	root.AddCommand(
		newPoolsCommand(global),
		newDevicesCommand(global),
		newCordonCommand(global),
		newDrainCommand(global),
		newUncordonCommand(global),
		newRulesCommand(global),
		newVersionCommand(version),
	)

	// Flags may come before their command. Cobra would take that for the value of a flag that it does not know.
	root.Flags().Bool("problems", false, "")
	root.Flags().Lookup("problems").Hidden = true
	return root
}

func newVersionCommand(version string) *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the plugin's version",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, err := fmt.Fprintln(cmd.OutOrStdout(), "kubectl-slicekeeper", version)
			return err
		},
	}
}
