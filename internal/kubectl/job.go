package kubectl

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slicekeeper/slicekeeper/internal/kubectl/census"
	"github.com/slicekeeper/slicekeeper/internal/kubectl/maintenance"
	"github.com/slicekeeper/slicekeeper/internal/kubectl/source"
)

// The values of --dry-run, as in kubectl.
const (
	dryRunNone   = "none"
	dryRunClient = "client"
	dryRunServer = "server"
)

// writeFlags are those that cordon, drain and uncordon share.
type writeFlags struct {
	global *globalFlags
	dryRun string
}

func newWriteFlags(cmd *cobra.Command, global *globalFlags) *writeFlags {
	w := &writeFlags{global: global}
	cmd.Flags().StringVar(&w.dryRun, "dry-run", dryRunNone, `Change nothing: "client" sends no write, and "server" has each one checked`)
	cmd.Flags().Lookup("dry-run").NoOptDefVal = dryRunClient
	completeFlag(cmd, "dry-run", cobra.FixedCompletions([]string{dryRunNone, dryRunClient, dryRunServer}, cobra.ShellCompDirectiveNoFileComp))
	return w
}

// job is one run of cordon, drain or uncordon.
type job struct {
	*writeFlags
	cluster *source.Cluster
	out     io.Writer
	names   []maintenance.Name
}

func (w *writeFlags) newJob(cmd *cobra.Command, args []string) (*job, error) {
	if !slices.Contains([]string{dryRunNone, dryRunClient, dryRunServer}, w.dryRun) {
		return nil, fmt.Errorf("--dry-run must be none, client or server, not %q", w.dryRun)
	}
	j := &job{writeFlags: w, out: cmd.OutOrStdout()}
	for _, arg := range args {
		name, err := maintenance.ParseName(arg)
		if err != nil {
			return nil, err
		}
		j.names = append(j.names, name)
	}
	var err error
	j.cluster, err = w.global.connect()
	return j, err
}

// findTargets finds every device before any is changed, so that a misspelt name changes nothing.
func (j *job) findTargets(ctx context.Context) ([]*maintenance.Target, error) {
	taken, err := census.TakeForMaintenance(ctx, j.cluster, j.global.driver)
	if err != nil {
		return nil, err
	}
	var targets []*maintenance.Target
	for _, name := range j.names {
		target, err := maintenance.Find(taken, name)
		if err != nil {
			return nil, err
		}
		same := func(t *maintenance.Target) bool { return t.Pool.ID == target.Pool.ID && t.Name.Device == name.Device }
		if !slices.ContainsFunc(targets, same) {
			targets = append(targets, target)
		}
	}
	return targets, nil
}

// findClearTargets also makes sure that it is known what goes with each.
func (j *job) findClearTargets(ctx context.Context) ([]*maintenance.Target, error) {
	targets, err := j.findTargets(ctx)
	for _, target := range targets {
		if err := target.Unclear(); err != nil {
			return nil, err
		}
	}
	return targets, err
}

func (j *job) apply(ctx context.Context, target *maintenance.Target, changes []maintenance.Change) error {
	var dryRun []string
	switch j.dryRun {
	case dryRunClient:
		return nil
	case dryRunServer:
		dryRun = []string{metav1.DryRunAll}
	}
	for i, change := range changes {
		if err := change.Apply(ctx, j.cluster.Rules, dryRun); err != nil {
			return fmt.Errorf("%s: %d of %d writes are done, and the command can be repeated: %w", target.Name, i, len(changes), err)
		}
	}
	return nil
}

// report says what has become of a target, and which other devices that concerns.
func (j *job) report(target *maintenance.Target, outcome string, devices []string) {
	others := slices.DeleteFunc(slices.Clone(devices), func(device string) bool { return device == target.Name.Device })
	if len(others) > 0 {
		outcome += ", with what overlaps it: " + strings.Join(others, ", ")
	}
	if j.dryRun != dryRunNone {
		outcome += " (" + j.dryRun + " dry run)"
	}
	say(j.out, "%s %s", target.Name, outcome)
}
