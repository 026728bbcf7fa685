package resourceslice

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"

	"github.com/slicekeeper/slicekeeper/internal/apiclient"
	"github.com/slicekeeper/slicekeeper/internal/body"
	"github.com/slicekeeper/slicekeeper/internal/layout"
	"github.com/slicekeeper/slicekeeper/internal/plan"
)

const (
	taintsGate   = "DRADeviceTaints"
	countersGate = "DRAPartitionableDevices"
)

// inventoryGoal cuts an inventory into slices for this server.
func (j *job) inventoryGoal(ctx context.Context, g goal) (goal, error) {
	all := j.skipInvalid(&g, j.prepare(ctx, &g)[0])

	// Counters come first, so that a sick device keeps its share: it may be in use.
	var err error
	if len(all.SharedCounters) > 0 {
		if g.counters, err = j.c.prober.Counters(ctx, j.probeFor(all.NodeSelector)); err != nil {
			return g, err
		}
		if g.counters == apiclient.Dropped {
			var withheld []string
			all, withheld = layout.WithoutCounters(all, deviceNames(slices.Concat(j.usable, plan.Bodies(j.newest))))
			g.withhold(&FeatureGateError{Pool: j.pool.name, Gate: countersGate, Withheld: withheld})
		}
	}
	if slices.ContainsFunc(all.Devices, body.Tainted) {
		if g.taints, err = j.c.prober.Taints(ctx, j.probeFor(all.NodeSelector)); err != nil {
			return g, err
		}
		if g.taints == apiclient.Dropped {
			var withheld []string
			all, withheld = layout.WithoutTaints(all)
			g.withhold(&FeatureGateError{Pool: j.pool.name, Gate: taintsGate, Withheld: withheld})
		}
	}
	g.serverBound = g.serverBound || g.taints != apiclient.Kept || g.counters != apiclient.Kept

	specs, err := layout.Cut(all, j.placement(), layout.Options{Inline: g.counters == apiclient.KeptInline, Unordered: j.input.unordered})
	if err != nil {
		return g, &RefusedError{Pool: j.pool.name, Slice: -1, Err: err}
	}
	g.bodies = body.EncodeAll(specs)
	return g, nil
}

// skipInvalid leaves out the devices that the local checks or the server found invalid.
func (j *job) skipInvalid(g *goal, all body.Spec) body.Spec {
	reasons := map[string]string{}
	if skipped := j.input.skipped; skipped != nil {
		g.warnings = append(g.warnings, skipped)
		for _, problem := range slices.Backward(skipped.Problems) {
			reasons[problem.Device] = problem.Err.Error()
		}
	}
	for _, name := range slices.Sorted(maps.Keys(j.attempt.rejected)) {
		reasons[name], g.serverBound = j.attempt.rejected[name], true
		g.warnings = append(g.warnings, &RefusedError{Pool: j.pool.name, Slice: -1, Devices: []string{name}, Err: errors.New(reasons[name])})
	}
	if len(reasons) == 0 {
		return all
	}
	return body.WithDevices(all, slices.DeleteFunc(slices.Clone(all.Devices), func(device resourceapi.Device) bool {
		reason, invalid := reasons[device.Name]
		if invalid {
			g.omitted = append(g.omitted, Omission{Device: device.Name, Reason: reason})
		}
		return invalid
	}))
}

func (g *goal) withhold(err *FeatureGateError) {
	g.warnings = append(g.warnings, err)
	for _, name := range err.Withheld {
		g.omitted = append(g.omitted, Omission{Device: name, Reason: fmt.Sprintf("unsafe while the feature gate %s is off", err.Gate)})
	}
}

// placement returns the content of each slice of the newest generation. That of
// a deleted slice is taken from memory, and is otherwise nil.
func (j *job) placement() []*body.Body {
	count := len(j.usable)
	if len(j.newest) > 0 {
		count = j.newest[0].Count
	}
	if count > maxSlicesPerPool {
		return nil
	}
	published := make([]*body.Body, count)
	if len(j.newest) == 0 || j.newest[0].Revision == j.usableRevision {
		for i := range j.usable {
			published[i] = &j.usable[i]
		}
	}
	for _, slice := range j.newest {
		if slice.Index < 0 || slice.Index >= count {
			return nil
		}
		published[slice.Index] = &slice.Body
	}
	return published
}

// probeFor returns what renders a probe with the given selector, as an admission
// policy may allow no other.
func (j *job) probeFor(selector *corev1.NodeSelector) apiclient.Render {
	return func(b body.Body) *resourceapi.ResourceSlice {
		slice := j.renderer().Object(plan.Step{Revision: plan.Revision{Generation: 1, Count: 1}, Body: b})
		if slice.Spec.NodeSelector = selector; slice.Spec.NodeName == nil && selector == nil {
			slice.Spec.AllNodes = new(true)
		}
		return slice
	}
}
