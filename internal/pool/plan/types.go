// Package plan turns the desired and the observed state of one pool into
// writes. It has no client, clock or logger.
//
// The scheduler sees the result of every single write, and a crash can make any
// of them the last. So each plan is ordered such that any prefix is safe.
package plan

import (
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slicekeeper/slicekeeper/internal/pool/body"
	"github.com/slicekeeper/slicekeeper/internal/pool/target"
)

// Slice is a stored ResourceSlice. It is immutable.
type Slice struct {
	Meta metav1.ObjectMeta
	Revision
	// Index is the slice's position in its pool, or -1 if its name has none.
	Index int
	Body  body.Body
	// Writer is the field manager that wrote the slice last, if known.
	Writer string
}

// Lost returns the slice's value of [target.LostAnnotation].
func (s *Slice) Lost() string { return s.Meta.Annotations[target.LostAnnotation] }

// Revision is what the slices of one generation have in common.
type Revision struct {
	Generation int64
	Count      int
}

// Target is one desired slice.
type Target struct {
	Body body.Body
	// Lost is the value of [target.LostAnnotation].
	Lost string
	// Altered is what the server is known to make of Body, if that differs.
	Altered *body.Body
	// Suspect is set if a dry run cannot show that the server takes Body.
	Suspect bool
	// TaintsIgnored is set if any taints that the slice has now keep no device off offer.
	TaintsIgnored bool
}

// MetBy reports whether writing the target over b would change nothing.
func (t Target) MetBy(b body.Body) bool {
	return t.Altered != nil && t.Altered.Equivalent(b) || t.Body.Equivalent(b)
}

// Input is all that a plan depends on.
type Input struct {
	// Targets is empty if the pool is to be removed.
	Targets []Target
	// MinGeneration forces a new generation if the stored one is lower.
	MinGeneration int64
	// Owner is the controller reference that the slices must have, if any.
	Owner *metav1.OwnerReference
	// Observed holds the pool's slices that are ours.
	Observed []*Slice
	// Highest is the highest revision ever seen, even if it is gone now.
	Highest Revision
}

// Verb is the kind of a write.
type Verb string

// The verbs are spelled as the API server spells them.
const (
	Create Verb = "create"
	Update Verb = "update"
	Delete Verb = "delete"
)

// Step is one write.
type Step struct {
	Verb  Verb
	Index int
	// Old is the slice to update or delete, and supplies the preconditions.
	Old *Slice
	// Revision, Body and Lost are what a create or an update stores.
	Revision
	Body body.Body
	Lost string
	// fence makes an update change the resource version even if nothing else changes.
	fence bool
}

// Fence returns a write that changes nothing but a slice's resource version, so
// that no earlier update or delete of it can succeed any more.
func Fence(slice *Slice) Step {
	step := put(slice.Index, slice, slice.Revision, Target{Body: slice.Body, Lost: slice.Lost()})
	step.fence = true
	return step
}

// IsFence reports whether the step comes from [Fence].
func (s Step) IsFence() bool { return s.fence }

func (s Step) String() string {
	if s.Verb == Delete {
		return fmt.Sprintf("delete #%d", s.Index)
	}
	return fmt.Sprintf("%s #%d@%d", s.Verb, s.Index, s.Generation)
}

// Plan is a sequence of stages. The steps of a stage may run in any order or at
// once. A stage starts only after all earlier steps have succeeded.
type Plan struct {
	Stages [][]Step
	// Revision is that of the pool once the plan has run.
	Revision Revision
	// Risky is set if the server rejecting one step would leave the pool
	// incomplete, or with a part of the devices that an update adds.
	Risky bool
}

// Steps returns all steps in order.
func (p Plan) Steps() []Step { return slices.Concat(p.Stages...) }

// Creates reports whether any step creates a slice.
func (p Plan) Creates() bool {
	return slices.ContainsFunc(p.Steps(), func(s Step) bool { return s.Verb == Create })
}

// Without returns the plan less some steps. The caller has to know that the rest is safe.
func (p Plan) Without(drop func(Step) bool) Plan {
	rest := Plan{Revision: p.Revision, Risky: p.Risky}
	for _, stage := range p.Stages {
		rest.then(slices.DeleteFunc(slices.Clone(stage), drop))
	}
	return rest
}

// LedBy returns the plan with the step for one slice ahead of the rest of its stage.
func (p Plan) LedBy(index int) Plan {
	led := Plan{Revision: p.Revision, Risky: p.Risky}
	for _, stage := range p.Stages {
		if i := slices.IndexFunc(stage, func(s Step) bool { return s.Index == index }); i >= 0 && index >= 0 {
			led.then(stage[i:i+1], slices.Concat(stage[:i], stage[i+1:]))
		} else {
			led.then(stage)
		}
	}
	return led
}

// Empty reports whether there is nothing to do.
func (p Plan) Empty() bool { return len(p.Stages) == 0 }

func (p *Plan) then(stages ...[]Step) {
	for _, stage := range stages {
		if len(stage) > 0 {
			p.Stages = append(p.Stages, stage)
		}
	}
}
