package workqueue

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

// serve runs a queue with one worker for a while, and returns the pools in the order of their turns.
func serve(t *testing.T, q *Queue, d time.Duration, work func(pool string, signals Signals)) (order string) {
	time.AfterFunc(d, q.ShutDown)
	q.Run(t.Context(), func(pool string, signals Signals) {
		order += pool
		work(pool, signals)
	})
	return order
}

func TestPoolsAreServedByPriorityThenInTurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := New(nil, 1)
		for _, pool := range []string{"a", "b", "c", "d", "e", "f"} {
			q.Schedule(pool, Needs{}.Priority(), Now())
		}
		q.Schedule("c", Needs{Damaged: true}.Priority(), Now())
		q.Schedule("d", Needs{Damaged: true, Incomplete: true}.Priority(), Now())
		q.Schedule("e", Needs{BadNews: true}.Priority(), Now())
		q.Schedule("f", Needs{Unscreened: true}.Priority(), Now())
		q.Schedule("e", Routine, Now())
		assert.Equal(t, "efdcab", serve(t, q, time.Second, func(string, Signals) {}))
		assert.Empty(t, q.lanes.wanted)
	})
}

func TestALowerLaneGetsATurnNowAndThen(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := New(nil, 1)
		q.Schedule("a", Routine, Now())
		q.Schedule("b", Routine, Now())
		q.Schedule("!", Urgent, Now())
		order := serve(t, q, 7*time.Second, func(string, Signals) {
			time.Sleep(500 * time.Millisecond)
			q.Schedule("!", Urgent, Now())
		})
		assert.True(t, strings.HasPrefix(order, "!!!!a!!!!b!"), order)
	})
}

func TestATurnIsOvertakenOnlyByBadNewsThatHasToWaitForIt(t *testing.T) {
	for name, test := range map[string]struct {
		workers  int
		pool     string
		priority Priority
		// want counts the signals that are closed.
		want int
	}{
		"its own":                 {2, "a", Urgent, 2},
		"no worker is free":       {1, "b", Urgent, 2},
		"a worker is free":        {2, "b", Urgent, 0},
		"its own, perhaps":        {2, "a", Screening, 1},
		"another pool's, perhaps": {1, "b", Screening, 1},
		"no bad news":             {1, "b", Unusable, 0},
	} {
		synctest.Test(t, func(t *testing.T) {
			q, closed := New(nil, test.workers), make(chan int, 3)
			q.Schedule("a", Routine, Now())
			time.AfterFunc(time.Second, func() { q.Schedule(test.pool, test.priority, Now()) })
			time.AfterFunc(time.Minute, q.ShutDown)
			q.Run(t.Context(), func(_ string, signals Signals) {
				count := 0
				for _, signal := range []<-chan struct{}{signals.Overtaken, signals.Preempted} {
					select {
					case <-signal:
						count++
					case <-time.After(10 * time.Second):
					}
				}
				closed <- count
			})
			assert.Equal(t, test.want, <-closed, name)
		})
	}
}

func TestBadNewsNeverBacksOffForLong(t *testing.T) {
	for priority, limit := range map[Priority]time.Duration{Unusable: maxRetry, Urgent: UrgentRetry} {
		synctest.Test(t, func(t *testing.T) {
			q, last, longest := New(nil, 1), time.Now(), time.Duration(0)
			q.Schedule("a", priority, Now())
			serve(t, q, time.Hour, func(pool string, _ Signals) {
				longest, last = max(longest, time.Since(last)), time.Now()
				q.Schedule(pool, priority, Next{Backoff: true})
			})
			assert.LessOrEqual(t, longest, limit)
			assert.Greater(t, longest, limit/2)
		})
	}
}
