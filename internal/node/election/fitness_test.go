package election

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestWhenAPodIsAbleToPublish(t *testing.T) {
	var (
		idle     = Showing{Equipped: true}
		invalid  = Showing{Equipped: true, Failed: true, Stuck: true}
		stored   = Showing{Equipped: true, Writing: true}
		pending  = Showing{Equipped: true, Writing: true, Stuck: true}
		refused  = Showing{Equipped: true, Writing: true, Stuck: true, Failed: true}
		afterOne = func(s Showing, writes int64) Showing { s.Writes = writes; return s }
	)
	type check struct {
		second  int
		showing Showing
		able    bool
	}
	for name, checks := range map[string][]check{
		"it lacks something":         {{0, Showing{}, false}, {1, idle, true}},
		"its first input is invalid": {{0, invalid, false}, {60, invalid, false}, {61, idle, true}},
		"it fails briefly":           {{0, refused, true}, {3, refused, true}, {4, stored, true}, {5, refused, true}},
		"its writes hang":            {{0, pending, true}, {4, pending, false}},
		"it is slow but gets on":     {{0, pending, true}, {3, afterOne(pending, 1), true}, {6, afterOne(pending, 2), true}},
		"only some writes pass":      {{0, refused, true}, {4, afterOne(refused, 1), false}},
		"it gets ever fewer tries": {
			{0, refused, true}, {4, refused, false}, {33, idle, false}, {34, idle, true},
			{35, refused, true}, {39, refused, false}, {98, idle, false}, {99, idle, true},
		},
		"it succeeds while it writes beside another": {{0, refused, true}, {4, refused, false}, {5, stored, true}},
	} {
		var f Fitness
		began := time.Now()
		for _, c := range checks {
			assert.Equal(t, c.able, f.Able(began.Add(time.Duration(c.second)*time.Second), c.showing), "%s, after %d s", name, c.second)
		}
	}
}
