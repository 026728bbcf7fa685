package reconcile

import (
	"time"

	"github.com/slicekeeper/slicekeeper/internal/plan"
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

	last     time.Time
	reverts  int
	restores map[int]int // by slice index, as one wipe can take many repairs
}

// deletedSlices returns the indexes that a repair restores, or nothing if anything else is wrong too.
func deletedSlices(repair plan.Plan) (indexes []int) {
	for _, step := range repair.Steps() {
		if step.Verb != plan.Create {
			return nil
		}
		indexes = append(indexes, step.Index)
	}
	return indexes
}

// due returns when a repair may start, and whether the same damage has been done
// often enough to suspect a rival.
func (d *damper) due(deleted []int) (at time.Time, rival bool) {
	if !time.Now().Before(d.forgetsAt()) {
		*d = damper{limit: d.limit}
	}
	excess := d.reverts - freeReverts
	if len(deleted) > 0 {
		fewest := d.restores[deleted[0]]
		for _, index := range deleted {
			fewest = min(fewest, d.restores[index])
		}
		excess = fewest - freeRestores
	}
	if excess < 0 {
		return time.Time{}, false
	}
	return d.last.Add(d.limit >> (2 * max(0, 2-excess))), true
}

// repaired records that a repair starts now.
func (d *damper) repaired(deleted []int) {
	d.last = time.Now()
	if len(deleted) == 0 {
		d.reverts++
	}
	for _, index := range deleted {
		if d.restores == nil {
			d.restores = map[int]int{}
		}
		d.restores[index]++
	}
}

// forgetsAt is when the last repair has lasted so long that a rival, even one
// that is damped in the same way, must be gone.
func (d *damper) forgetsAt() time.Time { return d.last.Add(3 * max(d.limit, time.Second)) }
