package resourceslice

import (
	"cmp"
	"context"
	"slices"

	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slicekeeper/slicekeeper/internal/apiclient"
	"github.com/slicekeeper/slicekeeper/internal/body"
	"github.com/slicekeeper/slicekeeper/internal/plan"
	"github.com/slicekeeper/slicekeeper/internal/validate"
)

// goal is what a pool should hold now, and how that falls short of its input.
type goal struct {
	bodies        []body.Body
	minGeneration int64
	// frozen forbids any write. InPlace forbids new slices and generations.
	frozen, inPlace bool

	// problem is why the input is not being published.
	problem error
	// warnings and omitted say what is left out of it.
	warnings []error
	omitted  []Omission
	// waiting is set while devices have yet to leave another pool, and
	// waitingInVain if that pool has failed.
	waiting       error
	waitingInVain bool
	heldBack      int

	// taints and counters are how the server treats them, if that matters.
	taints, counters apiclient.Support
	serverBound      bool
}

func (j *job) goal(ctx context.Context) (goal, error) {
	if j.input == nil {
		return goal{problem: j.attempt.refusal, frozen: j.attempt.refusal != nil}, nil
	}
	if problem := cmp.Or(j.input.refusal(), j.conflict(), j.noRules, j.attempt.refusal); problem != nil {
		// In a contested pool, a new slice or generation would spoil the other's.
		return j.holdGoal(ctx, problem, len(j.foreign) > 0)
	}

	g := goal{bodies: j.input.bodies, minGeneration: max(j.input.generation, j.minGeneration)}
	switch {
	case j.input.inventory:
		return j.inventoryGoal(ctx, g)
	case j.filter != nil || len(j.taints) > 0:
		g.bodies = nil
		for i, spec := range j.prepare(ctx, &g) {
			if b := body.Encode(spec); b.Identical(j.input.bodies[i]) {
				g.bodies = append(g.bodies, j.input.bodies[i])
			} else {
				g.bodies = append(g.bodies, body.EncodeAll(body.SplitForTaints(spec))...)
			}
		}
	}
	return g, nil
}

// holdGoal keeps a pool usable although its input cannot be published.
func (j *job) holdGoal(ctx context.Context, problem error, inPlace bool) (goal, error) {
	g := goal{problem: problem, inPlace: inPlace}
	g.frozen = j.attempt.fallback > holdWithoutTaints || inPlace && !plan.Complete(j.newest)
	usable := j.usable
	if !j.usableKnown {
		usable = plan.Salvage(j.own)
	}
	if g.frozen || len(usable) == 0 {
		return g, nil
	}

	var devices []resourceapi.Device
	if j.input.unread {
		for name := range deviceNames(usable) {
			device := resourceapi.Device{Name: name}
			j.taints.apply(&device)
			devices = append(devices, device)
		}
	} else {
		for _, spec := range j.prepare(ctx, &g) {
			devices = append(devices, spec.Devices...)
		}
	}
	wanted := map[string][]resourceapi.DeviceTaint{}
	for _, device := range devices {
		valid := slices.DeleteFunc(slices.Clone(device.Taints), func(t resourceapi.DeviceTaint) bool { return len(validate.Taint(t, nil)) > 0 })
		wanted[device.Name] = append(wanted[device.Name], valid...)
	}

	canTaint := j.attempt.fallback <= holdWithTaints
	if canTaint && j.input.inventory && slices.ContainsFunc(devices, body.Tainted) {
		// The published selector, since the input's may be what is wrong with it.
		var err error
		if g.taints, err = j.c.prober.Taints(ctx, j.probeFor(usable[0].Decode().NodeSelector)); err != nil {
			return g, err
		}
		canTaint = g.taints != apiclient.Dropped
	}
	if !canTaint {
		for name, taints := range wanted {
			if wanted[name] = nil; slices.ContainsFunc(taints, body.Blocks) {
				delete(wanted, name)
			}
		}
	}
	g.bodies = plan.Vacate(plan.Hold(usable, wanted), j.attempt.vacated)
	return g, nil
}

func (j *job) conflict() error {
	if len(j.foreign) == 0 {
		return nil
	}
	slice := slices.MinFunc(j.foreign, func(a, b *plan.Slice) int { return cmp.Compare(a.Meta.Name, b.Meta.Name) })
	// In a wanted pool, a slice without a controller would be ours.
	ref := metav1.GetControllerOfNoCopy(&slice.Meta)
	return &ConflictError{Pool: j.pool.name, SliceName: slice.Meta.Name, Owner: Owner{APIVersion: ref.APIVersion, Kind: ref.Kind, Name: ref.Name, UID: ref.UID}}
}
