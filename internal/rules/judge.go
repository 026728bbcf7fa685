package rules

import (
	"fmt"
	"slices"
	"unique"

	"k8s.io/apimachinery/pkg/util/sets"
)

// evidence is what the devices that a rule was tried on are like.
type evidence struct {
	driver string
	types  map[key]sets.Set[valueType]
	// tried is set if there was such a device, and missed if one lacked something that the rule needed.
	tried, missed bool
}

func evidenceFor(rule int, driver string, kinds sets.Set[unique.Handle[kind]]) evidence {
	e, shapes := evidence{driver: driver, types: map[key]sets.Set[valueType]{}}, sets.New[shape]()
	for handle := range kinds {
		if k := handle.Value(); outcome(k.outcomes[rule]) > otherDevice {
			e.tried, e.missed = true, e.missed || outcome(k.outcomes[rule]) == lacking
			shapes.Insert(k.shape)
		}
	}
	for s := range shapes {
		for k, t := range s.all(driver) {
			e.types[k] = e.types[k].Union(sets.New(t))
		}
	}
	return e
}

// judge finds names that no device has, and comparisons that no device can pass.
func (e evidence) judge(rule *Rule) (problems []Problem) {
	if !e.tried {
		return nil
	}
	add := func(p Problem) {
		if !slices.Contains(problems, p) {
			problems = append(problems, p)
		}
	}
	if hidden := keyOf(attributes, rule.Attribute).in(e.driver); rule.Action == HideAttribute && e.types[hidden] == nil {
		add(e.absent(hidden))
	}
	if rule.expression == nil {
		return problems
	}
	for _, r := range rule.expression.reads {
		types := sets.List(e.types[r.in(e.driver)])
		if len(types) > 0 {
			if !slices.ContainsFunc(types, r.suits) {
				add(Problem{Text: r.describe(types[0]), Certain: true})
			}
			continue
		}
		// A rule may well be meant for other hardware, and check for that first.
		if p := e.absent(r.in(e.driver)); p.Certain || e.missed && !r.optional {
			add(p)
		}
	}
	return problems
}

// absent is certain of a mistake if a device has something very similar.
func (e evidence) absent(k key) Problem {
	var neighbours, namesakes []string
	for other := range e.types {
		if other.table == k.table && other.domain == k.domain {
			neighbours = append(neighbours, other.id)
		} else if other.id == k.id {
			namesakes = append(namesakes, fmt.Sprintf("device.%s[%q].%s", other.table, other.domain, other.id))
		}
	}
	name, hint := k.id, didYouMean(k.id, neighbours)
	if k.domain != e.driver {
		name = k.domain + "/" + k.id
	}
	if len(namesakes) > 0 {
		hint = fmt.Sprintf("; did you mean %s?", slices.Min(namesakes))
	}
	return Problem{Text: fmt.Sprintf("no device has %q%s", name, hint), Certain: hint != ""}
}

// absentDevices finds the items of a rule's devices that select none. Selected is what the others do.
func (f *Finding) absentDevices(selected []string) (problems []Problem) {
	if f.Covered == 0 {
		return nil
	}
	for _, pattern := range f.deviceList().unused(selected) {
		problems = append(problems, Problem{Text: fmt.Sprintf("no device is called %q", pattern)})
	}
	return problems
}

// AbsentPlaces finds the items of a rule's pools and nodes that select none of
// those in a cluster. A driver cannot tell, since it knows only its own.
func (s Spec) AbsentPlaces(pools, nodes []string) (warnings []string) {
	for _, pattern := range s.poolList().unused(pools) {
		warnings = append(warnings, fmt.Sprintf("no published pool is called %q", pattern))
	}
	for _, pattern := range s.nodeList().unused(nodes) {
		warnings = append(warnings, fmt.Sprintf("nothing is published for a node called %q", pattern))
	}
	return warnings
}
