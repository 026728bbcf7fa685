package resourceslice_test

import (
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/slicekeeper/slicekeeper/internal/testcluster/fixture"
	"github.com/slicekeeper/slicekeeper/internal/testcluster/memserver"
	"github.com/slicekeeper/slicekeeper/resourceslice"
)

const writeTime = 10 * time.Millisecond

// limitSeats rejects the writes that exceed some number at a time, and counts them.
func (w *world) limitSeats(count int) (rejected *atomic.Int64) {
	seats, rejected := make(chan struct{}, count), &atomic.Int64{}
	w.Admit(func(r memserver.Request) error {
		if r.Slice == nil {
			return nil
		}
		select {
		case seats <- struct{}{}:
			time.Sleep(writeTime)
			<-seats
			return nil
		default:
			time.Sleep(writeTime / 10)
			rejected.Add(1)
			return apierrors.NewTooManyRequests("busy", 8)
		}
	})
	return rejected
}

// timeToPublish is on the virtual clock.
func (w *world) timeToPublish(c *resourceslice.Controller, pool resourceslice.Pool) time.Duration {
	started := time.Now()
	require.NoError(w, c.UpdatePool("p", pool))
	require.NoError(w, c.Wait(w.Context()))
	return time.Since(started)
}

func TestAServerWithFewSeatsGetsFewWritesAtATime(t *testing.T) {
	for _, seats := range []int{1, 3, 10} {
		t.Run(fmt.Sprint(seats), func(t *testing.T) {
			simulate(t, func(w *world) {
				c := w.publish(fixture.SharedPool(60, 1))
				rejected := w.limitSeats(seats)
				assert.LessOrEqual(w, w.timeToPublish(c, fixture.SharedPool(61, 1)), time.Duration(60/seats+3)*writeTime)
				assert.LessOrEqual(w, rejected.Load(), int64(32-seats))
				assert.Empty(w, w.errors())

				w.limitSeats(100)
				w.pass(time.Minute)
				assert.LessOrEqual(w, w.timeToPublish(c, fixture.SharedPool(62, 1)), 4*writeTime, "the limit has recovered")
			})
		})
	}
}

func TestAServerThatTakesNoWriteGetsItsPause(t *testing.T) {
	simulate(t, func(w *world) {
		c := w.start(resourceslice.Options{})
		rejected := w.limitSeats(0)
		for i := range 10 {
			require.NoError(w, c.UpdatePool(fmt.Sprint("p", i), sketch("a")))
		}
		w.pass(7 * time.Second)
		assert.EqualValues(w, 10, rejected.Load())
	})
}

func TestTwoInstancesThatDisagreeWriteLittle(t *testing.T) {
	for _, pools := range [][2]string{{"a", "a+"}, {"a", "a b"}, {"a|b", "a+|b"}} {
		t.Run(pools[0]+" or "+pools[1], func(t *testing.T) {
			simulate(t, func(w *world) {
				for _, pool := range pools {
					w.start(resourceslice.Options{Resources: fixture.Only("p", sketch(pool))})
				}
				w.pass(10 * time.Second)
				assert.LessOrEqual(w, len(w.takeWrites()), 8)
			})
		})
	}
}
