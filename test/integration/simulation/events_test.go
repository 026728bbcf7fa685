package simulation

import (
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/slicekeeper/slicekeeper/internal/testcluster/memserver"
)

// These are the actions that befall a driver.

func (s *story) wipe() {
	// The stored slices depend on the publisher, so they must not use up the story's own draws.
	all, dice := oneIn(s.rand, 2), s.chance.of("wipe")
	s.trace.logf("slices are wiped, all of them: %t", all)
	for _, slice := range s.server.Slices() {
		if all || oneIn(dice, 2) {
			_, _ = s.server.Apply(memserver.Request{Verb: "delete", Name: slice.Name}) // The publisher may be faster.
			time.Sleep(delay(dice, 20*time.Millisecond))
		}
	}
}

func (s *story) outage() {
	err := pick(s.rand, apierrors.NewTooManyRequests("busy", 0), apierrors.NewTooManyRequests("busy", 1), apierrors.NewInternalError(errors.New("down")))
	length := pick(s.rand, 200*time.Millisecond, 3*time.Second, 40*time.Second)
	s.trace.logf("for %s all requests get: %v", length, err)
	s.network.change(func(c *conditions) { c.outage, c.outageEnd = err, time.Now().Add(length) })
	over := s.leeway.hinder()
	s.network.late.Go(func() {
		time.Sleep(length)
		over()
	})
}

func (s *story) changeLossRate() {
	rate := pick(s.rand, 0, 0.05, 0.3)
	s.trace.logf("%.0f%% of writes meet a fault", 100*rate)
	s.network.change(func(c *conditions) { c.lossRate = rate })
}

func (s *story) changePolicy(change func(*policy)) {
	s.network.change(func(c *conditions) {
		change(&c.policy)
		c.policySince = time.Now()
	})
	s.trace.logf("admission is now %+v", s.network.current().policy)
	s.witness.told()
}

func (s *story) ban() {
	id, _ := s.anyDevice()
	s.changePolicy(func(p *policy) { p.banned = pick(s.rand, id.device, "") })
}

func (s *story) breakWebhook() {
	id, _ := s.anyDevice()
	s.changePolicy(func(p *policy) { p.unreachable = pick(s.rand, id.device, "") })
}

func (s *story) stripCounters() {
	id, _ := s.anyDevice()
	s.changePolicy(func(p *policy) { p.uncharged = pick(s.rand, id.device, "") })
}

func (s *story) togglePolicy() {
	s.changePolicy(func(p *policy) {
		setting := pick(s.rand, &p.refusesDryRuns, &p.refusesTaints, &p.labels, &p.stripsTaint)
		*setting = !*setting
	})
}

// flipGate restarts the API server and the scheduler with another setting.
func (s *story) flipGate() {
	gate := pick(s.rand, gates...)
	s.cluster = s.cluster.with(gate, !s.cluster.Enabled(gate))
	s.trace.logf("the cluster is now %s", s.cluster)
	s.server.SetRules(s.cluster)
	s.witness.told()
	s.server.BreakWatches()
}

func (s *story) breakWatch() {
	s.trace.logf("the watch breaks")
	s.server.BreakWatches()
}

// restart leaves the requests of the old instance in flight.
func (s *story) restart() {
	s.trace.logf("the driver stops")
	defer s.leeway.hinder()()
	s.stop()
	if oneIn(s.rand, 3) {
		s.wipe()
	}
	s.start()
}
