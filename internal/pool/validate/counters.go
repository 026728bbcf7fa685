package validate

import (
	"fmt"
	"maps"
	"slices"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/slicekeeper/slicekeeper/internal/pool/body"
	"github.com/slicekeeper/slicekeeper/internal/pool/check"
)

// inlineCounterLimit is how many counter sets a slice, and how many consumptions
// a device, can have on Kubernetes 1.33 and 1.34, with one counter in each. Later
// servers allow fewer.
const inlineCounterLimit = body.MaxInlineCounters

// counters holds the counters of one set by name, each with the range to which
// consumption is rounded. That is nil unless the counter has a valid one.
type counters map[string]*resourceapi.CapacityRequestPolicyRange

func counterSet(set resourceapi.CounterSet, path *field.Path) (counters, field.ErrorList) {
	errs := check.DNSLabel(set.Name, path.Child("name"))
	path = path.Child("counters")
	if len(set.Counters) == 0 {
		errs = append(errs, field.Required(path, fmt.Sprintf("counter set %q has no counters", set.Name)))
	}
	errs = append(errs, check.AtMost(resourceapi.ResourceSliceMaxCountersPerCounterSet, len(set.Counters), path)...)

	found := make(counters, len(set.Counters))
	for _, name := range slices.Sorted(maps.Keys(set.Counters)) {
		counter, at := set.Counters[name], path.Key(name)
		policy := consumptionPolicy(counter)
		policyErrs := requestPolicy(policy, at.Child("consumptionPolicy"))
		errs = slices.Concat(errs, check.DNSLabel(name, at), counterAmount(counter.Value, at.Child("value")), policyErrs)
		found[name] = nil
		if policy != nil && len(policyErrs) == 0 {
			found[name] = policy.ValidRange
		}
	}
	return found, errs
}

func consumptions(list []resourceapi.DeviceCounterConsumption, counterSets map[string]counters, path *field.Path) field.ErrorList {
	errs := check.AtMost(inlineCounterLimit, len(list), path)
	for i, consumption := range list {
		at := path.Index(i)
		set, found := counterSets[consumption.CounterSet]
		if !found {
			errs = append(errs, field.NotFound(at.Child("counterSet"), consumption.CounterSet))
			continue
		}
		if slices.ContainsFunc(list[:i], func(c resourceapi.DeviceCounterConsumption) bool { return c.CounterSet == consumption.CounterSet }) {
			errs = append(errs, field.Duplicate(at.Child("counterSet"), consumption.CounterSet))
		}
		errs = append(errs, consumedCounters(consumption, set, at.Child("counters"))...)
	}
	return errs
}

func consumedCounters(consumption resourceapi.DeviceCounterConsumption, set counters, path *field.Path) field.ErrorList {
	if len(consumption.Counters) == 0 {
		return field.ErrorList{field.Required(path, "")}
	}
	var errs field.ErrorList
	for _, name := range slices.Sorted(maps.Keys(consumption.Counters)) {
		rounding, found := set[name]
		switch value, fixed := fixedAmount(consumption.Counters[name].Value); {
		case !found:
			errs = append(errs, field.NotFound(path.Key(name), name))
		case !fixed:
			errs = append(errs, amountFromClaim(capacityName(consumption, name), path.Key(name))...)
		case !isCounterAmount(value):
			errs = append(errs, counterAmount(value, path.Key(name).Child("value"))...)
		case rounding != nil && !canRound(value, rounding):
			errs = append(errs, field.Invalid(path.Key(name).Child("value"), field.OmitValueType{},
				"is too large or too fine for the scheduler to round to a step of the counter's consumptionPolicy"))
		}
	}
	return errs
}

func amountFromClaim(capacity *resourceapi.QualifiedName, path *field.Path) field.ErrorList {
	if capacity == nil {
		return field.ErrorList{field.Required(path, "set value or valueFrom")}
	}
	return check.QualifiedName(*capacity, path.Child("valueFrom", "capacityName"))
}
