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

// retaint updates the last result if only the taint edits of a few devices have
// changed, and no rule withholds any of them.
func (s *Screen) retaint(ctx context.Context, pool string, bodies []body.Body, taints Taints, rules *Rules) (r Result, ok bool) {
	if s.last == nil || rules != s.rules || !slices.EqualFunc(bodies, s.bodies, body.Body.Shares) {
		return Result{}, false
	}
	names := editedDevices(s.taints, taints)
	if len(names) > maxRetainted {
		return Result{}, false
	}
	r = *s.last
	r.Replaced, r.Changed = slices.EqualFunc(bodies, s.bodies, body.Body.SameHeader), nil

	var replace []func()
	for i, b := range bodies {
		for j := 0; j < len(b.Devices()) && len(names) > 0; j++ {
			if !slices.Contains(names, b.Devices()[j].Name) {
				continue
			}
			before, after := s.taints.apply(b.Devices()[j]), taints.apply(b.Devices()[j])
			old, v := s.verdicts[before.Key()], verdict{}
			if rules != nil {
				v = decide(ctx, rules, pool, after)
			}
			if old.withholds() || v.withholds() || ctx.Err() != nil {
				return Result{}, false
			}
			replace = append(replace, func() {
				if delete(s.verdicts, before.Key()); rules != nil {
					s.verdicts[after.Key()] = v
				}
				if &r.Devices[i][0] == &b.Devices()[0] {
					r.Devices[i] = slices.Clone(r.Devices[i])
				}
				r.Devices[i][j] = r.note(after, v)
				r.Changed = append(r.Changed, r.Devices[i][j])
			})
		}
	}
	for _, apply := range replace {
		apply()
	}
	return r, true
}

func (v verdict) withholds() bool { return v.reason != "" || v.err != nil }

func editedDevices(before, after Taints) (names []string) {
	for name, edits := range after {
		if !maps.Equal(edits, before[name]) {
			names = append(names, name)
		}
	}
	for name := range before {
		if after[name] == nil {
			names = append(names, name)
		}
	}
	return names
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
