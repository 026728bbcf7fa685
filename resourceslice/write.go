package resourceslice

import (
	"context"
	"slices"
	"sync"
	"time"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/klog/v2"

	"github.com/slicekeeper/slicekeeper/internal/apiclient"
	"github.com/slicekeeper/slicekeeper/internal/plan"
)

// unvetted returns the steps that need a dry run first.
func (j *job) unvetted(p plan.Plan) []plan.Step {
	if j.vetted || j.c.client.Fake() {
		return nil
	}
	// Even stored content may be refused now, by a new policy or a new server.
	spoilsPool := p.Risky && plan.Complete(j.newest) && p.Revision != j.newest[0].Revision
	return slices.DeleteFunc(p.Steps(), func(step plan.Step) bool {
		if step.Verb == plan.Delete {
			return true
		}
		_, accepted := j.accepted[step.Body.Key()]
		unknown := !accepted && (step.Old == nil || !step.Old.Body.Identical(step.Body))
		needed := spoilsPool || unknown && (p.Risky || !j.trusted && step.Verb == plan.Update)
		return !needed
	})
}

// vet sends dry runs. If the rate limit then holds up the plan, the waiting is
// done before its first write, not while the pool is incomplete.
func (j *job) vet(ctx context.Context, p plan.Plan, steps []plan.Step) error {
	j.vetted = true
	if err := j.send(ctx, steps, true); err != nil {
		return err
	}
	if pause := j.c.client.RefillTime(len(steps), len(p.Steps())); pause > 0 && p.Risky {
		await(ctx, time.After(pause))
	}
	return ctx.Err()
}

func (j *job) execute(ctx context.Context, p plan.Plan) error {
	j.executed = true
	if j.input.wantsNoSlice() { // Bad input must not bring back what this deletes.
		j.usable, j.usableRevision, j.usableKnown = nil, plan.Revision{}, false
	}
	j.c.mu.Lock()
	j.c.unsettleLocked(j.pool)
	j.c.mu.Unlock()

	klog.FromContext(ctx).V(4).Info("Writing ResourceSlices", "plan", p.Stages)
	for _, stage := range p.Stages {
		if err := j.send(ctx, stage, false); err != nil {
			return err
		}
	}
	return nil
}

// send runs steps at once. If any fail, it returns [stepErrors].
func (j *job) send(ctx context.Context, steps []plan.Step, dryRun bool) error {
	var failures stepErrors
	for i, err := range j.sendAll(ctx, steps, dryRun) {
		if err != nil {
			failures = append(failures, stepError{step: steps[i], err: err})
		}
		if !dryRun && apiclient.Classify(err) == apiclient.Unknown {
			j.doubts = append(j.doubts, doubt{step: steps[i], revision: j.revision, epoch: j.epoch})
			j.pacing.generation = max(j.pacing.generation, steps[i].Generation)
		}
	}
	if len(failures) > 0 {
		return failures
	}
	return nil
}

func (j *job) sendAll(ctx context.Context, steps []plan.Step, dryRun bool) []error {
	renderer := j.renderer()
	stored, errs := make([]*plan.Slice, len(steps)), make([]error, len(steps))
	// The bound keeps a large pool from being decoded all at once.
	slots := make(chan struct{}, j.c.options.MaxConcurrentWrites)
	var wg sync.WaitGroup
	for i, step := range steps {
		slots <- struct{}{}
		wg.Go(func() {
			defer func() { <-slots }()
			stored[i], errs[i] = j.c.request(ctx, renderer, step, dryRun)
		})
	}
	wg.Wait()

	for i, step := range steps {
		if errs[i] != nil {
			continue
		}
		if stored[i] != nil && j.learn(step.Body, stored[i].Body) && j.input != nil && j.input.inventory {
			j.c.prober.Forget() // It may have been wrong.
		}
		if !dryRun {
			j.record(step, stored[i])
		}
	}
	return errs
}

// record puts a successful write into the view.
func (j *job) record(step plan.Step, stored *plan.Slice) {
	switch {
	case stored != nil:
		j.c.view.Stored(j.pool.name, stored)
		j.saw(stored.Revision)
		j.pacing.generation = max(j.pacing.generation, stored.Generation)
	case len(step.Old.Meta.Finalizers) == 0 || j.c.client.Fake():
		j.c.view.Deleted(j.pool.name, step.Old)
	default: // The slice lives on, in a version that the reply does not tell.
		j.stale = true
	}
}

// request sends one step. It returns what a create or an update stored.
func (c *Controller) request(ctx context.Context, renderer plan.Renderer, step plan.Step, dryRun bool) (*plan.Slice, error) {
	var stored *resourceapi.ResourceSlice
	var err error
	counter := &c.deletes
	switch step.Verb {
	case plan.Create:
		counter = &c.creates
		stored, err = c.client.Create(ctx, renderer.Object(step), dryRun)
	case plan.Update:
		counter = &c.updates
		stored, err = c.client.Update(ctx, renderer.Object(step), dryRun)
	case plan.Delete:
		err = c.client.Delete(ctx, step.Old.Meta)
	}
	if !dryRun && ctx.Err() == nil {
		c.options.Hooks.Wrote(string(step.Verb), resultLabels[apiclient.Classify(err)])
	}
	if !dryRun && err == nil {
		counter.Add(1)
	}
	if err != nil || stored == nil {
		return nil, err
	}
	return plan.Observe(stored), nil
}

var resultLabels = map[apiclient.Outcome]string{
	apiclient.Done: "success", apiclient.Stale: "stale", apiclient.Refused: "refused", apiclient.Failed: "error", apiclient.Unknown: "error",
}

func (j *job) renderer() plan.Renderer {
	earlier := plan.Bodies(j.newest)
	if !plan.Complete(j.newest) {
		earlier = slices.Concat(earlier, j.usable, plan.Bodies(j.own))
	}
	return plan.NewRenderer(j.c.scope, j.pool.name, j.ownerReference(), earlier)
}
