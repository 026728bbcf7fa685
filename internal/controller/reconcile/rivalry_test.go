package reconcile

import (
	"slices"
	"testing"
	"testing/synctest"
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
	synctest.Test(t, func(t *testing.T) {
		r := rivalry{generation: 1, damper: damper{limit: time.Minute}}
		assert.Zero(t, r.finishedBy(generation(1, "a|-|-")), "ours")
		assert.Equal(t, patience, time.Until(r.finishedBy(generation(2, "a|-|-"))))
		time.Sleep(patience)
		assert.Zero(t, time.Until(r.finishedBy(generation(2, "a|-|-"))), "stalled")
		assert.Equal(t, patience, time.Until(r.finishedBy(generation(2, "a|b|-"))))
		assert.Zero(t, r.finishedBy(generation(2, "a|b|c")), "finished")
	})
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
			synctest.Test(t, func(t *testing.T) {
				d := damper{limit: 48 * time.Second}
				for i, fixes := range test.repairs {
					at, rival := d.due(fixes)
					assert.Equal(t, test.seconds[i]*time.Second, max(0, time.Until(at)), "repair %d", i)
					assert.Equal(t, test.seconds[i] > 0, rival, "repair %d", i)
					time.Sleep(time.Until(at))
					d.repaired(fixes)
				}
				time.Sleep(3 * d.limit)
				_, rival := d.due(test.repairs[0])
				assert.False(t, rival, "a repair that has lasted clears the suspicion")
			})
		})
	}
}
