package reconcile

import (
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/slicekeeper/slicekeeper/internal/kube/cache"
	"github.com/slicekeeper/slicekeeper/internal/pool/feature"
	"github.com/slicekeeper/slicekeeper/internal/pool/plan"
)

// patience is how long another instance may pause while it writes a generation.
// At the common five requests a second, it pauses for a fifth of this.
const patience = time.Second

// intent is all that our side contributes to a plan. If it is unchanged and
// there is work again, someone else has made that work.
type intent struct {
	revision                        uint64
	refusals, alterations, arriving int
	dropped                         feature.Set
	layout                          feature.Layout
	held                            bool
	owner                           types.UID
}

// rivalry tells repairs from our own work, and keeps two writers from fighting.
type rivalry struct {
	// intent is the one last worked on, and achieved is set once it was stored.
	intent   intent
	achieved bool
	// generation is the highest that we wrote, accepted or set out to replace.
	generation int64

	// theirs is how far someone else has got with a higher one, since when.
	theirs      written
	theirsSince time.Time

	damper damper
}

type written struct {
	generation int64
	slices     int
}

func progress(newest []*plan.Slice) written { return written{newest[0].Generation, len(newest)} }

// settle notes that the pool is as intended.
func (r *rivalry) settle(achieved intent, generation int64) {
	r.intent, r.achieved, r.generation = achieved, true, generation
}

func (r *rivalry) overtaken(newest []*plan.Slice) bool {
	return len(newest) > 0 && newest[0].Generation > r.generation
}

// finishedBy returns until when another writer may go on with its generation.
// Two that interrupt each other's never finish one.
func (r *rivalry) finishedBy(newest []*plan.Slice, now time.Time) time.Time {
	if !r.overtaken(newest) || plan.Complete(newest) {
		return time.Time{}
	}
	return r.pausedSince(newest, now).Add(min(patience, r.damper.limit))
}

// await notes that we wait for that writer.
func (r *rivalry) await(newest []*plan.Slice, now time.Time) {
	r.theirsSince = r.pausedSince(newest, now)
	r.theirs = progress(newest)
}

func (r *rivalry) pausedSince(newest []*plan.Slice, now time.Time) time.Time {
	if progress(newest) == r.theirs {
		return r.theirsSince
	}
	return now
}

// isRepair reports whether someone else has made the work that is due.
func (r *rivalry) isRepair(current intent, stray bool, newest []*plan.Slice) bool {
	return stray && r.intent == intent{} || current == r.intent && (r.achieved || r.overtaken(newest))
}

// begin notes that we set out to write.
func (r *rivalry) begin(current intent, highest int64) {
	r.intent, r.achieved, r.generation = current, false, max(r.generation, highest)
}

// lastWriter returns the field manager that wrote a pool last. If slices are
// missing, the last writer of those that remain may be us.
func lastWriter(newest []*plan.Slice) string {
	if !plan.Complete(newest) {
		return ""
	}
	last := newest[0]
	for _, slice := range newest {
		if cache.Newer(slice.Meta.ResourceVersion, last.Meta.ResourceVersion) {
			last = slice
		}
	}
	return last.Writer
}
