package kubectl

import (
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/slicekeeper/slicekeeper/internal/kubectl/phrase"
	"github.com/slicekeeper/slicekeeper/internal/kubectl/rulecheck"
	"github.com/slicekeeper/slicekeeper/internal/kubectl/source"
	"github.com/slicekeeper/slicekeeper/internal/printable"
	"github.com/slicekeeper/slicekeeper/internal/rules"
)

type checkCommand struct {
	global *globalFlags
	output *outputFlags

	files  []string
	dump   string
	strict bool
}

func newRulesCommand(global *globalFlags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "rules",
		Short: "Try filter rules before they are applied",
		Args:  cobra.NoArgs,
		RunE:  func(*cobra.Command, []string) error { return errors.New(`the command is "rules check"`) },
	}
	cmd.AddCommand(newCheckCommand(global))
	return cmd
}

func newCheckCommand(global *globalFlags) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "check -f FILE [-f FILE...]",
		Short:   "Show what filter rules would do to the devices",
		Example: "  kubectl slicekeeper rules check --strict -f vendor.yaml -f platform.yaml",
	}
	c := &checkCommand{global: global, output: newOutputFlags(cmd)}
	cmd.RunE = c.run
	flags := cmd.Flags()
	flags.StringArrayVarP(&c.files, "filename", "f", nil, "A file with rules or their ConfigMap, or - for standard input. A later one overrides an earlier one")
	flags.StringVar(&c.dump, "slices", "", dumpUsage)
	flags.BoolVar(&c.strict, "strict", false, "Fail also on a warning")
	return cmd
}

func (c *checkCommand) run(cmd *cobra.Command, args []string) error {
	files := slices.Concat(c.files, args)
	if len(files) == 0 {
		return errors.New(`"rules check" needs -f FILE`)
	}
	fromStdin := slices.DeleteFunc(slices.Concat(files, []string{c.dump}), func(path string) bool { return path != "-" })
	if len(fromStdin) > 1 {
		return errors.New("only one of the files can be standard input")
	}
	var layers []rules.Source
	for _, path := range files {
		layer, err := rulecheck.ReadRules(path, cmd.InOrStdin())
		if err != nil {
			return err
		}
		layers = append(layers, layer)
	}

	open := func() (source.Source, error) { return c.global.open(cmd, c.dump) }
	report, err := rulecheck.Check(cmd.Context(), layers, c.global.driver, open)
	if err != nil {
		return err
	}
	if err := c.output.print(cmd, report, checkView(report)); err != nil {
		return err
	}
	if report.HasErrors() || c.strict && report.HasWarnings() {
		return errReported
	}
	return nil
}

func checkView(r *rulecheck.Report) view {
	v := view{header: []string{"RULE", "ACTION", "MATCHES", "IN USE", "DEVICES", "SOURCE"}, wideColumns: 1}
	if len(r.Errors) == 0 {
		v.summary = r.Source + " has no rules to try."
	}
	list := func(kind string, texts []string) {
		for _, text := range texts {
			v.details = append(v.details, printable.Block(kind+": "+text)) // CEL points at a mistake on further lines.
		}
	}
	list("error", r.Errors)
	list("warning", r.Warnings)
	for _, rule := range r.Rules {
		devices := phrase.Some(rulecheck.Qualified(rule.Devices))
		v.addRow(rule.Name, rule.Name, rule.Action, strconv.Itoa(rule.Matches), orUnknown(rule.InUse), devices, rule.Source)
		list(fmt.Sprintf("error: rule %q", rule.Name), rule.Errors)
		list(fmt.Sprintf("warning: rule %q", rule.Name), rule.Warnings)
	}
	for _, note := range r.Notes {
		v.addDetail("%s", note)
	}
	return v
}
