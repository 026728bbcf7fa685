// Package jitter spreads pauses, so that controllers which failed together do
// not try again together.
package jitter

import (
	"math/rand/v2"
	"time"
)

// UpTo returns a duration between half of d and d.
//
// It is drawn from the clock's nanoseconds, on which no two machines agree. A
// test on a virtual clock gets the same pauses each time, and so can be replayed.
func UpTo(d time.Duration) time.Duration {
	source := rand.NewPCG(uint64(time.Now().UnixNano()), uint64(d))
	return d/2 + time.Duration(rand.New(source).Float64()*float64(d/2))
}
