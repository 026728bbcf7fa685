package writer

import (
	"maps"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/slicekeeper/slicekeeper/internal/pool/body"
	"github.com/slicekeeper/slicekeeper/internal/pool/feature"
	"github.com/slicekeeper/slicekeeper/internal/pool/plan"
)

// Answers holds what the server has made of some content, by its key. It survives
// retries and new input, so that no change is tried by dry run twice.
type Answers map[body.Key]answer

type answer struct {
	// altered is what the server stores instead, or nil if it stores the same.
	altered *body.Body
}

func (a Answers) learn(sent, stored body.Body) {
	var learnt answer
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

// KeepOnly forgets all content but that with the given keys.
func (a Answers) KeepOnly(keys sets.Set[body.Key]) {
	maps.DeleteFunc(a, func(key body.Key, _ answer) bool { return !keys.Has(key) })
}

// Lapse forgets what the server took as it was. That is for when the pool is as it
// should be, since admission may have changed by the time of the next change.
func (a Answers) Lapse() {
	maps.DeleteFunc(a, func(_ body.Key, learnt answer) bool { return learnt.altered == nil })
}

// Doubt forgets what the server altered, since it may have been reconfigured,
// and reports whether there was any.
func (a Answers) Doubt() bool {
	known := len(a)
	maps.DeleteFunc(a, func(_ body.Key, learnt answer) bool { return learnt.altered != nil })
	return len(a) < known
}

// DryRuns returns the steps of a plan that have to be tried first, because their
// refusal in mid-change would spoil a pool that is usable. Content that is
// stored already needs none, nor does a first write that goes alone, unless
// all are to be tried.
func (a Answers) DryRuns(p plan.Plan, newest []*plan.Slice, all bool) (steps []plan.Step) {
	protects := p.Risky && plan.Complete(newest)
	for i, stage := range p.Stages {
		for _, step := range stage {
			_, taken := a[step.Body.Key()]
			unchanged := step.Old != nil && step.Old.Body.Identical(step.Body)
			if taken || unchanged || step.Verb == plan.Delete {
				continue
			}
			if all || protects && (i > 0 || len(stage) > 1) && !stored(step) || mayChangeNothing(step) {
				steps = append(steps, step)
			}
		}
	}
	return steps
}

func stored(step plan.Step) bool { return step.Old != nil && step.Old.Body.Equivalent(step.Body) }

// mayChangeNothing reports whether an update only adds fields that the server
// may have dropped for an earlier instance. A dry run finds that out without a write.
func mayChangeNothing(step plan.Step) bool {
	added := step.Body.Features() &^ replacedFeatures(step) &^ feature.Harmful
	inPlace := step.Verb == plan.Update && step.Revision == step.Old.Revision
	return inPlace && added != 0 && step.Body.Without(added).Equivalent(step.Old.Body)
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
