package kubectl

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/duration"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/slicekeeper/slicekeeper/internal/kubectl/census"
	"github.com/slicekeeper/slicekeeper/internal/kubectl/maintenance"
	"github.com/slicekeeper/slicekeeper/internal/kubectl/phrase"
)

const budgetWarning = "Unlike kubectl drain, this eviction ignores PodDisruptionBudgets."

type drainCommand struct {
	flags   *writeFlags
	reason  string
	yes     bool
	timeout time.Duration
}

func newDrainCommand(global *globalFlags) *cobra.Command {
	cmd := &cobra.Command{
		Use:               "drain NODE/DEVICE...",
		Short:             "Cordon a device, evict its pods, and wait until no claim has it",
		Long:              "Cordons a device and all that overlaps it, evicts their pods, and waits until no claim has them.\n" + budgetWarning,
		Example:           `  kubectl slicekeeper drain node-b/gpu-3 --reason "to be replaced"`,
		Args:              cobra.MinimumNArgs(1),
		ValidArgsFunction: global.complete(deviceNames),
	}
	c := &drainCommand{flags: newWriteFlags(cmd, global)}
	cmd.RunE = c.run
	flags := cmd.Flags()
	flags.StringVar(&c.reason, "reason", "", reasonUsage)
	flags.BoolVarP(&c.yes, "yes", "y", false, "Evict without asking")
	flags.DurationVar(&c.timeout, "timeout", 0, "How long to wait for the claims to go. Zero is for ever")
	return cmd
}

func (c *drainCommand) run(cmd *cobra.Command, args []string) error {
	ctx := cmd.Context()
	j, err := c.flags.newJob(cmd, args)
	if err != nil {
		return err
	}
	user := &consent{cmd: cmd, answers: bufio.NewReader(cmd.InOrStdin()), given: c.yes || j.dryRun != dryRunNone, listed: sets.New[string]()}
	targets, occupants, err := j.survey(ctx)
	if err != nil {
		return err
	}
	warnOfStrangers(cmd, targets)
	if !user.obtain(targets, occupants) {
		return errors.New("nothing was evicted; answer yes, or use --yes")
	}
	// Cordon and look again: a pod that has arrived meanwhile must not be evicted unasked.
	if j.dryRun == dryRunNone {
		for _, target := range targets {
			if err := j.apply(ctx, target, target.Taint(resourceapi.DeviceTaintEffectNoSchedule, c.reason)); err != nil {
				return err
			}
		}
		if targets, occupants, err = j.survey(ctx); err != nil {
			return err
		}
		if !user.obtain(targets, occupants) {
			return errors.New("nothing was evicted, but the cordon stays; repeat the drain, or uncordon")
		}
	}

	for _, target := range targets {
		if err := j.apply(ctx, target, target.Taint(resourceapi.DeviceTaintEffectNoExecute, c.reason)); err != nil {
			return err
		}
		j.report(target, "cordoned", target.Devices)
	}
	if j.dryRun == dryRunNone {
		if err := j.awaitVacancy(ctx, targets, c.timeout); err != nil {
			return err
		}
	}
	for _, target := range targets {
		j.report(target, "drained", nil)
	}
	return nil
}

func (j *job) survey(ctx context.Context) ([]*maintenance.Target, []maintenance.Occupant, error) {
	targets, err := j.findClearTargets(ctx)
	if err != nil {
		return nil, nil, err
	}
	occupants, err := j.occupants(ctx, targets)
	return targets, occupants, err
}

func (j *job) occupants(ctx context.Context, targets []*maintenance.Target) ([]maintenance.Occupant, error) {
	usage, err := census.ReadUsage(ctx, j.cluster, j.global.driver)
	return maintenance.Occupants(targets, usage), err
}

// allEvicting reports whether an earlier drain has done all but wait.
func allEvicting(targets []*maintenance.Target) bool {
	return !slices.ContainsFunc(targets, func(t *maintenance.Target) bool {
		return len(t.Taint(resourceapi.DeviceTaintEffectNoExecute, "")) > 0
	})
}

// consent is the user's word on the pods that a drain evicts.
type consent struct {
	cmd     *cobra.Command
	answers *bufio.Reader
	// given is set if there is no need to ask.
	given  bool
	listed sets.Set[string]
}

// obtain lists the pods that it has not listed before, and asks about them.
func (c *consent) obtain(targets []*maintenance.Target, occupants []maintenance.Occupant) bool {
	v := view{header: []string{"DEVICE", "CLAIM", "POD", "OUTCOME"}}
	for _, o := range occupants {
		pods := o.Pods
		if len(pods) == 0 {
			pods = []string{""}
		}
		for _, pod := range pods {
			if key := o.Device + " " + o.Claim + " " + pod; !c.listed.Has(key) {
				c.listed.Insert(key)
				v.addRow(o.Claim, o.Device, o.Claim, pod, outcome(o))
			}
		}
	}
	if len(v.rows) == 0 {
		return true
	}
	_, _ = io.WriteString(c.cmd.OutOrStdout(), v.table(tableStyle{})) // As for say.
	if allEvicting(targets) {
		return true
	}
	say(c.cmd.ErrOrStderr(), budgetWarning)
	return c.given || c.ask()
}

func (c *consent) ask() bool {
	c.cmd.PrintErr("Evict these pods? [y/N] ")
	answer, err := c.answers.ReadString('\n')
	if err != nil { // No terminal has echoed a newline.
		c.cmd.PrintErrln()
	}
	answer = strings.ToLower(strings.TrimSpace(answer))
	return answer == "y" || answer == "yes"
}

func outcome(o maintenance.Occupant) string {
	after, evicted := o.Evicted()
	switch {
	case len(o.Pods) == 0:
		return "no pod to evict"
	case !evicted:
		return "tolerates the taint"
	case after > 0:
		return "evicted after " + duration.HumanDuration(after)
	}
	return "evicted"
}

func warnOfStrangers(cmd *cobra.Command, targets []*maintenance.Target) {
	for _, target := range targets {
		if strangers := target.Strangers(); len(strangers) > 0 {
			say(cmd.ErrOrStderr(), "warning: these are allocated but not published, so whether they overlap %s is not known; "+
				"name them to drain them too: %s", target.Name, phrase.Some(strangers))
		}
	}
}

func (j *job) awaitVacancy(ctx context.Context, targets []*maintenance.Target, timeout time.Duration) error {
	ctx, cancel := withTimeout(ctx, timeout)
	defer cancel()
	var waitingFor string
	err := wait.PollUntilContextCancel(ctx, pollInterval, true, func(ctx context.Context) (bool, error) {
		occupants, err := j.occupants(ctx, targets)
		if err != nil {
			return false, err
		}
		var claims []string
		for _, o := range occupants {
			if text := describeHolder(o.Holder); o.Awaited() && !slices.Contains(claims, text) {
				claims = append(claims, text)
			}
		}
		if text := phrase.Some(claims); text != "" && text != waitingFor {
			waitingFor = text
			say(j.out, "Waiting for %s", text)
		}
		return len(claims) == 0, nil
	})
	if err != nil && ctx.Err() != nil {
		err = fmt.Errorf("gave up waiting for %s", cmp.Or(waitingFor, "the list of claims"))
	}
	if err != nil {
		return fmt.Errorf("the eviction goes on, and the command can be repeated: %w", err)
	}
	return nil
}
