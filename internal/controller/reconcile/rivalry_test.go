package reconcile

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/slicekeeper/slicekeeper/internal/pool/plan"
)

func TestWorkIsARepairOnlyIfNothingChangedOnOurSide(t *testing.T) {
	old, changed := intent{revision: 1}, intent{revision: 2}
	var fresh, begun, settled rivalry
	begun.begin(old, 3)
	settled.settle(old, 3)
	for name, test := range map[string]struct {
		rivalry       rivalry
		current       intent
		generation    int64
		stray, repair bool
	}{
		"first publishing":                {rivalry: fresh, current: old, generation: 3},
		"someone else created the pool":   {rivalry: fresh, current: old, generation: 3, stray: true, repair: true},
		"our own unfinished work":         {rivalry: begun, current: old, generation: 3},
		"a higher generation overtook it": {rivalry: begun, current: old, generation: 4, repair: true},
		"what we stored is damaged":       {rivalry: settled, current: old, generation: 3, repair: true},
		"new input":                       {rivalry: settled, current: changed, generation: 4},
	} {
		assert.Equal(t, test.repair, test.rivalry.isRepair(test.current, test.stray, generation(test.generation, "a")), name)
	}
}

func TestAnotherWriterMayFinishWhileItMakesProgress(t *testing.T) {
	r := rivalry{generation: 1, damper: damper{limit: time.Minute}}
	now := time.Unix(1000, 0)
	assert.Zero(t, r.finishedBy(generation(1, "a|-|-"), now), "ours")
	assert.Equal(t, now.Add(patience), r.finishedBy(generation(2, "a|-|-"), now))

	r.await(generation(2, "a|-|-"), now)
	now = now.Add(patience)
	assert.Equal(t, now, r.finishedBy(generation(2, "a|-|-"), now), "stalled")
	assert.Equal(t, now.Add(patience), r.finishedBy(generation(2, "a|b|-"), now))
	assert.Zero(t, r.finishedBy(generation(2, "a|b|c"), now), "finished")
}

func TestRepairsThatDoNotLastSlowDown(t *testing.T) {
	each := func(verb plan.Verb) [][]fix {
		return [][]fix{{{verb, 0}}, {{verb, 1}}, {{verb, 2}}, {{verb, 3}}, {{verb, 4}}}
	}
	again := func(fixes ...fix) [][]fix { return slices.Repeat([][]fix{fixes}, 5) }
	for name, test := range map[string]struct {
		repairs [][]fix
		seconds []time.Duration
	}{
		"changes":                        {again(fix{verb: plan.Update}), []time.Duration{0, 3, 16, 48, 48}},
		"a slice that keeps coming back": {again(fix{plan.Delete, 0}), []time.Duration{0, 3, 16, 48, 48}},
		"wipes":                          {again(fix{plan.Create, 0}, fix{plan.Create, 1}), []time.Duration{0, 0, 0, 3, 16}},
		"one wipe, seen in parts":        {each(plan.Create), []time.Duration{0, 0, 0, 0, 0}},
		"late creates":                   {each(plan.Delete), []time.Duration{0, 0, 0, 0, 0}},
	} {
		t.Run(name, func(t *testing.T) {
			d, now := damper{limit: 48 * time.Second}, time.Unix(1000, 0)
			for i, fixes := range test.repairs {
				pause := max(0, d.due(fixes).Sub(now))
				assert.Equal(t, test.seconds[i]*time.Second, pause, "repair %d", i)
				now = now.Add(pause)
				assert.Equal(t, pause > 0, d.repaired(fixes, now), "repair %d", i)
			}
			assert.False(t, d.repaired(test.repairs[0], now.Add(3*d.limit)), "a repair that has lasted clears the suspicion")
		})
	}
}
