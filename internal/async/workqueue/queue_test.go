package workqueue

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

var badNews = Needs{BadNews: true}

// serve runs a queue with one worker for a while, and returns the pools in the order of their turns.
func serve(t *testing.T, q *Queue, d time.Duration, work func(pool string, turn Turn)) (order string) {
	time.AfterFunc(d, q.ShutDown)
	q.Run(t.Context(), func(pool string, turn Turn) {
		order += pool
		work(pool, turn)
	})
	return order
}

func TestPoolsAreServedByPriorityThenInTurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := New(nil, 1)
		for _, pool := range []string{"a", "b", "c", "d", "e", "f"} {
			q.Schedule(pool, Needs{}, Now())
		}
		q.Schedule("c", Needs{Damaged: true}, Now())
		q.Schedule("d", Needs{Damaged: true, Incomplete: true}, Now())
		q.Schedule("e", Needs{BadNews: true}, Now())
		q.Schedule("f", Needs{Unscreened: true}, Now())
		q.Schedule("e", Needs{}, Now())
		assert.Equal(t, "efdcab", serve(t, q, time.Second, func(string, Turn) {}))
		assert.Empty(t, q.lanes.wanted)
	})
}

func TestALowerLaneGetsATurnNowAndThen(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := New(nil, 1)
		q.Schedule("a", Needs{}, Now())
		q.Schedule("b", Needs{}, Now())
		q.Schedule("!", badNews, Now())
		order := serve(t, q, 7*time.Second, func(string, Turn) {
			time.Sleep(500 * time.Millisecond)
			q.Schedule("!", badNews, Now())
		})
		assert.True(t, strings.HasPrefix(order, "!!!!a!!!!b!"), order)
	})
}

func TestBadNewsGetsABriefTurnAndThePoolKeepsItsPlace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q, brief := New(nil, 1), ""
		for _, pool := range []string{"a", "b", "c", "d"} {
			q.Schedule(pool, Needs{}, Now())
		}
		q.Schedule("b", badNews, Now())
		q.Schedule("c", badNews, Now())
		order := serve(t, q, time.Second, func(pool string, turn Turn) {
			if turn.Brief {
				brief += pool
			}
			if turn.Brief && pool == "b" { // The other has nothing left to do.
				q.Schedule(pool, Needs{}, Now())
			}
		})
		assert.Equal(t, "bcabd", order)
		assert.Equal(t, "bc", brief)
		assert.Empty(t, q.lanes.away)
		assert.Zero(t, q.lanes.lanes[routine].Len())
	})
}

func TestATurnIsOvertakenOnlyByBadNewsThatHasToWaitForIt(t *testing.T) {
	for name, test := range map[string]struct {
		workers int
		pool    string
		needs   Needs
		// want counts the signals that are closed.
		want int
	}{
		"its own":                 {2, "a", badNews, 2},
		"no worker is free":       {1, "b", badNews, 2},
		"a worker is free":        {2, "b", badNews, 0},
		"its own, perhaps":        {2, "a", Needs{Unscreened: true}, 1},
		"another pool's, perhaps": {1, "b", Needs{Unscreened: true}, 1},
		"no bad news":             {1, "b", Needs{Incomplete: true}, 0},
	} {
		synctest.Test(t, func(t *testing.T) {
			q, closed := New(nil, test.workers), make(chan int, 3)
			q.Schedule("a", Needs{}, Now())
			time.AfterFunc(time.Second, func() { q.Schedule(test.pool, test.needs, Now()) })
			time.AfterFunc(time.Minute, q.ShutDown)
			q.Run(t.Context(), func(_ string, turn Turn) {
				count := 0
				for _, signal := range []<-chan struct{}{turn.Overtaken, turn.Preempted} {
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
	for needs, limit := range map[Needs]time.Duration{{Incomplete: true}: maxRetry, badNews: UrgentRetry} {
		synctest.Test(t, func(t *testing.T) {
			q, last, longest := New(nil, 1), time.Now(), time.Duration(0)
			q.Schedule("a", needs, Now())
			serve(t, q, time.Hour, func(pool string, _ Turn) {
				longest, last = max(longest, time.Since(last)), time.Now()
				q.Schedule(pool, needs, Next{Backoff: true})
			})
			assert.LessOrEqual(t, longest, limit)
			assert.Greater(t, longest, limit/2)
		})
	}
}
