package kubectl

import (
	"errors"
	"strings"

	"github.com/spf13/cobra"
)

type report interface {
	text() string
	failed() bool
}

func finish(cmd *cobra.Command, output *outputFlags, r report, err error) error {
	if err != nil {
		return err
	}
	if err := output.print(cmd, r, view{details: []string{strings.TrimSuffix(r.text(), "\n")}}); err != nil {
		return err
	}
	if r.failed() {
		return errReported
	}
	return nil
}

func newPoolsCommand(global *globalFlags) *cobra.Command {
	cmd := &cobra.Command{Use: "pools", Short: "List pools, and name the cause of each problem", Args: cobra.NoArgs}
	output := newOutputFlags(cmd)
	onlyProblems := cmd.Flags().Bool("problems", false, "List only the pools with a problem")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		c, err := connect(global)
		if err != nil {
			return err
		}
		r, err := listPools(cmd.Context(), c, global.driver, *onlyProblems)
		return finish(cmd, output, r, err)
	}
	return cmd
}

func newRulesCommand(global *globalFlags) *cobra.Command {
	cmd := &cobra.Command{Use: "check -f FILE", Short: "Try filter rules on the published devices", Args: cobra.NoArgs}
	output := newOutputFlags(cmd)
	file := cmd.Flags().StringP("filename", "f", "", "A file with rules or their ConfigMap, or - for standard input")
	dump := cmd.Flags().String("slices", "", `A saved "kubectl get resourceslices -o yaml", in place of the cluster`)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if *file == "" {
			return errors.New(`"rules check" needs -f FILE`)
		} else if *file == "-" && *dump == "-" {
			return errors.New("only one of -f and --slices can be standard input")
		}
		source, err := readRules(*file, cmd.InOrStdin())
		if err != nil {
			return err
		}
		r, err := checkRules(cmd.Context(), source, global.driver, func() (published, error) {
			if *dump != "" {
				return readSaved(*dump, cmd.InOrStdin())
			}
			return connect(global)
		})
		return finish(cmd, output, r, err)
	}
	parent := &cobra.Command{Use: "rules", Short: "Work with filter rules", Args: cobra.NoArgs}
	parent.RunE = func(*cobra.Command, []string) error { return errors.New(`the command is "rules check"`) }
	parent.AddCommand(cmd)
	return parent
}
