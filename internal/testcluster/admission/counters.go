package admission

import (
	"fmt"
	"slices"
	"strings"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/slicekeeper/slicekeeper/internal/pool/body"
	"github.com/slicekeeper/slicekeeper/internal/pool/check"
)

// maxCompatibilityGroups has no constant in k8s.io/api v0.36.
const maxCompatibilityGroups = 2

// counterLayout checks where counters are, and how many a slice has.
func (r Rules) counterLayout(spec *resourceapi.ResourceSliceSpec, path *field.Path) field.ErrorList {
	if !r.CountersPerSlice() {
		return slices.Concat(
			unless(len(spec.SharedCounters) == 0 || len(spec.Devices) == 0,
				field.Invalid(path, field.OmitValueType{}, "sharedCounters and devices must be in separate slices")),
			check.AtMost(resourceapi.ResourceSliceMaxCounterSets, len(spec.SharedCounters), path.Child("sharedCounters")),
		)
	}
	var shared, consumed int
	for _, set := range spec.SharedCounters {
		shared += len(set.Counters)
	}
	for _, device := range spec.Devices {
		consumed += countersIn(device.ConsumesCounters)
	}
	return slices.Concat(
		total(body.MaxInlineCounters, shared, path.Child("sharedCounters")),
		total(body.MaxInlineConsumed, consumed, path.Child("devices")),
	)
}

func countersIn(consumptions []resourceapi.DeviceCounterConsumption) (n int) {
	for _, consumption := range consumptions {
		n += len(consumption.Counters)
	}
	return n
}

func total(limit, counters int, path *field.Path) field.ErrorList {
	if counters <= limit {
		return nil
	}
	return field.ErrorList{field.Invalid(path, counters, fmt.Sprintf("must have at most %d counters in all", limit))}
}

func (r Rules) counterSets(sets []resourceapi.CounterSet, path *field.Path) field.ErrorList {
	return slices.Concat(
		check.Unique(sets, path, func(set resourceapi.CounterSet) string { return set.Name }),
		check.EachItem(sets, path, func(set resourceapi.CounterSet, path *field.Path) field.ErrorList {
			return slices.Concat(
				check.DNSLabel(set.Name, path.Child("name")),
				counters(set.Counters, resourceapi.ResourceSliceMaxCountersPerCounterSet, path.Child("counters"), r.sharedCounter),
			)
		}),
	)
}

// counters checks a map of shared or of consumed counters, whose types differ from v0.38 on.
func counters[V any](entries map[string]V, limit int, path *field.Path, checkOne func(any, *field.Path) field.ErrorList) field.ErrorList {
	return slices.Concat(
		unless(len(entries) > 0, field.Required(path, "")),
		check.AtMost(limit, len(entries), path),
		check.EachEntry(entries, path, func(name string, counter V, path *field.Path) field.ErrorList {
			return append(check.DNSLabel(name, path), checkOne(&counter, path)...)
		}),
	)
}

func (r Rules) sharedCounter(counter any, path *field.Path) field.ErrorList {
	if r.Minor < 38 {
		return nil
	}
	value := optional[resource.Quantity](counter, "Value")
	policy := optional[*resourceapi.CapacityRequestPolicy](counter, "ConsumptionPolicy")
	return append(notNegative(&value, path.Child("value")), r.policy(policy, value, path.Child("consumptionPolicy"))...)
}

func (r Rules) consumedCounter(counter any, path *field.Path) field.ErrorList {
	if r.Minor < 38 {
		return nil
	}
	value := optional[*resource.Quantity](counter, "Value")
	from := optional[*struct{ CapacityName resourceapi.QualifiedName }](counter, "ValueFrom")
	switch {
	case check.Count(value != nil, from != nil) != 1:
		return field.ErrorList{field.Invalid(path, field.OmitValueType{}, "must have exactly one of value and valueFrom")}
	case from != nil:
		return r.qualifiedName(from.CapacityName, path.Child("valueFrom", "capacityName"))
	}
	return notNegative(value, path.Child("value"))
}

func (r Rules) consumptions(list []resourceapi.DeviceCounterConsumption, beside []resourceapi.CounterSet, path *field.Path) field.ErrorList {
	errs := slices.Concat(
		check.Unique(list, path, func(c resourceapi.DeviceCounterConsumption) string { return c.CounterSet }),
		check.EachItem(list, path, r.consumption),
	)
	if !r.CountersPerSlice() {
		return append(errs, check.AtMost(resourceapi.ResourceSliceMaxDeviceCounterConsumptionsPerDevice, len(list), path)...)
	}
	return slices.Concat(errs, total(body.MaxInlineCounters, countersIn(list), path),
		check.EachItem(list, path, func(c resourceapi.DeviceCounterConsumption, path *field.Path) field.ErrorList {
			return references(c, beside, path)
		}))
}

func (r Rules) consumption(c resourceapi.DeviceCounterConsumption, path *field.Path) field.ErrorList {
	groups, groupsPath := optional[[]string](&c, "CompatibilityGroups"), path.Child("compatibilityGroups")
	return slices.Concat(
		check.DNSLabel(c.CounterSet, path.Child("counterSet")),
		counters(c.Counters, resourceapi.ResourceSliceMaxCountersPerDeviceCounterConsumption, path.Child("counters"), r.consumedCounter),
		check.AtMost(maxCompatibilityGroups, len(groups), groupsPath),
		check.Distinct(groups, groupsPath),
		check.EachItem(groups, groupsPath, check.DNSLabel),
	)
}

// references checks that a consumption finds its counters in its own slice.
func references(c resourceapi.DeviceCounterConsumption, beside []resourceapi.CounterSet, path *field.Path) field.ErrorList {
	for _, set := range slices.Backward(beside) { // Of two sets with one name, the last counts.
		if set.Name == c.CounterSet {
			return missing(c.Counters, set, path.Child("counters"))
		}
	}
	return field.ErrorList{field.Invalid(path.Child("counterSet"), c.CounterSet, "must be in the sharedCounters of the same slice")}
}

func missing[V any](consumed map[string]V, set resourceapi.CounterSet, path *field.Path) field.ErrorList {
	return check.EachEntry(consumed, path, func(name string, _ V, path *field.Path) field.ErrorList {
		_, found := set.Counters[name]
		return unless(found, field.NotFound(path, name))
	})
}

// partitionType checks the attribute that gives each partition its type.
func (r Rules) partitionType(spec, old *resourceapi.ResourceSliceSpec, path *field.Path) field.ErrorList {
	const member = "PartitionTypeAttribute"
	name, at := optional[*resourceapi.QualifiedName](spec, member), path.Child("partitionTypeAttribute")
	if name == nil {
		return nil
	}
	isPartition := func(d resourceapi.Device) bool { return len(d.ConsumesCounters) > 0 }
	errs := check.QualifiedName(*name, at)
	switch {
	case !slices.ContainsFunc(spec.Devices, isPartition):
		return field.ErrorList{field.Invalid(at, *name, "needs a device in this slice that consumes counters")}
	case !r.Enabled("DRAPartitionableDevicesType") && *name != optional[resourceapi.QualifiedName](old, member):
		return field.ErrorList{field.Forbidden(at, "cannot change while DRAPartitionableDevicesType is off")}
	case !strings.Contains(string(*name), "/"):
		return field.ErrorList{field.Invalid(at, *name, "must start with a domain")}
	case len(r.qualifiedName(*name, at)) > 0:
		return errs
	}
	return append(errs, check.EachItem(spec.Devices, path.Child("devices"), func(d resourceapi.Device, path *field.Path) field.ErrorList {
		attribute, found := d.Attributes[*name]
		if !found {
			attribute = d.Attributes[resourceapi.QualifiedName(strings.TrimPrefix(string(*name), spec.Driver+"/"))]
		}
		return unless(!isPartition(d) || attribute.StringValue != nil,
			field.Required(path.Child("attributes").Key(string(*name)), "spec.partitionTypeAttribute needs a string here"))
	})...)
}
