package kubectl

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/duration"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/slicekeeper/slicekeeper/internal/kubectl/health"
	"github.com/slicekeeper/slicekeeper/internal/kubectl/phrase"
	"github.com/slicekeeper/slicekeeper/internal/kubectl/source"
)

const (
	// pollInterval is the pause between two looks at the cluster.
	pollInterval = time.Second
	defaultWait  = 5 * time.Minute
)

type poolsCommand struct {
	global *globalFlags
	read   *readFlags
	output *outputFlags

	onlyProblems, strict, wait bool
	expect                     int
	timeout                    time.Duration
}

func newPoolsCommand(global *globalFlags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "pools [NAME...]",
		Short: "List pools, and name the cause of each problem",
		Example: `  kubectl slicekeeper pools --problems
  kubectl slicekeeper pools --driver gpu.example.com -l accelerator=gpu --expect 8 --wait`,
		ValidArgsFunction: global.complete(poolNames),
	}
	c := &poolsCommand{global: global, read: newReadFlags(cmd, global), output: newOutputFlags(cmd)}
	cmd.RunE = c.run
	flags := cmd.Flags()
	flags.BoolVar(&c.onlyProblems, "problems", false, "List only the pools with a problem")
	flags.IntVar(&c.expect, "expect", 0, "How many devices each node has, on offer or cordoned")
	flags.BoolVar(&c.strict, "strict", false, "Fail also if there is no pool, or if something could not be checked")
	flags.BoolVar(&c.wait, "wait", false, "Wait until the check passes. It implies --strict")
	flags.DurationVar(&c.timeout, "timeout", defaultWait, "How long --wait waits. Zero is for ever")
	return cmd
}

func (c *poolsCommand) run(cmd *cobra.Command, names []string) error {
	switch {
	case c.expect < 0:
		return errors.New("--expect cannot be negative")
	case c.wait && c.read.dump != "":
		return errors.New("--wait needs a cluster, since a file does not change")
	}
	c.strict = c.strict || c.wait
	selector, err := c.read.labelSelector()
	if err != nil {
		return err
	}
	query := health.Query{
		Driver:       c.global.driver,
		Pools:        names,
		Node:         c.read.node,
		Selector:     selector,
		NeedPool:     c.strict,
		OnlyProblems: c.onlyProblems,
	}
	if cmd.Flags().Changed("expect") {
		query.Expect = &c.expect
	}
	from, err := c.global.open(cmd, c.read.dump)
	if err != nil {
		return err
	}

	check := health.Check
	if c.wait {
		check = c.await
	}
	report, err := check(cmd.Context(), from, query)
	if err != nil {
		return err
	}
	if err := c.output.print(cmd, report, poolsView(report)); err != nil {
		return err
	}
	switch {
	case c.passes(report):
		return nil
	case c.wait:
		return fmt.Errorf("the check has not passed within %s", c.timeout)
	}
	return errReported
}

func (c *poolsCommand) passes(r *health.Report) bool { return !r.Failed() && (r.Complete || !c.strict) }

// await returns the first report that passes, or else the last outcome. It waits
// through errors too, since a cluster that has just been made gives some.
func (c *poolsCommand) await(ctx context.Context, from source.Source, query health.Query) (*health.Report, error) {
	ctx, cancel := withTimeout(ctx, c.timeout)
	defer cancel()
	var last *health.Report
	var lastErr error
	err := wait.PollUntilContextCancel(ctx, pollInterval, true, func(ctx context.Context) (bool, error) {
		report, err := health.Check(ctx, from, query)
		if err == nil || ctx.Err() == nil { // A look that the timeout cuts short says nothing.
			last, lastErr = report, err
		}
		return err == nil && c.passes(report), nil
	})
	if last == nil {
		return nil, fmt.Errorf("the check has not passed within %s: %w", c.timeout, cmp.Or(lastErr, err))
	}
	return last, nil
}

// withTimeout takes zero for none, as kubectl does.
func withTimeout(ctx context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	if timeout == 0 {
		return context.WithCancel(ctx)
	}
	return context.WithTimeout(ctx, timeout)
}

func poolsView(r *health.Report) view {
	v := view{
		header:      []string{"DRIVER", "POOL", "NODES", "SLICES", "OFFERED", "TAINTED", "IN USE", "FREE", "STATUS", "DEVICES", "CORDONED", "GENERATION"},
		wideColumns: 3,
		summary:     poolsSummary(r),
	}
	addProblem := func(subject string, p health.Problem) {
		v.addDetail("%s: %s: %s%s", subject, p.Cause, age(p.Since, r.Time), p.Message)
	}
	for _, pool := range r.Pools {
		name := pool.Driver + "/" + pool.Pool
		v.addRow(name, pool.Driver, pool.Pool, phrase.Some(pool.Nodes), fmt.Sprintf("%d/%d", pool.Slices, pool.SlicesExpected),
			strconv.Itoa(pool.Offered), strconv.Itoa(pool.Tainted), orUnknown(pool.InUse), orUnknown(pool.Free), status(pool, r.Complete),
			strconv.Itoa(pool.Devices), strconv.Itoa(pool.Cordoned), strconv.FormatInt(pool.Generation, 10))
		for _, p := range pool.Problems {
			addProblem(name, p)
		}
		for _, cordon := range pool.Cordons {
			v.addDetail("%s: %s is cordoned: %s%s", name, cordon.Device, age(cordon.Since, r.Time), cmp.Or(cordon.Reason, "no reason given"))
		}
	}
	for _, p := range slices.Concat(r.Problems, r.Notices) {
		subject := cmp.Or(p.Driver, "any driver")
		if p.Node != "" {
			subject += " on " + p.Node
		}
		addProblem(subject, p.Problem)
	}
	for _, p := range r.Rules {
		addProblem(p.ConfigMap, p.Problem)
	}
	for _, note := range r.Notes {
		v.addDetail("%s", note)
	}
	return v
}

func poolsSummary(r *health.Report) string {
	switch {
	case r.Total == 0:
		return "No pools found."
	case len(r.Problems) > 0:
		return ""
	case !r.Complete:
		return fmt.Sprintf("The state of %s is unknown, since not everything could be checked.", phrase.Count(r.Total, "pool"))
	}
	return fmt.Sprintf("No pool has a problem (%d checked).", r.Total)
}

func status(pool health.Pool, complete bool) string {
	var causes []string
	for _, p := range pool.Problems {
		if !slices.Contains(causes, p.Cause) {
			causes = append(causes, p.Cause)
		}
	}
	switch {
	case len(causes) > 0:
		return strings.Join(causes, ",")
	case complete:
		return "OK"
	}
	return "Unknown"
}

// age goes before a message, and is empty unless both times are known.
func age(since, now time.Time) string {
	if since.IsZero() || now.IsZero() {
		return ""
	}
	return duration.HumanDuration(max(now.Sub(since), 0)) + " ago: "
}
