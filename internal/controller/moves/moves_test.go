package moves

import (
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

// change reads the devices of a pool before and after an update.
func change(pool string, revision uint64, before, after string) Change {
	has := func(text string) func(string) bool {
		return func(device string) bool { return slices.Contains(strings.Fields(text), device) }
	}
	return Change{
		Pool: pool, Revision: revision, Wants: has(after),
		Left: slices.DeleteFunc(strings.Fields(before), has(after)), Arrived: slices.DeleteFunc(strings.Fields(after), has(before)),
	}
}

func nothing(string) bool    { return false }
func everything(string) bool { return true }

func TestADeviceArrivesOnceItHasLeft(t *testing.T) {
	l := New()
	l.Record([]Change{change("a", 1, "x", ""), change("b", 2, "y", ""), change("c", 3, "", "x y z")})
	assert.Equal(t, Wait{From: map[string]string{"x": "a", "y": "b"}}, l.Waiting("c"))

	assert.Empty(t, l.Passed("a", 0, Trying, nothing), "that pass may be followed by a write of x")
	assert.Empty(t, l.Passed("a", 1, Trying, everything))
	assert.Equal(t, []string{"c"}, l.Passed("b", 2, GaveUp, everything))
	assert.False(t, l.Waiting("c").InVain)

	assert.Equal(t, []string{"c"}, l.Passed("a", 1, Trying, nothing), "each source wakes it")
	assert.Equal(t, Wait{From: map[string]string{"y": "b"}, InVain: true}, l.Waiting("c"))

	assert.Equal(t, []string{"c"}, l.Passed("b", 2, Trying, nothing))
	assert.Empty(t, l.Waiting("c").From)
	assert.Empty(t, l.pools)
	assert.Empty(t, l.sources)
}

func TestEqualNamesAreNoMove(t *testing.T) {
	l := New()
	l.Record([]Change{change("rack-1", 1, "link-0 link-1", "link-0"), change("rack-2", 2, "link-1", "link-1 link-2")})
	assert.Empty(t, l.Waiting("rack-2").From)

	l.Record([]Change{change("rack-3", 3, "", "link-0")})
	l.Record([]Change{change("rack-1", 4, "link-0", "")})
	assert.Empty(t, l.Waiting("rack-3").From, "it arrived before it left")
}

func TestTwoUpdatesKeepTheirOrderUnlessTheFirstKeepsFailing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := New()
		l.Record([]Change{change("a", 1, "x", "")})
		l.Record([]Change{change("b", 2, "", "x")})
		l.Passed("a", 1, Stalled, everything)
		assert.NotEmpty(t, l.Waiting("b").From)

		time.Sleep(patience)
		assert.Equal(t, []string{"b"}, l.Passed("a", 1, Stalled, everything))
		assert.Empty(t, l.Waiting("b").From)
	})
}

func TestAMoveOutlastsAnUpdateThatLacksTheDevice(t *testing.T) {
	l := New()
	l.Record([]Change{change("a", 1, "x", ""), change("b", 2, "", "x")})
	l.Passed("a", 1, GaveUp, everything)
	l.Record([]Change{change("b", 3, "x", "")})
	l.Waiting("b")
	l.Record([]Change{change("b", 4, "", "x")})
	assert.Equal(t, map[string]string{"x": "a"}, l.Waiting("b").From)
}

func TestADeviceThatIsSentOnStillWaitsForItsFirstPool(t *testing.T) {
	l := New()
	l.Record([]Change{change("a", 1, "x", ""), change("b", 2, "", "x")})
	l.Passed("a", 1, GaveUp, everything)
	l.Record([]Change{change("b", 3, "x", ""), change("c", 4, "", "x")})
	l.Passed("b", 3, Trying, nothing)
	assert.Equal(t, map[string]string{"x": "a"}, l.Waiting("c").From)
}

func TestAPoolThatWantsADeviceAgainNoLongerHoldsItUp(t *testing.T) {
	l := New()
	l.Record([]Change{change("a", 1, "x", ""), change("b", 2, "", "x")})
	assert.NotEmpty(t, l.Waiting("b").From)
	assert.Equal(t, []string{"b"}, l.Record([]Change{change("a", 3, "", "x")}))
	assert.Empty(t, l.Waiting("b").From)
}
