package jitter

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestPausesAreSpreadAndRepeatOnAVirtualClock(t *testing.T) {
	draw := func() (pauses []time.Duration) {
		synctest.Test(t, func(*testing.T) {
			for range 1000 {
				pauses = append(pauses, UpTo(10*time.Second))
				time.Sleep(time.Nanosecond)
			}
		})
		return pauses
	}
	pauses, bySecond := draw(), map[time.Duration]int{}
	for _, pause := range pauses {
		bySecond[pause/time.Second]++
	}
	assert.InDeltaMapValues(t, map[time.Duration]int{5: 200, 6: 200, 7: 200, 8: 200, 9: 200}, bySecond, 50)
	assert.Equal(t, pauses, draw())
}
