package reconcile

import (
	"slices"
	"time"
)

// action is one thing that a pass can do.
type action string

const nothingNeeded action = ""

// These end the pass without a request.
const (
	awaitServer  action = "wait for the end of the pause that the server asked for"
	awaitRival   action = "let another writer finish its generation"
	delayRepair  action = "put off a repair, as the last ones did not last"
	reportList   action = "report that the list has failed"
	resumeRules  action = "let the rules go on in the next turn"
	makeWay      action = "let other pools have a turn"
	startOver    action = "start from the newest input, as someone has interfered"
	concludePool action = "conclude, as there is nothing to write"
)

// These only read, or ask by dry run.
const (
	listPool     action = "list the pool"
	findOwner    action = "find the owner's UID"
	checkOwner   action = "check the owner's UID before it is stored"
	probeLayout  action = "ask where counter sets go"
	probeGates   action = "ask about gates that the plan starts to use"
	confirmGates action = "ask whether the gates that stored slices use are still on"
	verifyGates  action = "find out whether a gate or admission has dropped a field"
	tryPlan      action = "try the plan by dry run"
)

func (a action) isDryRun() bool {
	return slices.Contains([]action{probeLayout, probeGates, confirmGates, verifyGates, tryPlan}, a)
}

// These write.
const (
	writeNews   action = "write the bad news by itself"
	writeFences action = "stop lost writes from landing"
	writePlan   action = "carry out the plan"
)

// step is what a pass does next.
type step struct {
	action action
	// until is set for the actions that wait.
	until time.Time
}

// newsState is how the bad news can get to the server.
type newsState int

const (
	noNews newsState = iota
	// newsInPlan has no writes of its own. If anything delivers it, the plan does.
	newsInPlan
	// newsRefused has writes of its own, which the server refuses. It may refuse the plan too.
	newsRefused
	// newsEitherWay has writes of its own, but the plan would deliver it as quickly.
	newsEitherWay
	// newsAlone has writes of its own, and the plan is no substitute.
	newsAlone
)

// planState is how far the pool is from its goal.
type planState int

const (
	planEmpty planState = iota
	planDue
	// planUndone has been carried out in this pass, and is due again.
	planUndone
)

// situation is all that the choice of a step depends on.
type situation struct {
	lacks lacks
	news  newsState
	plan  planState

	// What has to precede the plan's writes.
	needsFences, needsOwnerCheck, needsProbes, needsDryRuns bool
	// gatesInDoubt is set if stored slices depend on gates that may have been turned off.
	gatesInDoubt bool

	// mustMakeWay is set if other pools have more urgent work.
	mustMakeWay bool
	// freshNews is set if there is bad news whose input has not been worked on yet.
	freshNews bool

	// resumeAt is when any request may be sent, and confirmAt when one about gates in doubt.
	resumeAt, confirmAt time.Time
	// rivalDoneAt is until when another writer may go on with its generation.
	rivalDoneAt time.Time
	// newsRepairAt and planRepairAt are when those writes may start, if they are repairs.
	newsRepairAt, planRepairAt time.Time
}

// lacks is what keeps a pass from working out its goal.
type lacks struct {
	// view is set if the view is stale, and list if a list has failed to mend that.
	view, list bool
	// verdicts is set if the rules have yet to see some devices.
	verdicts bool
	// cause is set if it is not known why the server has dropped a field.
	cause         bool
	owner, layout bool
}

// remedy returns the first thing to do about it.
func (l lacks) remedy() action {
	switch {
	case l.list:
		return reportList
	case l.view:
		return listPool
	case l.verdicts:
		return resumeRules
	case l.cause:
		return verifyGates
	case l.owner:
		return findOwner
	case l.layout:
		return probeLayout
	default:
		return nothingNeeded
	}
}

// nextStep returns what is due first. The order of its cases is that of urgency.
func nextStep(s situation, now time.Time) step {
	mustConfirm := s.gatesInDoubt && !now.Before(s.confirmAt)
	planIsDelayed := s.needsFences || s.needsOwnerCheck || s.needsProbes || s.needsDryRuns || mustConfirm
	// Bad news that only the plan delivers does not wait for that question.
	confirmsFirst := mustConfirm && (s.news == noNews || s.plan == planEmpty)

	switch {
	case now.Before(s.resumeAt):
		return step{action: awaitServer, until: s.resumeAt}
	case s.news == newsAlone, s.news == newsEitherWay && planIsDelayed:
		return s.unlessRival(writeNews, s.newsRepairAt, now)
	case s.lacks.remedy() != nothingNeeded:
		return step{action: s.lacks.remedy()}
	case s.needsFences:
		return step{action: writeFences}
	case confirmsFirst && s.mustMakeWay:
		return step{action: makeWay}
	case confirmsFirst:
		return step{action: confirmGates}
	case s.plan == planEmpty:
		return step{action: concludePool}
	case s.plan == planUndone:
		return step{action: startOver}
	case s.mustMakeWay:
		return step{action: makeWay}
	default:
		return s.unlessRival(s.towardsPlan(), s.planRepairAt, now)
	}
}

// towardsPlan returns the first thing to do for a plan that is due.
func (s situation) towardsPlan() action {
	switch {
	case s.needsOwnerCheck:
		return checkOwner
	case s.needsProbes:
		return probeGates
	case s.needsDryRuns && (s.news == noNews || s.news == newsRefused):
		return tryPlan
	default:
		return writePlan
	}
}

// unlessRival makes an action wait for another writer. Our own work never waits
// long, nor does a first repair, and fresh bad news not at all.
func (s situation) unlessRival(wanted action, repairAt, now time.Time) step {
	switch {
	case now.Before(s.rivalDoneAt) && !s.freshNews:
		return step{action: awaitRival, until: s.rivalDoneAt}
	case now.Before(repairAt):
		return step{action: delayRepair, until: repairAt}
	default:
		return step{action: wanted}
	}
}
