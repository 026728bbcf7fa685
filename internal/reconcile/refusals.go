package reconcile

import (
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/slicekeeper/slicekeeper/internal/apiclient"
	"github.com/slicekeeper/slicekeeper/internal/body"
	"github.com/slicekeeper/slicekeeper/internal/fault"
	"github.com/slicekeeper/slicekeeper/internal/jitter"
	"github.com/slicekeeper/slicekeeper/internal/plan"
	"github.com/slicekeeper/slicekeeper/internal/target"
	"github.com/slicekeeper/slicekeeper/internal/workqueue"
)

// maxRefusalDoublings bounds the pause after a refusal at 8 times SyncDelay.
const maxRefusalDoublings = 3

// refusals is what the server will not take. It goes by content, so it survives
// new input, and is all tried again after a pause.
type refusals struct {
	firstPause time.Duration

	steps   map[body.Key]fault.Refused // by refusalKey
	devices target.Refusals
	// probe is the refusal of the probe for the server's layout.
	probe error
	// suspect is the position of the input's slice that was last refused without a
	// dry run to warn of it, or -1. It outlasts the pause.
	suspect int

	// changes counts what was learnt and forgotten.
	changes int
	// rounds counts the pauses in a row, and retryAt is the end of the current one.
	rounds  int
	retryAt time.Time
}

func newRefusals(syncDelay time.Duration) refusals {
	return refusals{firstPause: max(syncDelay, time.Second), steps: map[body.Key]fault.Refused{}, devices: target.Refusals{}, suspect: -1}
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
func (r *refusals) add(step plan.Step, err error) {
	r.steps[refusalKey(step)] = refusedStep(step, err)
	for position, reason := range apiclient.BlamedDevices(err, step.Body) {
		device := step.Body.Devices()[position]
		// Two are enough: the submitted device, and its last good copy.
		earlier := r.devices[device.Name]
		r.devices[device.Name] = append(earlier[max(0, len(earlier)-1):], target.Refusal{Device: device, Reason: reason})
	}
	r.learnt()
}

func (r *refusals) addProbe(err error) {
	r.probe = err
	r.learnt()
}

func (r *refusals) learnt() {
	if r.changes++; r.retryAt.IsZero() {
		r.retryAt = time.Now().Add(jitter.UpTo(r.firstPause << min(r.rounds, maxRefusalDoublings)))
		r.rounds++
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
			faults = append(faults, refused)
		}
	}
	return faults
}

// hurry shortens the pause to at most some doublings of what bad news may wait.
func (r *refusals) hurry(doublings int) {
	if soon := time.Now().Add(jitter.UpTo(workqueue.UrgentRetry << min(doublings, 10))); r.retryAt.After(soon) {
		r.retryAt = soon
	}
}

func (r *refusals) due() bool { return !r.retryAt.IsZero() && !time.Now().Before(r.retryAt) }

// retry forgets what was refused.
func (r *refusals) retry() {
	if r.retryAt.IsZero() {
		return
	}
	clear(r.steps)
	clear(r.devices)
	r.probe, r.retryAt = nil, time.Time{}
	r.changes++
}

// reset is for when the pool is published with nothing refused.
func (r *refusals) reset() {
	r.retry()
	r.suspect, r.rounds = -1, 0
}

// keepOnly forgets the refusals of content that is no longer wanted.
func (r *refusals) keepOnly(keys sets.Set[body.Key], wanted func(device string) *body.Device) {
	maps.DeleteFunc(r.steps, func(key body.Key, _ fault.Refused) bool { return !keys.Has(key) })
	maps.DeleteFunc(r.devices, func(name string, _ []target.Refusal) bool { return wanted(name) == nil })
}
