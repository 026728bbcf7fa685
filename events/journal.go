package events

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/slicekeeper/slicekeeper/internal/controller"
	"github.com/slicekeeper/slicekeeper/internal/kube/eventname"
	"github.com/slicekeeper/slicekeeper/resourceslice"
)

const (
	// At most perRound Events go out in a round. Rounds are a second apart, which
	// is also what it takes for the times of two Events to tell their order.
	perRound      = 5
	roundInterval = time.Second
	// A topic that keeps changing gets burst Events, and then one in each cooldown.
	burst    = 10
	cooldown = time.Minute
	// renewal keeps a warning alive: by default the server drops an Event after an hour.
	renewal = 30 * time.Minute
	// spread is the time over which nodes try to record an Event that they share.
	spread = 10 * time.Second
)

// journal knows what has been said. It compares states instead of passing on
// changes, so an Event that has to wait is never lost, only overtaken.
type journal struct {
	onNode  bool
	entries map[topic]*entry
}

type entry struct {
	said, wanted notice
	// renewAt is when to repeat a warning, and notBefore the earliest time for the next Event.
	renewAt, notBefore time.Time
	// cooledAt is when the topic has its whole burst again.
	cooledAt time.Time
}

// dueAt returns when the entry needs an Event, if ever.
func (e *entry) dueAt() (time.Time, bool) {
	if e.wanted != e.said {
		return e.notBefore, true
	}
	return e.renewAt, e.said.warning
}

func (j *journal) want(about topic, n notice) {
	if j.entries[about] == nil {
		j.entries[about] = &entry{}
		if about.shared() && j.onNode {
			j.entries[about].notBefore = time.Now().Add(rand.N(spread))
		}
	}
	j.entries[about].wanted = n
}

func (j *journal) update(status resourceslice.Status, sources []resourceslice.RuleSource) {
	if status.StandBy { // The instance that publishes speaks, so all has to be said anew after it.
		clear(j.entries)
		return
	}
	for name, pool := range status.Pools {
		var last notice
		if e := j.entries[topic{pool: name}]; e != nil {
			last = e.said
		}
		if n := poolNotice(name, pool, last); n != (notice{}) {
			j.want(topic{pool: name}, n)
		}
	}
	notices := ruleNotices(sources, j.entries[appliedTopic] != nil)
	for about, n := range notices {
		j.want(about, n)
	}

	for about, e := range j.entries {
		_, poolExists := status.Pools[about.pool]
		switch _, stands := notices[about]; {
		case poolExists || stands || about.isOfDevices():
		case about.pool != "" && e.said.warning:
			e.wanted = notice{false, eventname.PoolRemoved, fmt.Sprintf("pool %q is removed", about.pool)}
		default:
			delete(j.entries, about)
		}
	}
}

// updateDevices follows what holds for the devices of all pools together.
func (j *journal) updateDevices(status controller.Status) {
	if status.StandBy {
		return
	}
	said := func(about topic) notice {
		if e := j.entries[about]; e != nil {
			return e.said
		}
		return notice{}
	}
	notices := map[topic]notice{scanTopic: scanNotice(status.Scan, said(scanTopic))}
	// A pool that has failed has a warning of its own.
	if status.Submitted && status.Stored() {
		offer := status.Offer()
		notices[offerTopic], notices[leftTopic] = offerNotice(offer, said(offerTopic)), leftNotice(offer)
	}
	for about, n := range notices {
		if n == (notice{}) {
			delete(j.entries, about)
		} else {
			j.want(about, n)
		}
	}
}

// flush records what is due, warnings first. It returns when more will be, if ever.
func (j *journal) flush(record func(topic, notice)) (next <-chan time.Time) {
	now := time.Now()
	var due []topic
	for about, e := range j.entries {
		if at, ever := e.dueAt(); ever && !at.After(now) {
			due = append(due, about)
		}
	}
	slices.SortFunc(due, func(a, b topic) int {
		return cmp.Or(cmp.Compare(j.entries[a].rank(), j.entries[b].rank()), cmp.Compare(a.pool, b.pool), cmp.Compare(a.detail, b.detail))
	})
	for _, about := range due[:min(len(due), perRound)] {
		e := j.entries[about]
		record(about, e.wanted)
		e.said, e.renewAt = e.wanted, now.Add(wait.Jitter(renewal, 0.25))
		e.cooledAt = now.Add(max(0, e.cooledAt.Sub(now)) + cooldown)
		e.notBefore = e.cooledAt.Add(-(burst - 1) * cooldown)
		if e.said.reason == eventname.PoolPublished {
			j.renewDevices(now)
		}
	}

	var times []time.Time
	for _, e := range j.entries {
		if at, ever := e.dueAt(); ever {
			times = append(times, at)
		}
	}
	if len(times) == 0 {
		return nil
	}
	return time.After(time.Until(slices.MinFunc(times, time.Time.Compare)))
}

// renewDevices repeats the warnings about all devices, which a reader would otherwise take for those of an earlier process.
func (j *journal) renewDevices(now time.Time) {
	for _, about := range []topic{scanTopic, offerTopic} {
		if e := j.entries[about]; e != nil {
			e.renewAt = now
		}
	}
}

// rank puts news of a problem first, then the end of one, and routine last.
func (e *entry) rank() int {
	switch {
	case e.wanted == e.said || e.wanted.reason == eventname.PoolPublished:
		return 2
	case e.wanted.warning:
		return 0
	}
	return 1
}

// follow records Events until ctx ends.
func (j *journal) follow(ctx context.Context, c *resourceslice.Controller, changed <-chan struct{}, record func(topic, notice)) {
	var due <-chan time.Time
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
			return
		case <-changed:
		case <-due:
		}
		j.update(c.Status(), c.Rules())
		j.updateDevices((*controller.Controller)(c).Status())
		due = j.flush(record)
		select {
		case <-ctx.Done():
		case <-time.After(roundInterval):
		}
	}
}
