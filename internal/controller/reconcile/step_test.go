package reconcile

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestNextStep(t *testing.T) {
	now := time.Unix(1000, 0)
	soon, afterwards := now.Add(time.Second), now.Add(time.Minute)
	for name, test := range map[string]struct {
		situation situation
		want      action
		until     time.Time
	}{
		"a settled pool": {
			situation: situation{},
			want:      concludePool,
		},
		"a settled pool concludes although others wait": {
			situation: situation{mustMakeWay: true},
			want:      concludePool,
		},
		"a change": {
			situation: situation{plan: planDue},
			want:      writePlan,
		},
		"a change that was undone at once": {
			situation: situation{plan: planUndone},
			want:      startOver,
		},
		"a change makes way": {
			situation: situation{plan: planDue, needsDryRuns: true, mustMakeWay: true},
			want:      makeWay,
		},
		"a pause holds up bad news too": {
			situation: situation{news: newsAlone, resumeAt: soon},
			want:      awaitServer,
			until:     soon,
		},
		"a pause ends on time": {
			situation: situation{plan: planDue, resumeAt: now},
			want:      writePlan,
		},
		"bad news rides along": {
			situation: situation{news: newsEitherWay, plan: planDue},
			want:      writePlan,
		},
		"bad news that only the plan delivers skips dry runs": {
			situation: situation{news: newsInPlan, plan: planDue, needsDryRuns: true},
			want:      writePlan,
		},
		"bad news that the server refuses does not": {
			situation: situation{news: newsRefused, plan: planDue, needsDryRuns: true},
			want:      tryPlan,
		},
		"bad news that only the plan delivers skips the question about gates in doubt": {
			situation: situation{news: newsInPlan, plan: planDue, gatesInDoubt: true},
			want:      writePlan,
		},
		"it does not skip probes": {
			situation: situation{news: newsInPlan, plan: planDue, needsProbes: true},
			want:      probeGates,
		},
		"bad news that cannot be written holds up no question": {
			situation: situation{news: newsInPlan, gatesInDoubt: true},
			want:      confirmGates,
		},
		"a list goes before fences": {
			situation: situation{lacks: lacks{view: true}, needsFences: true},
			want:      listPool,
		},
		"fences go before a conclusion": {
			situation: situation{needsFences: true, gatesInDoubt: true},
			want:      writeFences,
		},
		"gates in doubt go before the plan": {
			situation: situation{plan: planDue, gatesInDoubt: true, needsOwnerCheck: true},
			want:      confirmGates,
		},
		"gates in doubt make way": {
			situation: situation{gatesInDoubt: true, mustMakeWay: true},
			want:      makeWay,
		},
		"a postponed question holds up nothing": {
			situation: situation{news: newsEitherWay, plan: planDue, gatesInDoubt: true, confirmAt: soon},
			want:      writePlan,
		},
		"the owner goes before probes": {
			situation: situation{plan: planDue, needsOwnerCheck: true, needsProbes: true},
			want:      checkOwner,
		},
		"probes go before dry runs": {
			situation: situation{plan: planDue, needsProbes: true, needsDryRuns: true},
			want:      probeGates,
		},
		"dry runs go before writes": {
			situation: situation{plan: planDue, needsDryRuns: true},
			want:      tryPlan,
		},
		"a rival may finish its generation": {
			situation: situation{plan: planDue, rivalDoneAt: soon, planRepairAt: afterwards},
			want:      awaitRival,
			until:     soon,
		},
		"old bad news waits for that": {
			situation: situation{news: newsAlone, rivalDoneAt: soon},
			want:      awaitRival,
			until:     soon,
		},
		"fresh bad news does not": {
			situation: situation{news: newsAlone, freshNews: true, rivalDoneAt: soon},
			want:      writeNews,
		},
		"a repeated repair waits before its dry runs": {
			situation: situation{plan: planDue, needsDryRuns: true, planRepairAt: afterwards},
			want:      delayRepair,
			until:     afterwards,
		},
		"bad news waits only for its own repair": {
			situation: situation{news: newsAlone, plan: planDue, newsRepairAt: soon, planRepairAt: afterwards},
			want:      delayRepair,
			until:     soon,
		},
	} {
		t.Run(name, func(t *testing.T) {
			assert.Equal(t, step{action: test.want, until: test.until}, nextStep(test.situation, now))
		})
	}
}

func TestBadNewsGoesAloneRatherThanWait(t *testing.T) {
	for name, s := range map[string]situation{
		"fences":         {needsFences: true},
		"the owner":      {needsOwnerCheck: true},
		"probes":         {needsProbes: true},
		"dry runs":       {needsDryRuns: true},
		"gates in doubt": {gatesInDoubt: true},
	} {
		s.news, s.plan = newsEitherWay, planDue
		assert.Equal(t, writeNews, nextStep(s, time.Unix(1000, 0)).action, name)
	}
}

func TestWhatAPassLacksIsMendedInOrderAndAfterBadNews(t *testing.T) {
	now := time.Unix(1000, 0)
	for want, l := range map[action]lacks{
		reportList:  {list: true, view: true},
		listPool:    {view: true, verdicts: true},
		resumeRules: {verdicts: true, cause: true},
		verifyGates: {cause: true, owner: true},
		findOwner:   {owner: true, layout: true},
		probeLayout: {layout: true},
	} {
		assert.Equal(t, want, nextStep(situation{lacks: l}, now).action)
		assert.Equal(t, writeNews, nextStep(situation{lacks: l, news: newsAlone}, now).action, want)
	}
}
