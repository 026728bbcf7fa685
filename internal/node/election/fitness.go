package election

import (
	"cmp"
	"time"
)

const (
	// maxFailing leaves two checks for the handover, which then is over within 5 s.
	maxFailing = 4 * time.Second
	// A pod that has failed tries again after a pause, which doubles each time.
	minPause, maxPause = 30 * time.Second, 2 * time.Minute
)

// Showing is how a pod is getting on with its slices.
type Showing struct {
	// Equipped is set if it has the server, its rules, its registration and something to publish.
	Equipped bool
	// Writing is unset while it stands by, when no more than its own checks can fail.
	Writing bool
	// Failed is set if some input is invalid or refused, and Stuck if there is any work left.
	Failed, Stuck bool
	// Writes counts its successful writes.
	Writes int64
}

// Fitness judges whether a pod is able to publish. The zero value is ready for use.
//
// A pod that stands by cannot tell whether its writes would pass. So one that has
// failed counts as unable for a while, and then gets another try.
type Fitness struct {
	writes       int64
	failingSince time.Time
	pause        time.Duration
	retryAt      time.Time
}

// Able takes in how the pod is getting on now.
func (f *Fitness) Able(now time.Time, s Showing) bool {
	advanced := s.Writes != f.writes && !s.Failed
	f.writes = s.Writes
	switch {
	case !s.Equipped || !s.Writing:
		f.failingSince = time.Time{}
		return s.Equipped && !s.Failed && !now.Before(f.retryAt)
	case !s.Stuck:
		*f = Fitness{writes: s.Writes}
	case advanced:
		f.failingSince = now
	default:
		f.failingSince = cmp.Or(f.failingSince, now)
		if now.Sub(f.failingSince) >= maxFailing && !now.Before(f.retryAt) {
			f.pause = min(max(2*f.pause, minPause), maxPause)
			f.retryAt = now.Add(f.pause)
		}
	}
	return !now.Before(f.retryAt)
}
