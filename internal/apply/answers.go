package apply

import (
	"maps"
	"slices"

	"github.com/slicekeeper/slicekeeper/internal/body"
	"github.com/slicekeeper/slicekeeper/internal/feature"
	"github.com/slicekeeper/slicekeeper/internal/plan"
)

// Answers holds the content that the server takes, by its key. It survives
// retries and new input, so that nothing is tried by dry run twice for one change.
type Answers map[string]answer

type answer struct {
	// altered is what the server stores instead, or nil if it stores the same.
	altered *body.Body
	// dryRunDone is set from a dry run until the pool is published.
	dryRunDone bool
}

func (a Answers) learn(sent, stored body.Body, dryRun bool) {
	learnt := answer{dryRunDone: dryRun || a[sent.Key()].dryRunDone}
	if !sent.Equivalent(stored) {
		// The server sets the time of a taint anew for each request.
		spec := stored.Decode()
		for _, device := range spec.Devices {
			for i := range device.Taints {
				device.Taints[i].TimeAdded = nil
			}
		}
		learnt.altered = new(body.Encode(spec))
	}
	a[sent.Key()] = learnt
}

// Altered returns what the server is known to store in place of a body, or nil.
func (a Answers) Altered(b body.Body) *body.Body { return a[b.Key()].altered }

// Settle notes that the bodies are stored, and the change that needed dry runs is over.
func (a Answers) Settle(bodies []body.Body) {
	for _, b := range bodies {
		settled := answer{altered: a.Altered(b)}
		delete(a, b.Key()) // Or the map would keep the old copy of the key alive.
		a[b.Key()] = settled
	}
}

// KeepOnly forgets all content but that with the given keys.
func (a Answers) KeepOnly(keys map[string]bool) {
	maps.DeleteFunc(a, func(key string, _ answer) bool { return !keys[key] })
}

// Doubt forgets what the server altered, since it may have been reconfigured,
// and reports whether there was any.
func (a Answers) Doubt() bool {
	known := len(a)
	maps.DeleteFunc(a, func(_ string, learnt answer) bool { return learnt.altered != nil })
	return len(a) < known
}

// DryRuns returns the steps of a plan that have to be tried first, because their
// refusal could spoil the pool.
//
// Until a controller has seen a pool as it wants it, any update may be for fields
// that the server dropped for an earlier instance. If untrusted says so, a dry
// run finds that out without a write.
func (a Answers) DryRuns(p plan.Plan, newest []*plan.Slice, untrusted bool) []plan.Step {
	// Even stored content may be refused now, by a new policy or a new server.
	spoilsPool := p.Risky && plan.Complete(newest) && p.Revision != newest[0].Revision
	return slices.DeleteFunc(p.Steps(), func(step plan.Step) bool {
		learnt, taken := a[step.Body.Key()]
		if step.Verb == plan.Delete || learnt.dryRunDone {
			return true
		}
		unknown := !taken && (step.Old == nil || !step.Old.Body.Identical(step.Body))
		needed := spoilsPool || unknown && (p.Risky || untrusted && step.Verb == plan.Update)
		return !needed
	})
}

// FeatureProbes returns a step of the plan for each of some feature gates that
// it starts to use. A dry run of those shows whether the fields are dropped.
func FeatureProbes(p plan.Plan, gates feature.Set) (steps []plan.Step) {
	for _, step := range p.Steps() {
		if introduced := step.Body.Features() &^ replacedFeatures(step); introduced.Has(gates) {
			steps, gates = append(steps, step), gates&^introduced
		}
	}
	return steps
}
