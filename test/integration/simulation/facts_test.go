package simulation

import (
	"errors"
	"math"
	"slices"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/slicekeeper/slicekeeper/resourceslice"
	poolcheck "github.com/slicekeeper/slicekeeper/test/integration/judge"
)

// facts is what is true of one pool now, whatever its publisher says.
type facts struct {
	*auditor
	*pool
	name       string
	conditions conditions
}

// those returns the driver's devices that match.
func (f facts) those(match func(device) bool) []device {
	return slices.DeleteFunc(f.present(), func(d device) bool { return !match(d) })
}

// everKnown returns each device that the pool has had, under each of its names.
func (f facts) everKnown() (devices []device) {
	for id, d := range f.known {
		if id.pool == f.name {
			devices = append(devices, d)
		}
	}
	return devices
}

func (f facts) storedSlices() poolcheck.Pool { return poolIn(f.meter.slices, f.name) }

// lastCompleteDevices leaves out those that only 1.34 offers, from a pool that is not yet complete.
func (f facts) lastCompleteDevices() sets.Set[string] {
	names := sets.New[string]()
	for _, device := range poolIn(f.lastComplete, f.name).Devices() {
		names.Insert(device.Name)
	}
	return names
}

func (f facts) wasOffered(d device) bool { return f.mayBeInUse.Has(id{f.name, d.name}) }

// bad reports whether a device has to be kept off offer for its own sake.
func (f facts) bad(d device) bool { return !f.wanted.Has(id{f.name, d.name}) || d.defect != "" }

// tooLarge reports whether a partition needs more than its card reports.
func (f facts) tooLarge(d device) bool { return clash([]device{d}, f.sizes) != "" }

func (f facts) skipsInvalid() bool { return f.inventory && f.skipInvalid }

// refuses reports whether admission keeps a device from being written as it has to be.
func (f facts) refuses(d device) bool {
	p := f.conditions.policy
	return d.name == p.banned || d.name == p.unreachable || p.refusesTaints && (f.bad(d) || f.unsafe(d))
}

// obstructed reports whether the input is invalid or refused, or is an atomic
// update with a device that has yet to leave another pool.
func (f facts) obstructed() bool {
	atomic := f.generation > f.storedSlices().Generation()
	return !f.valid() || slices.ContainsFunc(f.present(), func(d device) bool {
		return f.refuses(d) || d.defect == poison || d.defect == refused && !f.skipsInvalid() || atomic && f.inOtherPool(d)
	})
}

// unsafe reports whether a gate is off without which a partition could be allocated wrongly.
func (f facts) unsafe(d device) bool { return f.needsCounters(d) || f.needsGroups(d) }

// needsCounters reports whether a partition overlaps ones that may be in use. No
// new instance can tell whether one that is withheld was on offer before.
func (f facts) needsCounters(d device) bool {
	lost := overbooked(f.those(f.wasOffered), f.sizes)
	rivals := f.those(func(other device) bool {
		return other.name == d.name || f.wasOffered(other) || f.bad(other) || other.drawsOn(lost...)
	})
	return !f.cluster.Enabled(countersGate) && d.drawsOn(overbooked(rivals, f.sizes)...)
}

func (f facts) needsGroups(d device) bool {
	unlimited := map[string]int64{"card-0": math.MaxInt64, "card-1": math.MaxInt64}
	return !f.cluster.Enabled(groupsGate) && d.drawsOn(overbooked(f.present(), unlimited)...)
}

// cannotGo reports whether a device stays on offer because others would have to
// go with it, and the status says so.
func (f facts) cannotGo(name string, status resourceslice.PoolStatus) bool {
	d := f.known[id{f.name, name}]
	return f.conditions.policy.pins(f.storedSlices(), append(f.linked(d), d)...) && saysStillOffered(status, name)
}

func saysStillOffered(status resourceslice.PoolStatus, device string) bool {
	err, ok := errors.AsType[*resourceslice.StillOfferedError](status.Err)
	return ok && slices.Contains(err.Devices, device)
}

// gateOffUnnoticed reports whether a device depends on stored fields whose gate has
// been turned off since, while admission refuses the dry run that would tell. The
// scheduler then ignores or skips them, whoever has published them.
func (f facts) gateOffUnnoticed(name string) bool {
	policy := f.conditions.policy
	refusesProbes := policy.refusesDryRuns || policy.refusesTaints && slices.ContainsFunc(f.storedSlices().Devices(), hasTaints)
	return refusesProbes && slices.ContainsFunc(f.storedSlices(), func(slice *resourceapi.ResourceSlice) bool {
		i := slices.IndexFunc(slice.Spec.Devices, named(name))
		misread := i >= 0 && (f.cluster.skips(slice) || !f.cluster.Enabled(taintsGate) && hasTaints(slice.Spec.Devices[i]))
		return misread || f.cluster.skipsPoolOf(slice)
	})
}

// looksLikeOutage reports whether a pool that lacks slices gets a 500 for its input,
// and has no slice by which to tell that other writes would pass.
func (f facts) looksLikeOutage() bool {
	unreachable, stored := f.conditions.policy.unreachable, f.storedSlices()
	fails := func(d device) bool { return d.defect == poison || d.name == unreachable }
	passes := func(slice *resourceapi.ResourceSlice) bool {
		return !slices.ContainsFunc(slice.Spec.Devices, named(unreachable))
	}
	return (len(stored) == 0 || !stored.Complete()) && !slices.ContainsFunc(stored, passes) && len(f.those(fails)) > 0
}
