package simulation

import (
	"math/rand/v2"
	"slices"
	"time"
)

// maxClaims is as many as the plugin looks up every 3 s.
const maxClaims = 3

// nodeActions has the likelier ones more than once.
var nodeActions = []func(*nodeStory, *rand.Rand){
	(*nodeStory).changeHealth, (*nodeStory).changeHealth, (*nodeStory).changeHealth, (*nodeStory).flap,
	(*nodeStory).losePart, (*nodeStory).losePart, (*nodeStory).regainParts,
	(*nodeStory).schedulePod, (*nodeStory).schedulePod, (*nodeStory).schedulePod, (*nodeStory).schedulePod,
	(*nodeStory).passClaimOn, (*nodeStory).deleteClaim, (*nodeStory).deleteClaim,
	(*nodeStory).toggleKubelet, (*nodeStory).toggleKubelet, (*nodeStory).restartContainer, (*nodeStory).restartContainer,
	(*nodeStory).roll, (*nodeStory).roll, (*nodeStory).roll, (*nodeStory).reboot, (*nodeStory).changeDisk, (*nodeStory).changeDisk,
}

func (s *nodeStory) changeHealth(r *rand.Rand) { s.flip(pick(r, checkups...)) }

func (s *nodeStory) flap(r *rand.Rand) {
	c := pick(r, checkups...)
	for range 6 + r.IntN(4) {
		s.flip(c)
		s.pass(delay(r, 2*time.Second))
	}
}

// flip makes hardware sick, or well again. An event that no driver hears is nothing that a plugin could act on.
func (s *nodeStory) flip(c checkup) {
	running, sick := s.processes(), !s.rig.findings[c].sick
	var n *news
	if c.source == eventSource {
		if len(running) == 0 {
			return
		}
		n = s.newsFor(running...)
	}
	s.trace.logf("%s: sick %t", c, sick)
	s.rig.find(c, sick, n)
	for _, p := range running {
		p.plugin.report(c, sick)
	}
}

// losePart prefers one that is in use. Half of the time, a partition takes its whole GPU along.
func (s *nodeStory) losePart(r *rand.Rand) {
	lost, whole := pick(r, parts...), oneIn(r, 2)
	if c := s.anyClaim(r); c != nil && !oneIn(r, 3) {
		lost = c.part
	}
	for _, p := range parts {
		if p == lost || whole && p.linkedTo(lost) {
			s.trace.logf("%s falls off the bus", p)
			s.rig.fallen.Insert(p)
		}
	}
}

func (s *nodeStory) regainParts(*rand.Rand) {
	s.trace.logf("all parts are back on the bus")
	clear(s.rig.fallen)
}

func (s *nodeStory) allocated() []*nodeClaim {
	return slices.DeleteFunc(slices.Clone(s.claims), func(c *nodeClaim) bool { return c.deleted })
}

func (s *nodeStory) anyClaim(r *rand.Rand) *nodeClaim {
	if claims := s.allocated(); len(claims) > 0 {
		return pick(r, claims...)
	}
	return nil
}

// schedulePod takes whatever is on offer.
func (s *nodeStory) schedulePod(r *rand.Rand) {
	offered := slices.DeleteFunc(slices.Clone(parts), func(p part) bool { return !s.judge.offer.Has(p) })
	if len(offered) == 0 || len(s.claims) >= maxClaims {
		return
	}
	c := &nodeClaim{name: s.newName("claim"), part: pick(r, offered...), consumer: 1, failures: pick(r, 0, 0, 1, 4)}
	s.trace.logf("%s gets %s", c.name, c.part)
	s.claims = append(s.claims, c)
	s.storedClaims.Store(c.name, c.object())
}

func (s *nodeStory) passClaimOn(r *rand.Rand) {
	if c := s.anyClaim(r); c != nil && c.preparedFor == c.consumer {
		s.trace.logf("%s passes to the next pod", c.name)
		c.consumer++
		s.storedClaims.Store(c.name, c.object())
	}
}

// deleteClaim is by force half of the time. The kubelet then unprepares it much later, if it has prepared it at all.
func (s *nodeStory) deleteClaim(r *rand.Rand) {
	c, wait := s.anyClaim(r), pick(r, 0, 2*time.Minute)
	if c == nil {
		return
	}
	s.trace.logf("%s is deleted, and unprepared after %v", c.name, wait)
	c.deleted, c.callAt = true, time.Now().Add(wait)
	s.storedClaims.Delete(c.name)
}

// toggleKubelet stops it for good or for a while, or starts it.
func (s *nodeStory) toggleKubelet(r *rand.Rand) {
	if s.kubelet.running {
		s.stopKubelet()
		if oneIn(r, 2) {
			return
		}
		s.pass(delay(r, time.Minute))
	}
	s.startKubelet()
}

func (s *nodeStory) restartContainer(r *rand.Rand) {
	pod, killed := pick(r, s.pods...), oneIn(r, 2)
	s.trace.logf("the container of %s ends: killed %t", pod.name, killed)
	s.end(pod, killed)
	pod.startAt = time.Now().Add(delay(r, pick(r, time.Second, 10*time.Second, 45*time.Second)))
}

// roll begins a rollout, finishes it, or rolls it back.
func (s *nodeStory) roll(r *rand.Rand) {
	switch {
	case len(s.pods) == 1:
		s.addPod(pick(r, flawless, flawless, falseAlarms, falseAlarms, invalidDevices, noRoute, noWriteRight, wrongRegistry))
	case s.pods[1].flaw.works() && !oneIn(r, 3):
		s.removePod(0)
	case oneIn(r, 2):
		s.removePod(1)
	}
}

func (s *nodeStory) reboot(r *rand.Rand) {
	s.trace.logf("the node loses power")
	s.stopKubelet()
	down := delay(r, 20*time.Second)
	for _, pod := range s.pods {
		s.end(pod, true)
		pod.startAt = time.Now().Add(down + nodeStep + delay(r, 5*time.Second))
	}
	s.boots++
	s.rig.reset()
	for _, c := range s.claims {
		c.preparedFor = 0
	}
	s.pass(down)
	s.startKubelet()
}

func (s *nodeStory) changeDisk(r *rand.Rand) {
	s.setDisk(pick(r, diskFine, diskFine, diskSlow, diskHung, diskFull))
}
