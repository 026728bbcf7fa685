package simulation

import (
	"errors"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/slicekeeper/slicekeeper/resourceslice"
)

// excuse is a reason for which a healthy device may be off offer.
type excuse struct {
	// named reports whether a pool's status gives this reason for a device.
	named func(status resourceslice.PoolStatus, device string) bool
	// holds reports whether it is true.
	holds func(facts, device) bool
}

// excuses is the closed list in docs/guarantees.md.
var excuses = append(slices.Clone(deviceExcuses), excuse{poolIsHeld, facts.heldWithout})

// deviceExcuses are those that do not depend on the rest of the pool being published.
var deviceExcuses = []excuse{
	{omittedFor(ruleReason, ruleFailure), facts.ruled},
	{omittedFor("attributes[", "consumesCounters["), facts.skipped},
	{omittedFor("shares counters with"), facts.linkedToUnpublishable},
	{omittedFor("may share counters with", countersGate), facts.besideUndefined},
	{omittedFor(countersGate), facts.needsCounters},
	{omittedFor(groupsGate), facts.needsGroups},
	{omittedFor("admission strips"), facts.stripped},
	{omittedFor("has yet to leave"), facts.inOtherPool},
}

// omittedFor looks for one of the phrases in the reason why a device is withheld.
func omittedFor(phrases ...string) func(resourceslice.PoolStatus, string) bool {
	return func(status resourceslice.PoolStatus, device string) bool {
		return slices.ContainsFunc(status.Omitted, func(o resourceslice.Omission) bool {
			return o.Device == device && slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(o.Reason, phrase) })
		})
	}
}

func poolIsHeld(status resourceslice.PoolStatus, _ string) bool {
	_, invalid := errors.AsType[*resourceslice.InvalidError](status.Err)
	_, refused := errors.AsType[*resourceslice.RefusedError](status.Err)
	_, moving := errors.AsType[*resourceslice.MoveError](status.Err)
	// A webhook that is down refuses with a 500, which may as well be transient.
	return invalid || refused || moving || apierrors.IsInternalError(status.Err)
}

func (f facts) ruled(d device) bool { return f.ruledOut.Has(id{f.name, d.name}) }

func (f facts) skipped(d device) bool {
	return f.skipsInvalid() && d.defect != "" && d.defect != poison
}

func (f facts) stripped(d device) bool {
	return len(d.units) > 0 && d.name == f.conditions.policy.uncharged
}

// linkedToUnpublishable reports whether a partition shares counters with a bad one
// that cannot stay published with a taint.
func (f facts) linkedToUnpublishable(d device) bool {
	linked := f.linked(d)
	// A taint cannot be stored in a slice that is refused until the group has left it.
	policy, group := f.conditions.policy, append(slices.Clone(linked), d)
	refused := policy.refusesTaints || slices.ContainsFunc(group, f.refuses) || policy.pins(f.storedSlices(), group...)
	noTaints := refused || !f.cluster.Enabled(taintsGate)
	return slices.ContainsFunc(linked, func(other device) bool {
		bad := !other.absent && (f.bad(other) || f.unsafe(other)) || other.absent && f.obstructed()
		return bad && noTaints || !other.absent && (f.skipped(other) || f.stripped(other))
	})
}

// besideUndefined reports whether nothing tells what a bad partition overlaps.
func (f facts) besideUndefined(d device) bool {
	return len(d.units) > 0 && f.skipsInvalid() && len(f.those(func(other device) bool { return other.defect == unknownSet })) > 0
}

func (f facts) inOtherPool(d device) bool {
	return slices.ContainsFunc(poolNames, func(other string) bool {
		stored := poolIn(f.meter.slices, other).Devices()
		return other != f.name && f.moved.Has(d.hardware) && slices.ContainsFunc(stored, named(d.name))
	})
}

func (f facts) heldWithout(d device) bool {
	return f.holds[f.name].excuses(d.name) || f.looksLikeOutage()
}
