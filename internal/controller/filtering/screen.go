// Package filtering applies taint edits, filter rules and health taints to a pool's devices. It
// only finds reasons to withhold a device; package target acts on them.
package filtering

import (
	"context"
	"maps"
	"slices"
	"time"

	resourceapi "k8s.io/api/resource/v1"

	"github.com/slicekeeper/slicekeeper/internal/pool/body"
	"github.com/slicekeeper/slicekeeper/internal/pool/fault"
	"github.com/slicekeeper/slicekeeper/internal/pool/target"
)

// budget is how long rules may run before bad news gets a chance to be written.
const budget = time.Second

// Taints holds taint edits by device and key, where nil stands for a cleared taint.
type Taints map[string]map[string]*resourceapi.DeviceTaint

func (t Taints) apply(device body.Device) body.Device {
	edits := t[device.Name]
	if len(edits) == 0 {
		return device
	}
	taints := slices.DeleteFunc(slices.Clone(device.Taints()), func(taint resourceapi.DeviceTaint) bool {
		_, edited := edits[taint.Key]
		return edited
	})
	for _, key := range slices.Sorted(maps.Keys(edits)) {
		if edits[key] != nil {
			taints = append(taints, *edits[key])
		}
	}
	return device.WithTaints(taints)
}

// Rules is one version of a filter's rules.
type Rules struct {
	// Decide is a resourceslice.FilterFunc.
	Decide func(ctx context.Context, pool string, device *resourceapi.Device) (reason string, err error)
}

// Result is a pool's devices after edits and rules.
type Result struct {
	// Devices has all devices of each body, withheld ones included.
	Devices  [][]body.Device
	Withheld []target.Withholding
	// Failure is nil unless rules failed on some device.
	Failure *fault.Filter
	// Unfinished is set if rules have yet to see some devices.
	Unfinished bool
	// Replaced is set if all that differs from the last result is that the
	// devices in Changed have replaced those of their names.
	Replaced bool
	Changed  []body.Device
}

// Screen remembers one pool's verdicts until the device or the rules change.
// The zero value is ready for use.
type Screen struct {
	rules    *Rules
	verdicts map[string]verdict

	// last is the result for bodies, taints and health. It is nil if that was unfinished.
	bodies []body.Body
	taints Taints
	health Health
	last   *Result
}

type verdict struct {
	// changed is nil if the rules left the device as it was.
	changed *body.Device
	reason  string
	err     error
}

// Run screens the devices of a pool. Rules may be nil. The result is good until the next call.
func (s *Screen) Run(ctx context.Context, pool string, bodies []body.Body, taints Taints, rules *Rules, health Health) Result {
	r, done := s.retaint(ctx, pool, bodies, taints, rules, health)
	if !done {
		r = s.screenAll(ctx, pool, bodies, taints, rules, health)
		r.Changed, r.Replaced = s.compare(bodies, r)
	}
	s.bodies, s.taints, s.health, s.last = bodies, taints, health, &r
	if r.Unfinished {
		s.last = nil
	}
	return r
}

func (s *Screen) screenAll(ctx context.Context, pool string, bodies []body.Body, taints Taints, rules *Rules, health Health) Result {
	known := s.verdicts
	if rules != s.rules {
		known = nil
	}
	if s.rules, s.verdicts = rules, nil; rules != nil {
		s.verdicts = make(map[string]verdict, len(known))
	}

	r, deadline := Result{Devices: make([][]body.Device, len(bodies))}, time.Now().Add(budget)
	for i, b := range bodies {
		if len(taints) == 0 && rules == nil && health.Empty() {
			r.Devices[i] = b.Devices()
			continue
		}
		r.Devices[i] = make([]body.Device, len(b.Devices()))
		for j, device := range b.Devices() {
			device = taints.apply(device)
			v, decided := known[device.Key()]
			if !decided && rules != nil && !r.Unfinished {
				v = decide(ctx, rules, pool, device)
				decided = ctx.Err() == nil // Or the verdict may be that rules were interrupted.
				r.Unfinished = !decided || time.Now().After(deadline)
			}
			if decided {
				s.verdicts[device.Key()] = v
				device = r.note(device, v)
			}
			r.Devices[i][j] = health.apply(device)
		}
	}
	return r
}

func decide(ctx context.Context, rules *Rules, pool string, device body.Device) (v verdict) {
	decoded := device.Decode()
	v.reason, v.err = rules.Decide(ctx, pool, &decoded)
	decoded.Name = device.Name
	if changed := body.EncodeDevice(&decoded); changed.Key() != device.Key() {
		v.changed = &changed
	}
	return v
}

// note records a verdict, and returns the device as the rules left it.
func (r *Result) note(device body.Device, v verdict) body.Device {
	if v.err != nil {
		if r.Failure == nil {
			r.Failure = &fault.Filter{Err: v.err}
		}
		v.reason, r.Failure.Withheld = v.err.Error(), append(r.Failure.Withheld, device.Name)
	}
	if v.reason != "" {
		r.Withheld = append(r.Withheld, target.Withholding{Device: device.Name, Reason: v.reason})
	}
	if v.changed != nil {
		return *v.changed
	}
	return device
}
