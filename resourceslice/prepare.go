package resourceslice

import (
	"context"
	"fmt"
	"slices"

	resourceapi "k8s.io/api/resource/v1"

	"github.com/slicekeeper/slicekeeper/internal/body"
)

// prepared is a pool's input after taint edits and the filter.
type prepared struct {
	specs   []body.Spec
	omitted []Omission
	failure *FilterError
}

// prepare returns the specs to publish, and notes in the goal what they lack.
func (j *job) prepare(ctx context.Context, g *goal) []body.Spec {
	if j.prepared == nil {
		j.prepared = j.screenAll(ctx)
	}
	g.omitted = slices.Clone(j.prepared.omitted)
	if j.prepared.failure != nil {
		g.warnings = append(g.warnings, j.prepared.failure)
	}
	return j.prepared.specs
}

func (j *job) screenAll(ctx context.Context) *prepared {
	p := &prepared{specs: body.DecodeAll(j.input.bodies)}
	for i, spec := range p.specs {
		kept := spec.Devices[:0]
		for _, device := range spec.Devices {
			reason, err := j.screen(ctx, &device)
			if err != nil {
				if p.failure == nil {
					p.failure = &FilterError{Pool: j.pool.name, Err: err}
				}
				reason, p.failure.Withheld = err.Error(), append(p.failure.Withheld, device.Name)
			}
			if reason != "" {
				p.omitted = append(p.omitted, Omission{Device: device.Name, Reason: reason})
			} else {
				kept = append(kept, device)
			}
		}
		if len(kept) < len(spec.Devices) {
			p.specs[i] = body.WithDevices(spec, kept)
		}
	}
	return p
}

func (j *job) screen(ctx context.Context, device *resourceapi.Device) (reason string, err error) {
	submitted := len(device.Taints)
	j.taints.apply(device)
	if j.filter != nil {
		if reason, err = j.filter(ctx, j.pool.name, device); reason != "" || err != nil {
			return reason, err
		}
	}
	if limit := resourceapi.DeviceTaintsMaxLength; submitted <= limit && len(device.Taints) > limit {
		return fmt.Sprintf("it would have more than %d taints", limit), nil
	}
	return "", nil
}
