package kubectl

import (
	"context"
	"maps"
	"slices"

	"github.com/spf13/cobra"
	resourceapi "k8s.io/api/resource/v1"

	"github.com/slicekeeper/slicekeeper/internal/kubectl/maintenance"
	"github.com/slicekeeper/slicekeeper/internal/kubectl/phrase"
)

const reasonUsage = "Why the device is out of service, for others to read"

func newCordonCommand(global *globalFlags) *cobra.Command {
	cmd := &cobra.Command{
		Use:               "cordon NODE/DEVICE...",
		Short:             "Keep new claims off a device, and off all that overlaps it",
		Example:           `  kubectl slicekeeper cordon node-b/gpu-3 --reason "ECC errors"`,
		Args:              cobra.MinimumNArgs(1),
		ValidArgsFunction: global.complete(deviceNames),
	}
	flags := newWriteFlags(cmd, global)
	reason := cmd.Flags().String("reason", "", reasonUsage)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		j, err := flags.newJob(cmd, args)
		if err != nil {
			return err
		}
		targets, err := j.findClearTargets(cmd.Context())
		if err != nil {
			return err
		}
		return j.cordon(cmd.Context(), targets, *reason)
	}
	return cmd
}

func (j *job) cordon(ctx context.Context, targets []*maintenance.Target, reason string) error {
	for _, target := range targets {
		changes := target.Taint(resourceapi.DeviceTaintEffectNoSchedule, reason)
		if err := j.apply(ctx, target, changes); err != nil {
			return err
		}
		if len(changes) == 0 {
			j.report(target, "already cordoned", nil)
		} else {
			j.report(target, "cordoned", target.Devices)
		}
	}
	return nil
}

func newUncordonCommand(global *globalFlags) *cobra.Command {
	cmd := &cobra.Command{
		Use:               "uncordon NODE/DEVICE...",
		Short:             "Put a device back after cordon or drain",
		Example:           "  kubectl slicekeeper uncordon node-b/gpu-3",
		Args:              cobra.MinimumNArgs(1),
		ValidArgsFunction: global.complete(cordonNames),
	}
	flags := newWriteFlags(cmd, global)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		j, err := flags.newJob(cmd, args)
		if err != nil {
			return err
		}
		return j.uncordon(cmd.Context())
	}
	return cmd
}

func (j *job) uncordon(ctx context.Context) error {
	targets, err := j.findTargets(ctx)
	if err != nil {
		return err
	}
	for _, target := range targets {
		if err := j.apply(ctx, target, target.Release()); err != nil {
			return err
		}
		if len(target.Rules) == 0 {
			j.report(target, "has no cordon of its own", nil)
		} else {
			j.report(target, "uncordoned", slices.Sorted(maps.Keys(target.Rules)))
		}
	}
	for _, target := range targets {
		if remaining := target.Remaining(targets); len(remaining) > 0 {
			say(j.out, "%s stays out of service for: %s", target.Name, phrase.Some(remaining))
		}
	}
	return nil
}
