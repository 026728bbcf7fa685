package kubectl

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/cli-runtime/pkg/printers"

	"github.com/slicekeeper/slicekeeper/internal/printable"
)

// view is a report as people read it.
type view struct {
	header []string
	rows   [][]string
	// wideColumns is how many of the last columns only -o wide shows.
	wideColumns int
	// names has one for each row.
	names []string
	// summary stands in for a table without rows.
	summary string
	// details follow the table. They are printable already.
	details []string
}

func (v *view) addRow(name string, cells ...string) {
	v.names = append(v.names, name)
	v.rows = append(v.rows, cells)
}

func (v *view) addDetail(format string, args ...any) {
	v.details = append(v.details, printable.Line(fmt.Sprintf(format, args...)))
}

// outputFlags choose how a report is printed.
type outputFlags struct {
	format    string
	noHeaders bool
	templates *genericclioptions.KubeTemplatePrintFlags
}

func newOutputFlags(cmd *cobra.Command) *outputFlags {
	o := &outputFlags{templates: genericclioptions.NewKubeTemplatePrintFlags()}
	o.templates.AddFlags(cmd)
	cmd.Flags().StringVarP(&o.format, "output", "o", "", "One of: "+strings.Join(o.formats(), ", "))
	cmd.Flags().BoolVar(&o.noHeaders, "no-headers", false, "Print only the table's rows, and all else to standard error")
	completeFlag(cmd, "output", cobra.FixedCompletions(o.formats(), cobra.ShellCompDirectiveNoFileComp))
	cmd.PreRunE = func(*cobra.Command, []string) error {
		_, err := o.dataPrinter()
		return err
	}
	return o
}

func (o *outputFlags) formats() []string {
	return append([]string{"wide", "name", "json", "yaml"}, o.templates.AllowedFormats()...)
}

// dataPrinter returns nil for the formats that print a view.
func (o *outputFlags) dataPrinter() (printers.ResourcePrinter, error) {
	switch {
	case o.format == "" && *o.templates.TemplateArgument == "", o.format == "wide", o.format == "name":
		return nil, nil
	case o.format == "json":
		return &printers.JSONPrinter{}, nil
	case o.format == "yaml":
		return &printers.YAMLPrinter{}, nil
	}
	printer, err := o.templates.ToPrinter(cmp.Or(o.format, "go-template"))
	if genericclioptions.IsNoCompatiblePrinterError(err) {
		return nil, fmt.Errorf("--output must be one of %s, not %q", strings.Join(o.formats(), ", "), o.format)
	}
	return printer, err
}

// print writes a report, or its view. As data, a report may gain fields but loses none.
func (o *outputFlags) print(cmd *cobra.Command, report any, v view) error {
	printer, err := o.dataPrinter()
	if err != nil {
		return err
	}
	if printer == nil {
		return o.printView(cmd, v)
	}
	raw, err := json.Marshal(report)
	if err != nil {
		return err
	}
	// These printers take an object without a kind only in one form each.
	var object runtime.Object = &runtime.Unknown{Raw: raw}
	if o.format != "json" && o.format != "yaml" {
		fields := &unstructured.Unstructured{}
		if err := utiljson.Unmarshal(raw, &fields.Object); err != nil {
			return err
		}
		object = fields
	}
	var out strings.Builder
	if err := printer.PrintObj(object, &out); err != nil {
		return err
	}
	_, err = io.WriteString(cmd.OutOrStdout(), printable.Text(out.String()))
	return err
}

func (o *outputFlags) printView(cmd *cobra.Command, v view) error {
	var body string
	prose := v.details
	switch {
	case len(v.rows) == 0 && v.summary != "":
		prose = append([]string{printable.Line(v.summary)}, prose...)
	case len(v.rows) == 0:
	case o.format == "name":
		body = printable.Text(lines(v.names))
	default:
		body = v.table(tableStyle{noHeaders: o.noHeaders, wide: o.format == "wide"})
	}

	// A script gets nothing but rows.
	if o.noHeaders || o.format == "name" {
		_, err := io.WriteString(cmd.OutOrStdout(), body)
		cmd.PrintErr(lines(prose))
		return err
	}
	if body != "" && len(prose) > 0 {
		body += "\n"
	}
	_, err := io.WriteString(cmd.OutOrStdout(), body+lines(prose))
	return err
}

type tableStyle struct{ noHeaders, wide bool }

func (v *view) table(style tableStyle) string {
	rows, width := v.rows, len(v.header)
	if !style.noHeaders {
		rows = append([][]string{v.header}, rows...)
	}
	if !style.wide {
		width -= v.wideColumns
	}
	var out strings.Builder
	columns := tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		cells := make([]string, width)
		for i := range cells {
			cells[i] = printable.Line(cmp.Or(row[i], "<none>"))
		}
		_, _ = fmt.Fprintln(columns, strings.Join(cells, "\t")) // A strings.Builder cannot fail.
	}
	_ = columns.Flush()
	return out.String()
}

func lines(texts []string) string {
	if len(texts) == 0 {
		return ""
	}
	return strings.Join(texts, "\n") + "\n"
}

func orUnknown(count *int) string {
	if count == nil {
		return "?"
	}
	return strconv.Itoa(*count)
}

// say prints one line.
func say(to io.Writer, format string, args ...any) {
	_, _ = fmt.Fprintln(to, printable.Line(fmt.Sprintf(format, args...))) // A closed pipe must not stop a change halfway.
}
