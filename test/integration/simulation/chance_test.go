package simulation

import (
	"hash/fnv"
	"math/rand/v2"
	"time"
)

// chance decides what happens outside the story itself, such as how long a
// request takes. Goroutines would race for the draws of a shared generator, so
// each event gets one of its own.
type chance uint64

// of returns a generator that depends only on the seed, the event and the time.
func (c chance) of(event string) *rand.Rand {
	hash := fnv.New64a()
	hash.Write([]byte(event))
	return rand.New(rand.NewPCG(uint64(c)^hash.Sum64(), uint64(time.Now().UnixNano())))
}

// delay returns a duration below limit. It is exact to the nanosecond, so that no
// two goroutines wake at the same instant.
func delay(r *rand.Rand, limit time.Duration) time.Duration {
	return time.Microsecond + time.Duration(r.Int64N(int64(limit)))
}

func pick[T comparable](r *rand.Rand, items ...T) T { return items[r.IntN(len(items))] }

func oneIn(r *rand.Rand, n int) bool { return r.IntN(n) == 0 }
