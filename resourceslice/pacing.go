package resourceslice

import (
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/slicekeeper/slicekeeper/internal/apiclient"
	"github.com/slicekeeper/slicekeeper/internal/plan"
	"github.com/slicekeeper/slicekeeper/internal/view"
	"github.com/slicekeeper/slicekeeper/internal/workqueue"
)

// patience is how long another instance may pause while it writes a generation.
// At the common five requests a second, it pauses for a fifth of this.
const patience = time.Second

// intent is all that our side contributes to a plan. If it is unchanged and
// there is work again, someone else has made that work.
type intent struct {
	revision           uint64
	fallback           fallback
	rejected, heldBack int
	taints, counters   apiclient.Support
	inPlace            bool
	owner              types.UID
}

func (j *job) intent(g goal) intent {
	owner, _ := j.c.ownerUID.Get()
	return intent{
		revision: j.revision, fallback: j.attempt.fallback, rejected: len(j.attempt.rejected), heldBack: g.heldBack,
		taints: g.taints, counters: g.counters, inPlace: g.inPlace, owner: owner,
	}
}

// pacing tells repairs from our own work.
type pacing struct {
	// intent is the one last worked on, and achieved is set once it was stored.
	intent   intent
	achieved bool
	// generation is the highest that we wrote, accepted or set out to replace.
	generation int64

	// foreign is how far someone else has got with a higher one, since when.
	foreign      progress
	foreignSince time.Time
}

type progress struct {
	generation int64
	slices     int
}

func (p *pacing) settle(achieved intent, generation int64) {
	p.intent, p.achieved, p.generation = achieved, true, generation
}

// pace returns a result if the plan has to wait. Our own work never does, nor
// does a first repair.
func (j *job) pace(g goal, p plan.Plan) *result {
	syncDelay, pacing := *j.c.options.SyncDelay, &j.pacing
	overtaken := len(j.newest) > 0 && j.newest[0].Generation > pacing.generation

	// Two instances that interrupt each other's generations never finish one.
	if overtaken && !plan.Complete(j.newest) {
		if now := (progress{j.newest[0].Generation, len(j.newest)}); now != pacing.foreign {
			pacing.foreign, pacing.foreignSince = now, time.Now()
		}
		if wait := min(patience, syncDelay) - time.Since(pacing.foreignSince); wait > 0 {
			return &result{state: StatePending, after: wait}
		}
	}

	current := j.intent(g)
	appeared := j.stray && pacing.intent == intent{}
	if appeared || current == pacing.intent && (pacing.achieved || overtaken) {
		damage, kind := assess(p)
		wait, rival := j.damper.Delay(damage, syncDelay)
		if wait > 0 {
			return &result{state: StateFailed, err: j.rivalError(), final: true, after: wait}
		}
		if rival {
			j.c.reportRival(j.pool, j.rivalError())
		}
		j.damper.Repaired(damage)
		j.c.options.Hooks.Repaired(kind)
	}
	pacing.intent, pacing.achieved, pacing.generation = current, false, j.highest.Generation
	return nil
}

func assess(p plan.Plan) (damage workqueue.Damage, kind string) {
	for _, step := range p.Steps() {
		if step.Verb != plan.Create {
			return workqueue.Damage{}, "changed"
		}
		damage.Deleted = append(damage.Deleted, step.Index)
	}
	return damage, "deleted"
}

func (j *job) rivalError() error {
	err := &RivalError{Pool: j.pool.name}
	var last *plan.Slice
	for _, slice := range j.own {
		if last == nil || view.Newer(slice.Meta.ResourceVersion, last.Meta.ResourceVersion) {
			last = slice
		}
	}
	// If slices are missing, the last writer of those that remain may be us.
	if plan.Complete(j.newest) {
		err.Manager = last.Writer
	}
	return err
}

func (c *Controller) reportRival(pool *poolState, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.reportNew(pool.reported, err, "Publishing ResourceSlices failed")
	pool.reported = err
}
