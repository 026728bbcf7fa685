package reconcile

import (
	"time"

	"github.com/slicekeeper/slicekeeper/internal/async/chans"
	"github.com/slicekeeper/slicekeeper/internal/async/workqueue"
	"github.com/slicekeeper/slicekeeper/internal/kube/apiclient"
)

const (
	// firstGrace is how long bad news waits for requests that are in flight.
	firstGrace        = 3 * time.Second
	maxGraceDoublings = 4
)

// pacing is how the last passes ended, as far as the next one has to care.
type pacing struct {
	// madeWay is set if the last pass gave up its turn without sending its plan.
	madeWay bool
	// failed is set if it ended with a request that failed.
	failed bool
	// newsWasStale is set if bad news has met a conflict since the last list.
	newsWasStale bool
	// cutOffs counts the passes in a row whose bad news was cancelled with none stored.
	cutOffs int
	// staleRetries counts those that failed for reasons that are usually routine.
	staleRetries int

	// askedAt is when the server last asked for a pause, and pause how long a one.
	askedAt time.Time
	pause   time.Duration
}

func (p *pacing) ended(madeWay, failed, newsCutOff bool) {
	p.madeWay, p.failed = madeWay, failed
	if newsCutOff {
		p.cutOffs++
	} else {
		p.cutOffs = 0
	}
}

// mustMakeWay never gives up a full turn twice in a row, or a stream of bad news would starve other work.
func (p *pacing) mustMakeWay(turn workqueue.Turn) bool {
	return turn.Brief || !p.madeWay && chans.Closed(turn.Overtaken)
}

// grace grows, or ever newer bad news would keep a slow server from storing any.
func (p *pacing) grace() time.Duration { return firstGrace << min(p.cutOffs, maxGraceDoublings) }

// honour notes a Retry-After.
func (p *pacing) honour(err error, now time.Time) {
	if pause := apiclient.RetryAfter(err); pause > 0 {
		p.askedAt, p.pause = now, pause
	}
}

// resumeAt returns when the server may be asked again.
func (p *pacing) resumeAt(badNews bool) time.Time {
	if badNews {
		return p.askedAt.Add(min(p.pause, workqueue.UrgentRetry))
	}
	return p.askedAt.Add(p.pause)
}
