package simulation

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/slicekeeper/slicekeeper/internal/testcluster/scheduler"
)

// harm is a way in which the offer can be wrong about a part.
type harm string

const (
	busyOnOffer         harm = "on offer, though a pod has its hardware"
	missingOnOffer      harm = "on offer, though it is missing"
	sickOnOffer         harm = "on offer, though it is sick"
	unpreparableOnOffer harm = "on offer, though no kubelet can prepare it"
	healthyOffOffer     harm = "off offer, though it is healthy and free"
)

var harms = []harm{busyOnOffer, missingOnOffer, sickOnOffer, unpreparableOnOffer, healthyOffOffer}

// repairDelay is the default SyncDelay, up to which both publishers put off undoing another's write.
const repairDelay = 30 * time.Second

type harmedPart struct {
	harm harm
	part part
}

// nodeJudge follows what the scheduler of the story's own release could allocate.
type nodeJudge struct {
	*nodeStory
	// lenient is set for upstream, whose harms are only counted.
	lenient bool

	// mu guards what the server's goroutines use.
	mu     sync.Mutex
	slices map[string]*resourceapi.ResourceSlice
	// unseen has each stored state since the last look.
	unseen [][]*resourceapi.ResourceSlice
	writes int

	scheduler scheduler.Scheduler
	offer     sets.Set[part]
	// since is when each harm began to have no excuse.
	since map[harmedPart]time.Time
	// contestedAt is when the disk last kept two pods from agreeing on a writer.
	contestedAt time.Time
	// disputedAt is when it last made them disagree about a part's health.
	disputedAt map[part]time.Time
	// seconds adds up each harm over parts and time, and each excuse for a healthy part, until counted.
	seconds map[string]float64
	counted time.Time
}

func newNodeJudge(s *nodeStory) *nodeJudge {
	node := &corev1.Node{}
	node.Name = nodeName
	return &nodeJudge{
		nodeStory: s, slices: map[string]*resourceapi.ResourceSlice{}, scheduler: scheduler.Scheduler{Release: s.cluster.Release, Node: node},
		since: map[harmedPart]time.Time{}, disputedAt: map[part]time.Time{}, seconds: map[string]float64{}, counted: time.Now(),
	}
}

func (j *nodeJudge) stored(event watch.EventType, slice *resourceapi.ResourceSlice) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.trace.logf("  %s %s", event, summary(slice))
	j.slices[slice.Name] = slice
	if event == watch.Deleted {
		delete(j.slices, slice.Name)
	}
	j.writes++
	j.unseen = append(j.unseen, slices.Concat(poolIn(j.slices, gpuPool), poolIn(j.slices, nicPool)))
}

func (j *nodeJudge) published(p part) bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.ContainsFunc(poolIn(j.slices, p.pool).Devices(), named(p.name))
}

// look judges each state that has been stored since the last time, and the present one.
func (j *nodeJudge) look() {
	j.mu.Lock()
	states := j.unseen
	j.unseen = nil
	j.mu.Unlock()
	if !j.lenient {
		for _, state := range states[:max(0, len(states)-1)] {
			j.schedule(state)
			j.check()
		}
	}

	switch {
	case len(states) > 0:
		j.schedule(states[len(states)-1])
	case !slices.EqualFunc(j.scheduler.InUse, j.allocated(), func(r resourceapi.DeviceRequestAllocationResult, c *nodeClaim) bool { return r.Device == c.part.name }):
		j.schedule(j.scheduler.Slices)
	}
	j.check()
}

func (j *nodeJudge) schedule(state []*resourceapi.ResourceSlice) {
	j.scheduler.Slices, j.scheduler.InUse = state, nil
	for _, c := range j.allocated() {
		j.scheduler.InUse = append(j.scheduler.InUse, c.result())
	}
	offered, err := j.scheduler.Offered(context.Background())
	require.NoError(j.t, err)
	j.offer = sets.New[part]()
	for _, p := range parts {
		if slices.Contains(offered, scheduler.Device{Driver: driverName, Pool: p.pool, Name: p.name}) {
			j.offer.Insert(p)
		}
	}
}

func (j *nodeJudge) check() {
	if _, writes := j.disk.works(); !writes && len(j.processes()) > 1 {
		j.contestedAt = time.Now()
	}
	elapsed, since := time.Since(j.counted).Seconds(), map[harmedPart]time.Time{}
	for _, p := range parts {
		if len(j.processes()) > 1 && j.reportInDoubt(p) {
			j.disputedAt[p] = time.Now()
		}
		for _, h := range harms {
			if !j.suffers(p, h) {
				continue
			}
			j.seconds[string(h)] += elapsed
			if excuse := j.excuse(p, h); excuse != "" {
				j.seconds[fmt.Sprintf("%s: %s", h, excuse)] += elapsed
				continue
			}
			began, known := j.since[harmedPart{h, p}]
			if !known {
				began = time.Now()
			}
			since[harmedPart{h, p}] = began
			if bound := j.bound(p, h); !j.lenient && time.Since(began) >= bound {
				j.trace.failf("%s has been %s, for %v", p, h, bound)
			}
		}
	}
	j.since, j.counted = since, time.Now()
}

// busy reports whether a part does not fit beside those of some claims.
func busy(p part, claims []*nodeClaim) bool {
	return slices.ContainsFunc(claims, func(c *nodeClaim) bool { return c.part.overlaps(p) })
}

// suffers goes by the hardware and the scheduler alone.
func (j *nodeJudge) suffers(p part, h harm) bool {
	if j.offer.Has(p) == (h == healthyOffOffer) {
		return false
	}
	switch h {
	case busyOnOffer:
		return busy(p, j.allocated())
	case missingOnOffer:
		return j.rig.missing(p)
	case sickOnOffer:
		return j.rig.sick(p)
	case unpreparableOnOffer:
		return !slices.ContainsFunc(j.processes(), func(p *process) bool { return p.connected.Load() })
	default:
		return !j.rig.missing(p) && !j.rig.sick(p) && !busy(p, j.allocated())
	}
}

// bound returns how long a harm may last without an excuse.
func (j *nodeJudge) bound(p part, h harm) time.Duration {
	switch {
	case h == busyOnOffer:
		return 0
	case h == healthyOffOffer && time.Since(j.contestedAt) < repairDelay+deadline,
		h == sickOnOffer && time.Since(j.disputedAt[p]) < repairDelay+deadline:
		return repairDelay + deadline
	case len(j.pods) > 1 || time.Since(j.rolledAt) < 2*deadline: // It may take a handover.
		return 2 * deadline
	default:
		return deadline
	}
}

// expectQuiet lets time pass on a node that has settled.
func (j *nodeJudge) expectQuiet(d time.Duration) {
	writes := func() int {
		j.mu.Lock()
		defer j.mu.Unlock()
		return j.writes
	}
	before, idle := writes(), !slices.ContainsFunc(j.claims, func(c *nodeClaim) bool { return c.preparedFor != c.consumer || c.deleted })
	j.pass(d)
	// Each pool may yet lose a missing device, whose claim is looked up once a minute.
	if idle && !j.lenient && writes() > before+2 {
		j.trace.failf("the plugin goes on writing")
	}
}
