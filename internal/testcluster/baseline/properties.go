package baseline

import (
	"fmt"
	"strconv"
	"strings"

	resourceapi "k8s.io/api/resource/v1"
)

const capacityKind = "a capacity"

// property is an attribute or a capacity, as a selector sees it.
type property struct {
	name string
	// kind is its type with an article, such as "a string".
	kind  string
	value string
}

func (p property) changeName() string {
	if p.kind == capacityKind {
		return "capacity:" + p.name
	}
	return "attribute:" + p.name
}

// properties returns the attributes by name. Capacities can have the same names, so theirs get a prefix.
func properties(driver string, device resourceapi.Device) map[string]property {
	all := map[string]property{}
	for qualified, attribute := range device.Attributes {
		name := unqualified(driver, string(qualified))
		kind, value := describe(attribute)
		all[name] = property{name: name, kind: kind, value: value}
	}
	for qualified := range device.Capacity {
		capacity := property{name: unqualified(driver, string(qualified)), kind: capacityKind}
		all[capacity.changeName()] = capacity
	}
	return all
}

// unqualified drops the driver's own domain, which a selector cannot tell from none.
func unqualified(driver, name string) string { return strings.TrimPrefix(name, driver+"/") }

func describe(a resourceapi.DeviceAttribute) (kind, value string) {
	switch {
	case a.IntValue != nil:
		return "an int", fmt.Sprint(*a.IntValue)
	case a.BoolValue != nil:
		return "a bool", fmt.Sprint(*a.BoolValue)
	case a.StringValue != nil:
		return "a string", strconv.Quote(*a.StringValue)
	case a.VersionValue != nil:
		return "a version", *a.VersionValue
	case len(a.IntValues) > 0:
		return "a list of ints", fmt.Sprint(a.IntValues)
	case len(a.BoolValues) > 0:
		return "a list of bools", fmt.Sprint(a.BoolValues)
	case len(a.StringValues) > 0:
		return "a list of strings", fmt.Sprintf("%q", a.StringValues)
	case len(a.VersionValues) > 0:
		return "a list of versions", fmt.Sprint(a.VersionValues)
	default:
		return "without a value", ""
	}
}
