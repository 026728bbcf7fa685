package simulation

import (
	"flag"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

var wantedTwins = flag.Int64("twins", 100, "how many stories TestTwin plays with both publishers")

// settleTime is longer than the longest backoff of either publisher.
const settleTime = 20 * time.Minute

// twinActions adds what may cost a publisher healthy devices for good.
var twinActions = slices.Concat(actions, []action{
	(*story).resize, (*story).resize, (*story).flipGate, (*story).flipGate,
	(*story).breakWebhook, (*story).stripCounters, (*story).togglePolicy, (*story).togglePolicy,
})

// TestTwin plays each story with the library and with upstream's controller.
func TestTwin(t *testing.T) {
	var mu sync.Mutex
	var ours, theirs figures
	stories := forEachSeed(func(played int64) bool { return played < *wantedTwins }, func(seed uint64) bool {
		twin := measure(t, seed, newUpstream)
		a := audit(t, seed, newLibrary, twin.offers)
		mu.Lock()
		defer mu.Unlock()
		ours.add(a.total, 1)
		theirs.add(twin.total, 1)
		return assert.Empty(t, a.trace.violation, "seed %d\n%s", seed, a.trace)
	})
	t.Logf("%d stories from seed %d\nslicekeeper %s\nupstream    %s", stories, *firstSeed, ours, theirs)
}

// settlePoint is a time at which a publisher has done all that it will.
type settlePoint struct {
	round int
	// hampered is set while the policies and defects last that the story has led to.
	hampered bool
}

// twinPlot plays rounds of actions. Each ends with both kinds of settle point.
func (s *story) twinPlot(settled func(settlePoint)) {
	settle := func(point settlePoint) {
		time.Sleep(settleTime)
		s.witness.tick()
		settled(point)
	}
	for round := 0; round < rounds && !s.trace.failed(); round++ {
		s.act(actionsPerRound, twinActions)
		s.trace.logf("faults end")
		s.network.change(func(c *conditions) { c.lossRate = 0 })
		settle(settlePoint{round: round, hampered: true})

		s.changePolicy(func(p *policy) { *p = policy{} })
		s.mend()
		s.submitf("all defects are mended")
		if oneIn(s.rand, 2) {
			s.restart()
		}
		settle(settlePoint{round: round})
		s.caughtUp()
	}
}

// record is how a story went with one publisher.
type record struct {
	total figures
	// offers holds what was on offer at each settle point.
	offers map[settlePoint]offer
}

func measure(t *testing.T, seed uint64, newPublisher func(setup) publisher) record {
	r := record{offers: map[settlePoint]offer{}}
	synctest.Test(t, func(t *testing.T) {
		m := newMeter(newStory(t, seed, newPublisher))
		m.play(m, func() { m.twinPlot(func(point settlePoint) { r.offers[point] = m.currentOffer() }) })
		r.total = m.total
	})
	return r
}

// audit plays a story, and demands every healthy device of the publisher. That is
// more than its twin has offered, whose runs do not replay and so decide no verdict.
func audit(t *testing.T, seed uint64, newPublisher func(setup) publisher, twin map[settlePoint]offer) (a *auditor) {
	synctest.Test(t, func(t *testing.T) {
		a = newAuditor(newStory(t, seed, newPublisher))
		a.play(a, func() {
			a.twinPlot(func(point settlePoint) {
				a.check(twin[point])
				if !point.hampered {
					a.compareWithFresh(a.freshOffer())
					a.skip() // The twin has not spent that time.
				}
			})
		})
	})
	return a
}

// freshOffer returns what a new instance makes of the driver's state on a new cluster.
func (s *story) freshOffer() (fresh offer) {
	other := newStory(s.t, 0, s.newPublisher)
	other.cluster, other.driver = s.cluster, s.driver
	m := newMeter(other)
	other.play(m, func() {
		time.Sleep(time.Minute) // Under its rate limit, 100 slices take 20 s.
		fresh = m.currentOffer()
	})
	return fresh
}
