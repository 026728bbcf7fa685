package reconcile

import (
	"maps"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/slicekeeper/slicekeeper/internal/async/jitter"
	"github.com/slicekeeper/slicekeeper/internal/async/workqueue"
	"github.com/slicekeeper/slicekeeper/internal/kube/apiclient"
	"github.com/slicekeeper/slicekeeper/internal/kube/writer"
	"github.com/slicekeeper/slicekeeper/internal/pool/body"
	"github.com/slicekeeper/slicekeeper/internal/pool/fault"
	"github.com/slicekeeper/slicekeeper/internal/pool/feature"
	"github.com/slicekeeper/slicekeeper/internal/pool/layout"
	"github.com/slicekeeper/slicekeeper/internal/pool/plan"
	"github.com/slicekeeper/slicekeeper/internal/pool/target"
)

// maxRefusalDoublings bounds the pause after a refusal at 8 times SyncDelay.
const maxRefusalDoublings = 3

// refusals is what the server will not take. It goes by content, so it survives
// new input, and is all tried again after a pause.
type refusals struct {
	firstPause time.Duration

	steps   map[body.Key]refusal // by refusalKey
	devices target.Refusals
	// suspect is the position of the slice that is most likely to be refused, or -1,
	// and culprits the content of the last two that were: bad news and the goal can
	// each have their own. They outlast the pause.
	suspect  int
	culprits [2]body.Key

	// heldFor is what the pool was last held for, and heldUnder the intent then.
	heldFor   []fault.Fault
	heldUnder intent

	// changes counts what was learnt and forgotten.
	changes int
	// rounds counts the pauses in a row, and retryAt is the end of the current one.
	rounds  int
	retryAt time.Time
}

type refusal struct {
	fault.Refused
	// inferred is set if the server only keeps failing on the step.
	inferred bool
}

func newRefusals(syncDelay time.Duration) refusals {
	return refusals{
		firstPause: max(syncDelay, time.Second),
		steps:      map[body.Key]refusal{},
		devices:    target.Refusals{},
		suspect:    -1,
	}
}

func refusalKey(step plan.Step) body.Key {
	if step.Verb == plan.Delete {
		return body.KeyOf("delete " + step.Old.Meta.Name)
	}
	return step.Body.Key()
}

func refusedStep(step plan.Step, err error) fault.Refused {
	refused := fault.Refused{Slice: step.Index, Err: err}
	for position := range apiclient.BlamedDevices(err, step.Body) {
		refused.Devices = append(refused.Devices, step.Body.Devices()[position].Name)
	}
	slices.Sort(refused.Devices)
	return refused
}

// add records a refused step, and the devices that the server blames for it.
func (r *refusals) add(f writer.Failure, now time.Time) {
	step, err := f.Step, f.Err
	r.steps[refusalKey(step)] = refusal{refusedStep(step, err), f.Inferred}
	for position, reason := range apiclient.BlamedDevices(err, step.Body) {
		device := step.Body.Devices()[position]
		// Two are enough: the submitted device, and its last good copy.
		earlier := r.devices[device.Name]
		r.devices[device.Name] = append(earlier[max(0, len(earlier)-1):], target.Refusal{Device: device, Reason: reason})
	}
	r.changes++
	if r.retryAt.IsZero() {
		r.retryAt = now.Add(jitter.UpTo(r.firstPause << min(r.rounds, maxRefusalDoublings)))
		r.rounds++
	}
	if f.Inferred { // It may have been bad luck.
		r.hurry(r.rounds-1, now)
	}
}

// accuse notes which step of a plan was refused although no dry run had warned of it.
// One whose refusal can leave the pool incomplete outranks the others.
func (r *refusals) accuse(p plan.Plan) {
	steps := p.Steps()
	i := slices.IndexFunc(steps, r.has)
	if i >= 0 && (p.Risky || r.suspect < 0) {
		r.blame(steps[i])
	}
}

// confirmSuspect blames the suspect's content if its write has failed too. A dry
// run of another slice that gets no answer then no longer takes the suspicion off it.
func (r *refusals) confirmSuspect(failures []writer.Failure) {
	for _, f := range failures {
		if f.Step.Index == r.suspect && f.Step.Verb != plan.Delete && apierrors.IsInternalError(f.Err) {
			r.blame(f.Step)
		}
	}
}

func (r *refusals) blame(step plan.Step) {
	r.suspect = step.Index
	if key := refusalKey(step); key != r.culprits[0] {
		r.culprits = [2]body.Key{key, r.culprits[0]}
	}
}

// suspectAmong returns the position of the content to write first, or -1.
func (r *refusals) suspectAmong(bodies []body.Body) int {
	if r.suspect < 0 {
		return slices.IndexFunc(bodies, func(b body.Body) bool { return b.Size() > layout.MaxBytes })
	}
	for _, culprit := range r.culprits {
		if i := slices.IndexFunc(bodies, func(b body.Body) bool { return b.Key() == culprit }); i >= 0 {
			return i
		}
	}
	return r.suspect
}

// nextLimit returns how little to ask of the server once it has refused a step. Newest
// is the generation that the scheduler sees. Lossy is set if the slice cannot be made
// again as it was, because the server drops fields that its pool is unsafe without.
func (r *refusals) nextLimit(limit target.Limit, step plan.Step, newest int64, lossy bool) target.Limit {
	old := step.Old
	offersNothing := old == nil || old.Generation < newest || len(old.Body.Devices())+len(old.Body.CounterSets()) == 0
	cannotStay := offersNothing && (limit >= target.Unchanged || lossy)
	switch {
	case limit < target.NoNewTaints && !r.steps[refusalKey(step)].inferred: // A 5xx costs no device.
		return target.NoNewTaints
	case (cannotStay || limit == target.Unchanged) && limit < target.NoTaints && step.Body.Features().Has(feature.Taints):
		return target.NoTaints
	case cannotStay:
		return target.Empty
	default:
		return max(limit, target.Unchanged)
	}
}

func (r *refusals) has(step plan.Step) bool {
	_, refused := r.steps[refusalKey(step)]
	return refused
}

// in returns the refusals of a plan's steps.
func (r *refusals) in(p plan.Plan) (faults []fault.Refused) {
	if len(r.steps) == 0 {
		return nil
	}
	for _, step := range p.Steps() {
		if refused, ok := r.steps[refusalKey(step)]; ok {
			refused.Slice = step.Index
			faults = append(faults, refused.Refused)
		}
	}
	return faults
}

// hurry shortens the pause to at most some doublings of what bad news may wait.
func (r *refusals) hurry(doublings int, now time.Time) {
	soon := now.Add(jitter.UpTo(workqueue.UrgentRetry << min(doublings, 10)))
	if r.retryAt.After(soon) {
		r.retryAt = soon
	}
}

func (r *refusals) due(now time.Time) bool { return isDue(r.retryAt, now) }

// retry forgets what was refused.
func (r *refusals) retry() {
	if r.retryAt.IsZero() {
		return
	}
	clear(r.steps)
	clear(r.devices)
	r.retryAt = time.Time{}
	r.changes++
}

// reset is for when the pool is published with nothing refused.
func (r *refusals) reset() {
	r.retry()
	r.suspect, r.culprits, r.rounds = -1, [2]body.Key{}, 0
}

// keepOnly forgets the refusals of content that is no longer wanted.
func (r *refusals) keepOnly(keys sets.Set[body.Key], wanted func(device string) *body.Device) {
	maps.DeleteFunc(r.steps, func(key body.Key, _ refusal) bool { return !keys.Has(key) })
	maps.DeleteFunc(r.devices, func(name string, _ []target.Refusal) bool { return wanted(name) == nil })
}
