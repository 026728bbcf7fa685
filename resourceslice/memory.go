package resourceslice

import (
	"maps"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/slicekeeper/slicekeeper/internal/body"
	"github.com/slicekeeper/slicekeeper/internal/plan"
	"github.com/slicekeeper/slicekeeper/internal/workqueue"
)

// memory is what one sync of a pool leaves for the next. All of it can be lost
// in a crash at the price of a few requests.
type memory struct {
	observed bool
	// highest is the highest revision seen, which a wipe would take away.
	highest plan.Revision
	// usable is the content of the pool when it was last complete or absent. It
	// is not known if the pool has been incomplete from the start.
	usable         []body.Body
	usableRevision plan.Revision
	usableKnown    bool

	// raise asks for a new generation, which then becomes minGeneration.
	raise         bool
	minGeneration int64
	submittedAt   time.Time

	// accepted holds the content that the server has taken, by key. The value
	// is what it stored instead, or nil if it stored the same.
	accepted map[string]*body.Body
	// trusted is set once a difference between wanted and stored content cannot
	// be due to fields that the server dropped for an earlier instance.
	trusted bool

	// stale is set if the view has to be refreshed before the next plan.
	stale  bool
	doubts []doubt
	// unseen is the content of former doubts, which that refresh may turn up.
	unseen []body.Body
	// setbacks counts syncs in a row that failed for reasons that are usually routine.
	setbacks  int
	notBefore time.Time

	attempt attempt
	// refusals counts the attempts in a row that were refused.
	refusals int

	pacing pacing
	damper workqueue.Damper
}

// attempt is one try at publishing a revision on one server.
type attempt struct {
	revision, epoch uint64
	// expires is when to try again what was refused or dropped.
	expires time.Time

	fallback fallback
	refusal  error
	// rejected holds the devices of an inventory that the server finds invalid.
	rejected map[string]string
	// vacated holds the positions of slices that can only be stored empty.
	vacated sets.Set[int]
}

// fallback is how much of a pool's input has been given up on.
type fallback int

const (
	publishAll fallback = iota
	// holdWithTaints keeps the published devices, with the input's removals and taints.
	holdWithTaints
	// holdWithoutTaints removes the devices that it cannot taint.
	holdWithoutTaints
	leaveAlone
)

// renewAttempt starts over if the input, or perhaps the server, has changed.
func (j *job) renewAttempt() {
	old := j.attempt
	retry := old.epoch != j.epoch || !old.expires.IsZero() && !time.Now().Before(old.expires)
	if !retry && old.revision == j.revision {
		return
	}
	j.attempt = attempt{revision: j.revision, epoch: j.epoch}
	if old.revision != j.revision {
		j.refusals = 0
	}
	if !retry && old.refusal == nil {
		j.attempt.expires = old.expires // Or a busy pool would never ask about dropped fields again.
	}
	if retry {
		known := len(j.accepted)
		maps.DeleteFunc(j.accepted, func(_ string, stored *body.Body) bool { return stored != nil })
		if len(j.accepted) < known {
			j.trusted, j.pacing.achieved = false, false
		}
	}
}

// observe takes the pool's slices from the view.
func (j *job) observe() {
	all, version := j.c.view.Pool(j.pool.name)
	j.own, j.foreign, j.seen = nil, nil, version
	for _, slice := range all {
		if j.c.scope.Owns(&slice.Meta, j.input != nil) {
			j.own = append(j.own, slice)
		} else {
			j.foreign = append(j.foreign, slice)
		}
	}
	j.newest = plan.Newest(j.own)

	if len(j.newest) > 0 {
		j.saw(j.newest[0].Revision)
	}
	switch {
	case plan.Complete(j.newest):
		j.usable, j.usableRevision, j.usableKnown = plan.Bodies(j.newest), j.newest[0].Revision, true
	case len(j.own) == 0 && (!j.observed || j.input.wantsNoSlice()):
		j.usable, j.usableRevision, j.usableKnown = nil, plan.Revision{}, true
	}
	if !j.observed {
		j.observed, j.pacing.generation = true, j.highest.Generation
	}
	if j.raise {
		j.raise, j.minGeneration = false, j.highest.Generation+1
	}
}

func (m *memory) saw(revision plan.Revision) {
	if revision.Generation >= m.highest.Generation {
		m.highest = revision
	}
}

// learn records what the server made of some content, and reports whether it differs.
func (m *memory) learn(sent, stored body.Body) (altered bool) {
	if m.accepted == nil {
		m.accepted = map[string]*body.Body{}
	}
	if sent.Equivalent(stored) {
		m.accepted[sent.Key()] = nil
		return false
	}
	// The server sets the time of a taint anew for each request.
	spec := stored.Decode()
	for _, device := range spec.Devices {
		for i := range device.Taints {
			device.Taints[i].TimeAdded = nil
		}
	}
	timeless := body.Encode(spec)
	m.accepted[sent.Key()] = &timeless
	return true
}

// keepOnly forgets all content but that which is now stored.
func (m *memory) keepOnly(bodies []body.Body) {
	accepted := make(map[string]*body.Body, len(bodies))
	for _, b := range bodies {
		accepted[b.Key()] = m.accepted[b.Key()]
	}
	m.accepted = accepted
}
