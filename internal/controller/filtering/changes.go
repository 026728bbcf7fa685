package filtering

import (
	"context"
	"maps"
	"slices"

	"github.com/slicekeeper/slicekeeper/internal/pool/body"
	"github.com/slicekeeper/slicekeeper/internal/pool/input"
)

// maxRetainted is how many devices are worth finding one by one.
const maxRetainted = 16

// retaint updates the last result if only the taints of a few devices have
// changed, and no rule withholds any of them.
func (s *Screen) retaint(ctx context.Context, pool string, bodies []body.Body, taints Taints, rules *Rules, health Health) (r Result, ok bool) {
	if s.last == nil || rules != s.rules || !slices.EqualFunc(bodies, s.bodies, body.Body.Shares) {
		return Result{}, false
	}
	names := append(differing(s.taints, taints, maps.Equal), differing(s.health.Devices, health.Devices, sameTaints)...)
	counterSets := differing(s.health.CounterSets, health.CounterSets, sameTaints)
	if len(names)+len(counterSets) > maxRetainted {
		return Result{}, false
	}
	r = *s.last
	r.Replaced, r.Changed = slices.EqualFunc(bodies, s.bodies, body.Body.SameHeader), nil

	var replace []func()
	for _, at := range find(bodies, names, counterSets) {
		submitted := bodies[at.slice].Devices()[at.index]
		before, after := s.taints.apply(submitted), taints.apply(submitted)
		old := s.verdicts[before.Key()]
		v := old
		if rules != nil && after.Key() != before.Key() {
			v = decide(ctx, rules, pool, after)
		}
		if old.withholds() || v.withholds() || ctx.Err() != nil {
			return Result{}, false
		}
		replace = append(replace, func() {
			if rules != nil {
				delete(s.verdicts, before.Key())
				s.verdicts[after.Key()] = v
			}
			if &r.Devices[at.slice][0] == &bodies[at.slice].Devices()[0] {
				r.Devices[at.slice] = slices.Clone(r.Devices[at.slice])
			}
			device := health.apply(r.note(after, v))
			r.Devices[at.slice][at.index], r.Changed = device, append(r.Changed, device)
		})
	}
	for _, apply := range replace {
		apply()
	}
	return r, true
}

type position struct{ slice, index int }

// find returns where the devices are that have one of the names, or consume from one of the counter sets.
func find(bodies []body.Body, names, counterSets []string) (found []position) {
	if len(names)+len(counterSets) == 0 {
		return nil
	}
	named := func(set string) bool { return slices.Contains(counterSets, set) }
	for i, b := range bodies {
		for j, device := range b.Devices() {
			if slices.Contains(names, device.Name) || slices.ContainsFunc(device.CounterSets(), named) {
				found = append(found, position{i, j})
			}
		}
	}
	return found
}

func (v verdict) withholds() bool { return v.reason != "" || v.err != nil }

// differing returns the keys whose values differ between two maps.
func differing[V any](before, after map[string]V, equal func(a, b V) bool) (keys []string) {
	for key, value := range after {
		if !equal(value, before[key]) {
			keys = append(keys, key)
		}
	}
	for key := range before {
		if _, stays := after[key]; !stays {
			keys = append(keys, key)
		}
	}
	return keys
}

// compare returns the devices that differ from the last result, if nothing else does.
func (s *Screen) compare(bodies []body.Body, r Result) (changed []body.Device, ok bool) {
	if s.last == nil || r.Unfinished || !input.SameShape(s.bodies, bodies) || !slices.Equal(s.last.Withheld, r.Withheld) {
		return nil, false
	}
	for i, devices := range r.Devices {
		for j, device := range devices {
			if device.Key() != s.last.Devices[i][j].Key() {
				changed = append(changed, device)
			}
		}
	}
	return changed, true
}
