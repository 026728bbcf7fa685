package simulation

import (
	"flag"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/slicekeeper/slicekeeper/internal/testcluster/memserver"
	"github.com/slicekeeper/slicekeeper/resourceslice"
)

var (
	wantedStates  = flag.Int64("states", 30_000, "how many stored states TestSimulation judges")
	wantedReplays = flag.Int64("replays", 15, "how many stories TestReplay plays twice")
)

const rounds, actionsPerRound = 4, 12

// TestSimulation plays stories until it has judged enough states.
func TestSimulation(t *testing.T) {
	var states atomic.Int64
	stories := forEachSeed(func(int64) bool { return states.Load() < *wantedStates }, func(seed uint64) bool {
		j := simulate(t, seed)
		states.Add(int64(j.states))
		return assert.Empty(t, j.trace.violation, "seed %d\n%s", seed, j.trace)
	})
	t.Logf("%d stored states in %d stories from seed %d", states.Load(), stories, *firstSeed)
}

// TestReplay expects a seed to fix every write and its time, and so the verdict.
func TestReplay(t *testing.T) {
	forEachSeed(func(played int64) bool { return played < *wantedReplays }, func(seed uint64) bool {
		return assertSame(t, seed, simulate(t, seed).trace.lines, simulate(t, seed).trace.lines) &&
			assertSame(t, seed, audit(t, seed, newLibrary, nil).trace.lines, audit(t, seed, newLibrary, nil).trace.lines)
	})
}

// assertSame shows two traces up to their first difference.
func assertSame(t *testing.T, seed uint64, first, second []string) bool {
	for i := range min(len(first), len(second)) {
		if first[i] != second[i] {
			from := max(0, i-*traceLines)
			return assert.Equal(t, strings.Join(first[from:i+1], "\n"), strings.Join(second[from:i+1], "\n"), "seed %d", seed)
		}
	}
	return assert.Len(t, second, len(first), "seed %d", seed)
}

func simulate(t *testing.T, seed uint64) (j *judge) {
	synctest.Test(t, func(t *testing.T) {
		s := newStory(t, seed, newLibrary)
		j = newJudge(s)
		s.play(j, func() {
			for round := 0; round < rounds && !s.trace.failed(); round++ {
				s.act(actionsPerRound, actions)
				j.converge()
			}
		})
	})
	return j
}

// converge ends all faults and defects, and expects the last input to be stored for good.
func (j *judge) converge() {
	j.trace.logf("faults end")
	j.network.change(func(c *conditions) { c.lossRate = 0 })
	j.changePolicy(func(p *policy) { *p = policy{} })
	j.pass(2 * deadline)
	j.mend()
	j.submitf("all defects are mended")
	j.network.late.Wait()
	j.pass(2 * deadline)
	time.Sleep(5 * time.Minute)

	j.server.TakeRequests()
	time.Sleep(15 * time.Minute)
	if slices.ContainsFunc(j.server.TakeRequests(), memserver.Request.IsWrite) {
		j.trace.failf("the library goes on writing")
	}
	for _, name := range poolNames {
		status := j.publisher.status(name)
		if problem := j.divergence(name, status); problem != "" {
			j.trace.failf("pool %s does not converge: %s; its status is %+v", name, problem, status)
		}
	}
	j.forgetOldInputs()
	j.caughtUp()
}

func (j *judge) divergence(name string, status resourceslice.PoolStatus) string {
	j.mu.Lock()
	defer j.mu.Unlock()
	stored, p := j.pool(name), j.driver.pools[name]
	switch {
	case p.removed && len(stored) == 0:
		return ""
	case p.removed || !stored.Complete() || len(stored) != len(stored.Newest()):
		return fmt.Sprintf("it has %d slices", len(stored))
	case status.State != resourceslice.StatePublished && status.State != resourceslice.StateDegraded:
		return "it is not published"
	}

	offerable, offered := j.driver.offerable(), onOffer(stored)
	// A server that lacks a feature can cost healthy partitions their place.
	allPartitions := j.cluster.Enabled(countersGate) && !slices.ContainsFunc(p.present(), func(d device) bool {
		return len(d.units) > 0 && (d.group != "" && !j.cluster.Enabled(groupsGate) || !j.cluster.Enabled(taintsGate) && !offerable.Has(id{name, d.name}))
	})
	for _, d := range p.present() {
		if offerable.Has(id{name, d.name}) && (allPartitions || len(d.units) == 0) && !slices.Contains(offered, d.name) {
			return d.name + " is not on offer"
		}
	}
	for _, published := range stored.Devices() {
		if !slices.ContainsFunc(p.present(), func(d device) bool {
			return d.name == published.Name && d.reading == *published.Attributes["reading"].IntValue
		}) {
			return published.Name + " is outdated"
		}
	}
	return ""
}
