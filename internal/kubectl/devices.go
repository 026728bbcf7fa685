package kubectl

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/slicekeeper/slicekeeper/internal/kubectl/census"
	"github.com/slicekeeper/slicekeeper/internal/kubectl/health"
	"github.com/slicekeeper/slicekeeper/internal/kubectl/phrase"
)

type devicesReport struct {
	Devices []deviceReport `json:"devices"`
	// Complete is set if everything could be checked.
	Complete bool     `json:"complete"`
	Notes    []string `json:"notes"`
}

type deviceReport struct {
	Driver string `json:"driver"`
	Pool   string `json:"pool"`
	Device string `json:"device"`
	// Node is empty unless the device is local to one. Nodes describes its reach in any case.
	Node  string `json:"node"`
	Nodes string `json:"nodes"`
	// State has one or more, joined by commas.
	State string `json:"state"`
	// Free is nil if the claims could not be read.
	Free      *bool           `json:"free"`
	Claims    []census.Holder `json:"claims"`
	BlockedBy []string        `json:"blockedBy"`
	Taints    []census.Taint  `json:"taints"`
	// Faults are the causes for which the scheduler cannot use it at all.
	Faults []string `json:"faults"`
}

type devicesCommand struct {
	global *globalFlags
	read   *readFlags
	output *outputFlags
}

func newDevicesCommand(global *globalFlags) *cobra.Command {
	cmd := &cobra.Command{
		Use:               "devices [NODE]",
		Short:             "Show each device as free, in use, blocked or tainted, and by what",
		Example:           "  kubectl slicekeeper devices node-b",
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: global.complete(nodeNames),
	}
	c := &devicesCommand{global: global, read: newReadFlags(cmd, global), output: newOutputFlags(cmd)}
	cmd.RunE = c.run
	return cmd
}

func (c *devicesCommand) run(cmd *cobra.Command, args []string) error {
	node := c.read.node
	if len(args) > 0 {
		if node != "" && node != args[0] {
			return errors.New("name the node either as an argument or with --node")
		}
		node = args[0]
	}
	selector, err := c.read.labelSelector()
	if err != nil {
		return err
	}
	from, err := c.global.open(cmd, c.read.dump)
	if err != nil {
		return err
	}
	taken, err := census.Take(cmd.Context(), from, c.global.driver)
	if err != nil {
		return err
	}
	scope, err := taken.Scope(node, selector)
	if err != nil {
		return err
	}

	report := listDevices(taken, scope)
	if len(report.Devices) == 0 && scope.Err() != nil {
		return scope.Err()
	}
	return c.output.print(cmd, report, devicesView(report))
}

func listDevices(taken *census.Census, scope *census.Scope) devicesReport {
	r := devicesReport{Devices: []deviceReport{}, Complete: len(taken.Unchecked) == 0, Notes: append([]string{}, taken.Unchecked...)}
	for _, id := range taken.Pools() {
		pool := taken.Pool(id)
		for i, d := range slices.Concat(pool.Devices, pool.Unpublished) {
			if !scope.Within(d.Reach) {
				continue
			}
			report := describeDevice(pool, &d, taken.KnowsUsage())
			if i >= len(pool.Devices) {
				report.State += ",Unpublished"
			}
			r.Devices = append(r.Devices, report)
		}
	}
	return r
}

func describeDevice(pool *census.Pool, d *census.Device, knowsUsage bool) deviceReport {
	r := deviceReport{
		Driver:    pool.ID.Driver,
		Pool:      pool.ID.Name,
		Device:    d.Name,
		Node:      d.Reach.Node,
		Nodes:     d.Reach.String(),
		Claims:    append([]census.Holder{}, d.Holders...),
		BlockedBy: append([]string{}, d.BlockedBy...),
		Taints:    append([]census.Taint{}, d.Taints...),
		Faults:    []string{},
	}
	if knowsUsage {
		r.Free = new(d.Free())
	}
	for _, fault := range pool.Faults {
		r.Faults = append(r.Faults, fault.Cause)
	}
	if d.Unreachable {
		r.Faults = append(r.Faults, health.NoNode)
	}

	var states []string
	add := func(state string, applies bool) {
		if applies {
			states = append(states, state)
		}
	}
	inUse := d.Holders.InUse()
	add("Free", knowsUsage && d.Free() && !inUse)
	add("Shared", inUse && d.Free())
	add("InUse", inUse && !d.Free())
	add("Blocked", !inUse && !d.Fits && len(pool.Faults) == 0)
	add("Tainted", slices.ContainsFunc(d.Taints, func(t census.Taint) bool { return t.Cordon == "" }))
	add("Cordoned", d.Cordoned())
	add("Unusable", len(r.Faults) > 0)
	r.State = cmp.Or(strings.Join(states, ","), "Unknown")
	return r
}

func devicesView(r devicesReport) view {
	v := view{
		header:      []string{"DRIVER", "POOL", "DEVICE", "STATE", "BY", "NODES"},
		wideColumns: 1,
		summary:     "No devices found.",
	}
	for _, d := range r.Devices {
		name := cmp.Or(d.Node, d.Pool) + "/" + d.Device // As cordon takes it.
		v.addRow(name, d.Driver, d.Pool, d.Device, d.State, explainState(d), d.Nodes)
	}
	for _, note := range r.Notes {
		v.addDetail("%s", note)
	}
	return v
}

func explainState(d deviceReport) string {
	var claims []string
	for _, holder := range d.Claims {
		claims = append(claims, describeHolder(holder))
	}
	parts := []string{phrase.Some(claims), phrase.Some(d.BlockedBy)}
	for _, taint := range d.Taints {
		parts = append(parts, taint.String())
	}
	parts = append(parts, d.Faults...)
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), "; ")
}

func describeHolder(holder census.Holder) string {
	text := "claim " + holder.Claim
	if holder.AdminAccess {
		text += " with admin access"
	}
	if len(holder.Pods) > 0 {
		text += " (pod " + phrase.Some(holder.Pods) + ")"
	}
	return text
}
