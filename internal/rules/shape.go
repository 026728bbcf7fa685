package rules

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
	"strings"

	resourceapi "k8s.io/api/resource/v1"
)

// The two maps of a device, as CEL calls them.
const (
	attributes = "attributes"
	capacity   = "capacity"
)

// key identifies an attribute or a capacity.
type key struct{ table, domain, id string }

func keyOf(table, name string) key {
	if domain, id, qualified := strings.Cut(name, "/"); qualified {
		return key{table, domain, id}
	}
	return key{table, "", name}
}

// in gives a key without a domain that of the driver.
func (k key) in(driver string) key { return key{k.table, cmp.Or(k.domain, driver), k.id} }

// valueType is a type as a message names it.
type valueType string

const (
	intType      valueType = "an int"
	doubleType   valueType = "a double"
	boolType     valueType = "a bool"
	stringType   valueType = "a string"
	versionType  valueType = "a version"
	quantityType valueType = "a quantity"
	intsType     valueType = "a list of ints"
	boolsType    valueType = "a list of bools"
	stringsType  valueType = "a list of strings"
	versionsType valueType = "a list of versions"
)

var itemTypes = map[valueType]valueType{intsType: intType, boolsType: boolType, stringsType: stringType, versionsType: versionType}

func typeOf(attribute resourceapi.DeviceAttribute) valueType {
	switch {
	case attribute.IntValue != nil:
		return intType
	case attribute.BoolValue != nil:
		return boolType
	case attribute.StringValue != nil:
		return stringType
	case attribute.VersionValue != nil:
		return versionType
	case attribute.IntValues != nil:
		return intsType
	case attribute.BoolValues != nil:
		return boolsType
	case attribute.VersionValues != nil:
		return versionsType
	}
	return stringsType
}

// suits reports whether a value of some type can equal what it is compared with.
func (r read) suits(t valueType) bool {
	if r.byItem {
		t = cmp.Or(itemTypes[t], t)
	}
	return r.comparedWith == "" || r.comparedWith == t || r.comparedWith == doubleType && t == intType
}

func (r read) describe(t valueType) string {
	switch item, isList := itemTypes[t]; {
	case r.suits(t):
		return fmt.Sprintf("%s is %s", r.id, t)
	case r.byItem && isList:
		return fmt.Sprintf("each item of %s is %s, compared with %s", r.id, item, r.comparedWith)
	default:
		return fmt.Sprintf("%s is %s, compared with %s", r.id, t, r.comparedWith)
	}
}

// shape is the names and types of a device's attributes and capacities. It is
// text so that the many devices which are alike can share one.
type shape string

func shapeOf(device *resourceapi.Device) shape {
	lines := make([]string, 0, len(device.Attributes)+len(device.Capacity))
	for name, attribute := range device.Attributes {
		lines = append(lines, attributes+"\t"+string(name)+"\t"+string(typeOf(attribute)))
	}
	for name := range device.Capacity {
		lines = append(lines, capacity+"\t"+string(name)+"\t"+string(quantityType))
	}
	slices.Sort(lines)
	return shape(strings.Join(lines, "\n"))
}

func (s shape) all(driver string) iter.Seq2[key, valueType] {
	return func(yield func(key, valueType) bool) {
		for line := range strings.SplitSeq(string(s), "\n") {
			if parts := strings.Split(line, "\t"); len(parts) == 3 && !yield(keyOf(parts[0], parts[1]).in(driver), valueType(parts[2])) {
				return
			}
		}
	}
}

// explain adds to CEL's error, which names neither, the attributes that an
// expression reads and their types on a device.
func (e *expression) explain(err error, driver string, s shape) error {
	var facts, mismatches []string
	for k, t := range s.all(driver) {
		for _, r := range e.reads {
			switch {
			case r.in(driver) != k:
			case r.suits(t):
				facts = append(facts, r.describe(t))
			default:
				mismatches = append(mismatches, r.describe(t))
			}
		}
	}
	if len(mismatches) > 0 {
		facts = mismatches
	}
	if len(facts) == 0 {
		return err
	}
	return fmt.Errorf("%w: %s", err, strings.Join(slices.Compact(facts), "; "))
}
