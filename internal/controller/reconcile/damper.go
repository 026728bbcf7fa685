package reconcile

import (
	"math"
	"time"

	"github.com/slicekeeper/slicekeeper/internal/kube/writer"
	"github.com/slicekeeper/slicekeeper/internal/pool/plan"
)

const (
	// A kubelet restart can wipe a node twice in quick succession, so repeated
	// deletion takes longer to look like a rival than repeated change.
	freeRestores = 3
	freeReverts  = 1
)

// damper slows down the repairs of one pool when they do not last. Pauses grow
// to limit in three steps.
type damper struct {
	limit time.Duration

	last    time.Time
	repairs map[fix]int
}

// fix is what a repair does to one slice, or with the verb update to the pool.
type fix struct {
	verb  plan.Verb
	index int
}

// fixesOf tells the slices apart if a repair only creates or only deletes. One
// wipe can take many such repairs, and so can the late creates of a crashed instance.
// To clear up after our own lost writes is no repair.
func fixesOf(repair plan.Plan, lost writer.Unanswered) (fixes []fix) {
	if lost.Explain(repair) {
		return nil
	}
	steps := repair.Steps()
	for _, step := range steps {
		if step.Verb == plan.Update || step.Verb != steps[0].Verb {
			return []fix{{verb: plan.Update}}
		}
		fixes = append(fixes, fix{step.Verb, step.Index})
	}
	return fixes
}

// due returns when a repair may start. That is zero unless the same damage has
// been done often enough to suspect a rival.
func (d *damper) due(fixes []fix) time.Time {
	excess := math.MaxInt
	for _, f := range fixes {
		free := freeReverts
		if f.verb == plan.Create {
			free = freeRestores
		}
		excess = min(excess, d.repairs[f]-free)
	}
	if len(fixes) == 0 || excess < 0 {
		return time.Time{}
	}
	pauses := []time.Duration{d.limit / 16, d.limit / 3, d.limit}
	return d.last.Add(pauses[min(excess, len(pauses)-1)])
}

// repaired records that a repair starts.
func (d *damper) repaired(fixes []fix, now time.Time) (suspectsRival bool) {
	if !now.Before(d.forgetsAt()) {
		d.repairs = map[fix]int{}
	}
	suspectsRival = !d.due(fixes).IsZero()
	d.last = now
	for _, f := range fixes {
		d.repairs[f]++
	}
	return suspectsRival
}

// forgetsAt is when the last repair has lasted so long that a rival, even one
// that is damped in the same way, must be gone.
func (d *damper) forgetsAt() time.Time { return d.last.Add(3 * max(d.limit, time.Second)) }
