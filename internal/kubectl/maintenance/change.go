package maintenance

import (
	"cmp"
	"context"
	"maps"
	"slices"

	resourceapi "k8s.io/api/resource/v1"

	"github.com/slicekeeper/slicekeeper/internal/kubectl/taintrule"
	"github.com/slicekeeper/slicekeeper/internal/pool/body"
)

// Change is one write. Stored is nil to create a rule, and Wanted is nil to delete one.
type Change struct{ Stored, Wanted *taintrule.Rule }

// Taint returns what gives each device of the target a taint. An empty reason keeps the
// one that there is, and a drain that has begun is not turned back into a cordon.
func (t *Target) Taint(effect resourceapi.DeviceTaintEffect, reason string) []Change {
	cordon := t.Cordon
	cordon.Reason = cmp.Or(reason, cordon.Reason)
	var changes []Change
	for _, device := range t.Devices {
		stored, wanted := t.Rules[device], cordon.Rule(device, effect)
		if stored != nil {
			if body.Evicts(stored.Spec.Taint) {
				wanted.Spec.Taint.Effect = resourceapi.DeviceTaintEffectNoExecute
			}
			if its, _ := stored.Cordon(); its == cordon && stored.Spec.Taint.Effect == wanted.Spec.Taint.Effect {
				continue
			}
		}
		changes = append(changes, Change{Stored: stored, Wanted: wanted})
	}
	return changes
}

// Release returns what ends the target's cordon.
func (t *Target) Release() []Change {
	var changes []Change
	for _, device := range slices.Sorted(maps.Keys(t.Rules)) {
		changes = append(changes, Change{Stored: t.Rules[device]})
	}
	return changes
}

// Apply makes the change. DryRun is that of the API's options.
func (c Change) Apply(ctx context.Context, client *taintrule.Client, dryRun []string) error {
	switch {
	case c.Stored == nil:
		return client.Create(ctx, c.Wanted, dryRun)
	case c.Wanted == nil:
		return client.Delete(ctx, c.Stored, dryRun)
	}
	return client.Update(ctx, c.Stored, c.Wanted, dryRun)
}
