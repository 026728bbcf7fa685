// Package kubectl is kubectl slicekeeper.
package kubectl

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/pflag"
	"k8s.io/client-go/tools/clientcmd"
)

const help = `Shows what is wrong with the devices that DRA drivers publish. It only reads.

Usage:
  kubectl slicekeeper pools [--problems] [--driver NAME]
      Lists the pools of any driver, and names the cause of each problem.
  kubectl slicekeeper rules check -f FILE [--slices FILE] [--driver NAME]
      Tries filter rules on the published devices.

The exit status is 1 for a problem or an error.
To learn why one pod is pending, see https://github.com/kphatak/kubectl-dra.

Flags:
`

// Streams are those of the process.
type Streams struct {
	In       io.Reader
	Out, Err io.Writer
}

// report is what a command found. As JSON, it may gain fields but loses none.
type report interface {
	text() string
	failed() bool
}

type options struct {
	output, driver        string
	onlyProblems          bool
	rulesFile, slicesFile string
	config                clientcmd.ClientConfig
}

// Run runs one command, and returns its exit status.
func Run(ctx context.Context, args []string, streams Streams) int {
	failed, err := run(ctx, args, streams)
	if err != nil {
		_, _ = fmt.Fprintln(streams.Err, "error:", err) // There is nowhere else to say it.
	}
	if failed || err != nil {
		return 1
	}
	return 0
}

func run(ctx context.Context, args []string, streams Streams) (failed bool, err error) {
	var o options
	flags := o.flags()
	err = flags.Parse(args)
	command := strings.Join(flags.Args(), " ")
	switch {
	case errors.Is(err, pflag.ErrHelp) || err == nil && (command == "" || command == "help"):
		_, err := io.WriteString(streams.Out, help+flags.FlagUsages())
		return false, err
	case err != nil:
		return false, err
	case o.output != "" && o.output != "json":
		return false, fmt.Errorf("--output must be json, not %q", o.output)
	}

	found, err := o.execute(ctx, command, streams.In)
	if err != nil {
		return false, err
	}
	if o.output == "json" {
		encoder := json.NewEncoder(streams.Out)
		encoder.SetIndent("", "  ")
		return found.failed(), encoder.Encode(found)
	}
	_, err = io.WriteString(streams.Out, found.text())
	return found.failed(), err
}

func (o *options) flags() *pflag.FlagSet {
	flags := pflag.NewFlagSet("kubectl slicekeeper", pflag.ContinueOnError)
	flags.SortFlags, flags.Usage = false, func() {}
	flags.SetOutput(io.Discard)
	flags.StringVarP(&o.output, "output", "o", "", "json, for programs")
	flags.StringVar(&o.driver, "driver", "", "Look only at this driver")
	flags.BoolVar(&o.onlyProblems, "problems", false, "pools: list only those with a problem")
	flags.StringVarP(&o.rulesFile, "filename", "f", "", "rules check: a file with rules or their ConfigMap, or - for standard input")
	flags.StringVar(&o.slicesFile, "slices", "", `rules check: a saved "kubectl get resourceslices -o yaml", in place of the cluster`)

	loading, overrides, names := clientcmd.NewDefaultClientConfigLoadingRules(), &clientcmd.ConfigOverrides{}, clientcmd.RecommendedConfigOverrideFlags("")
	names.ClusterOverrideFlags.APIServer.ShortName = "s"
	flags.StringVar(&loading.ExplicitPath, clientcmd.RecommendedConfigPathFlag, "", "Path to the kubeconfig file")
	clientcmd.BindOverrideFlags(overrides, flags, names)
	o.config = clientcmd.NewNonInteractiveDeferredLoadingClientConfig(loading, overrides)
	return flags
}

func (o *options) execute(ctx context.Context, command string, stdin io.Reader) (report, error) {
	switch {
	case command == "pools" && o.rulesFile+o.slicesFile != "":
		return nil, errors.New(`--filename and --slices are for "rules check"`)
	case command == "pools":
		c, err := connect(o.config)
		if err != nil {
			return nil, err
		}
		return listPools(ctx, c, o.driver, o.onlyProblems)
	case command != "rules check":
		return nil, fmt.Errorf(`unknown command %q: there are "pools" and "rules check"`, command)
	case o.onlyProblems:
		return nil, errors.New(`--problems is for "pools"`)
	case o.rulesFile == "":
		return nil, errors.New(`"rules check" needs -f FILE`)
	case o.rulesFile == "-" && o.slicesFile == "-":
		return nil, errors.New("only one of -f and --slices can be standard input")
	}

	source, err := readRules(o.rulesFile, stdin)
	if err != nil {
		return nil, err
	}
	return checkRules(ctx, source, o.driver, func() (published, error) {
		if o.slicesFile != "" {
			return readSaved(o.slicesFile, stdin)
		}
		return connect(o.config)
	})
}
