package apiclient

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestSlotsGoToBadNewsFirstAndThenInOrderOfArrival(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSlots(1, false)
		release, err := s.acquire(t.Context(), false)
		require.NoError(t, err)

		served := make(chan string, 5)
		impatient, giveUp := context.WithCancel(t.Context())
		for _, name := range []string{"a", "impatient", "b", "bad news", "c"} {
			ctx := t.Context()
			if name == "impatient" {
				ctx = impatient
			}
			go func() {
				if release, err := s.acquire(ctx, name == "bad news"); err == nil {
					served <- name
					release()
				}
			}()
			synctest.Wait()
		}
		giveUp()
		synctest.Wait()
		release()
		assert.Equal(t, []string{"bad news", "a", "b", "c"}, []string{<-served, <-served, <-served, <-served})
	})
}

func TestARequestThatHangsInTheLastSlotHoldsUpOthersOnlyBriefly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSlots(4, true)
		waitFor := func(badNews bool) time.Duration {
			started := time.Now()
			_, err := s.acquire(t.Context(), badNews)
			require.NoError(t, err)
			return time.Since(started)
		}
		s.shrink()
		assert.Zero(t, waitFor(false))
		assert.Zero(t, waitFor(true))
		assert.Equal(t, regrowth, waitFor(false))

		time.Sleep(time.Hour)
		assert.Equal(t, 4, s.currentLimit())
	})
}
