package desired

import (
	"maps"
	"slices"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/slicekeeper/slicekeeper/internal/controller/filtering"
	"github.com/slicekeeper/slicekeeper/internal/pool/body"
	"github.com/slicekeeper/slicekeeper/internal/pool/input"
)

// EditTaint replaces a device's taints of one key, or clears them if taint is
// nil. It fails if the pool or the device is unknown.
func (s *Store) EditTaint(pool, device, key string, taint *resourceapi.DeviceTaint) ([]Change, *field.Error) {
	in := s.Input(pool)
	if in == nil {
		return nil, field.NotFound(field.NewPath("name"), pool)
	}
	e, submitted := s.pools[pool], in.Device(device)
	// A partition that invalid input leaves out may well be published.
	if submitted == nil && !in.Unread && e.Taints[device] == nil {
		return nil, field.NotFound(field.NewPath("devices"), device)
	}
	// Clearing leaves a mark only where there is a submitted taint to hide. A
	// health check may clear every healthy device on every round.
	needed := taint != nil || in.Unknown() ||
		submitted != nil && slices.ContainsFunc(submitted.Taints(), func(t resourceapi.DeviceTaint) bool { return t.Key == key })
	if old, edited := e.Taints[device][key]; edited == needed && body.Equal(old, taint) {
		return nil, nil
	}

	edits := map[string]*resourceapi.DeviceTaint{}
	maps.Copy(edits, e.Taints[device])
	if edits[key] = taint; !needed {
		delete(edits, key)
	}
	e.setTaints(device, edits)
	return []Change{s.revise(e, in, taint != nil && body.Blocks(*taint))}, nil
}

// reviveTaints ends the clearing of submitted taints, and reports whether one may be back.
func (e *entry) reviveTaints() (revived bool) {
	for device, edits := range e.Taints {
		if slices.Contains(slices.Collect(maps.Values(edits)), nil) {
			edits, revived = maps.Clone(edits), true
			maps.DeleteFunc(edits, func(_ string, taint *resourceapi.DeviceTaint) bool { return taint == nil })
			e.setTaints(device, edits)
		}
	}
	return revived
}

// setInput also ends the taints of devices that a valid input no longer has.
func (e *entry) setInput(in *input.Input) {
	e.Input = in
	if !in.Valid() {
		return
	}
	for device := range e.Taints {
		if in.Device(device) == nil {
			e.setTaints(device, nil)
		}
	}
}

// setTaints copies the map only if a snapshot has it, so that many edits in a row stay cheap.
func (e *entry) setTaints(device string, edits map[string]*resourceapi.DeviceTaint) {
	if e.shared || e.Taints == nil {
		own := make(filtering.Taints, len(e.Taints)+1)
		maps.Copy(own, e.Taints)
		e.Taints, e.shared = own, false
	}
	if e.Taints[device] = edits; len(edits) == 0 {
		delete(e.Taints, device)
	}
}

// SourceOf says who has put a taint on a stored device.
func (s *Store) SourceOf(pool string, device body.Device, taint resourceapi.DeviceTaint) string {
	submitted := s.Input(pool).Device(device.Name)
	switch health := s.health[pool]; {
	case body.HasTaint(health.Of(device), taint):
		return "the health source " + health.Sources[taint.Key]
	case s.Has(pool) && s.pools[pool].Taints[device.Name][taint.Key] != nil:
		return "the driver's SetDeviceTaint"
	case submitted != nil && body.HasTaint(submitted.Taints(), taint):
		return "the driver's submission"
	case s.rules != nil:
		return "a filter rule, or an earlier submission"
	default:
		return "an earlier submission"
	}
}
