package simulation

import (
	"slices"
	"time"
)

// nodeExcuse is a reason for a harm. The judge finds it true from the story, and never asks the plugin.
type nodeExcuse struct {
	reason string
	holds  func(*nodeStory, part) bool
}

var (
	noDriver  = nodeExcuse{"no working pod has submitted a scan", (*nodeStory).lacksDriver}
	lostNews  = nodeExcuse{"the disk has kept a report from a process", (*nodeStory).reportInDoubt}
	noKubelet = nodeExcuse{"the kubelet has no working pod", (*nodeStory).lacksKubelet}
)

// nodeExcuses is the closed list of docs/guarantees.md.
var nodeExcuses = map[harm][]nodeExcuse{
	busyOnOffer:    {{"it went before Prepare, or the disk has kept its claim from a process", (*nodeStory).cannotBeKept}},
	missingOnOffer: {noDriver},
	sickOnOffer:    {noDriver, lostNews},
	unpreparableOnOffer: {
		noDriver,
		{"a pod still waits for the kubelet", (*nodeStory).awaitsKubelet},
		{"one of two pods cannot tell the other that it has no kubelet", (*nodeStory).cannotAgree},
	},
	healthyOffOffer: {
		noDriver, noKubelet, lostNews,
		{"its taint flaps", (*nodeStory).flaps},
		{"a running release finds fault with it", (*nodeStory).suspects},
		{"the server drops taints, and a partition of its GPU needs one", (*nodeStory).goesAlong},
		{"pods have overcommitted a GPU of its pool", (*nodeStory).overcommitted},
	},
}

func (s *nodeStory) excuse(p part, h harm) string {
	for _, e := range nodeExcuses[h] {
		if e.holds(s, p) {
			return e.reason
		}
	}
	return ""
}

func (p *process) publishes() bool { return p.flaw.works() && p.scanned }

func (s *nodeStory) lacksDriver(part) bool {
	return !slices.ContainsFunc(s.processes(), (*process).publishes)
}

// lacksKubelet does not hold while a pod that has had a kubelet is bound to be patient.
func (s *nodeStory) lacksKubelet(part) bool {
	return !slices.ContainsFunc(s.processes(), func(p *process) bool { return p.publishes() && time.Since(p.heardAt) < kubeletPatience-time.Second })
}

// awaitsKubelet holds for ever in a pod that has neither heard from one nor a timeout.
func (s *nodeStory) awaitsKubelet(part) bool {
	return slices.ContainsFunc(s.processes(), func(p *process) bool {
		if p.heardAt.IsZero() {
			return s.registrationTimeout == 0 || time.Since(p.started) < s.registrationTimeout
		}
		return time.Since(p.heardAt) < kubeletPatience
	})
}

// cannotAgree holds if a pod cannot leave a note, or cannot read from the Node that its kubelet should be connected.
func (s *nodeStory) cannotAgree(part) bool {
	_, writes := s.disk.works()
	running := s.processes()
	return len(running) > 1 && (!writes || slices.ContainsFunc(running, func(p *process) bool { return p.flaw == noRoute }))
}

func (s *nodeStory) cannotBeKept(p part) bool {
	return !busy(p, slices.DeleteFunc(s.allocated(), func(c *nodeClaim) bool { return c.news == nil }))
}

func (s *nodeStory) reportInDoubt(p part) bool {
	return s.rig.finds(p, func(f finding) bool { return s.inDoubt(f.news) })
}

func (s *nodeStory) flaps(p part) bool { return s.rig.finds(p, finding.flaps) }

func (s *nodeStory) suspects(p part) bool {
	return slices.ContainsFunc(s.processes(), func(p *process) bool { return p.flaw == falseAlarms }) &&
		slices.ContainsFunc(betaCheckups, func(c checkup) bool { return c.concerns(p) })
}

func (s *nodeStory) goesAlong(p part) bool {
	return !s.cluster.Enabled(taintsGate) && slices.ContainsFunc(parts, func(other part) bool {
		return other.linkedTo(p) && (s.rig.sick(other) || s.flaps(other) || s.reportInDoubt(other))
	})
}

// overcommitted takes an excused harm to come about. The scheduler then allocates no partition of the pool.
func (s *nodeStory) overcommitted(p part) bool {
	claims := s.allocated()
	for i, c := range claims {
		if p.gpu != "" && busy(c.part, claims[:i]) {
			return true
		}
	}
	return false
}
