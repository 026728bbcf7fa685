package validate

import (
	"cmp"
	"reflect"
	"slices"
	"strings"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// This file reads the fields that differ between the supported releases of k8s.io/api.

var (
	consumptionPolicyField, hasConsumptionPolicy = reflect.TypeFor[resourceapi.Counter]().FieldByName("ConsumptionPolicy")

	// nodeAllocatableField is a map, whose name and values changed in v0.37.
	nodeAllocatableField, hasNodeAllocatable = reflect.TypeFor[resourceapi.Device]().FieldByNameFunc(func(name string) bool {
		return strings.HasPrefix(name, "NodeAllocatableResource")
	})
)

// consumptionPolicy returns nil before v0.38.
func consumptionPolicy(counter resourceapi.Counter) *resourceapi.CapacityRequestPolicy {
	if !hasConsumptionPolicy {
		return nil
	}
	policy, _ := reflect.TypeAssert[*resourceapi.CapacityRequestPolicy](reflect.ValueOf(counter).FieldByIndex(consumptionPolicyField.Index))
	return policy
}

// fixedAmount reads a consumed amount, which is optional from v0.38 on.
func fixedAmount[Q resource.Quantity | *resource.Quantity](value Q) (resource.Quantity, bool) {
	switch q := any(value).(type) {
	case resource.Quantity:
		return q, true
	case *resource.Quantity:
		if q != nil {
			return *q, true
		}
	}
	return resource.Quantity{}, false
}

// capacityName returns the name in a consumed counter's valueFrom, which exists from v0.38 on.
func capacityName(consumption resourceapi.DeviceCounterConsumption, counter string) *resourceapi.QualifiedName {
	from := reflect.Indirect(reflect.ValueOf(consumption.Counters[counter]).FieldByName("ValueFrom"))
	if !from.IsValid() {
		return nil
	}
	return new(resourceapi.QualifiedName(from.FieldByName("CapacityName").String()))
}

// nodeAllocatable checks the multipliers and overheads of a device's node resources.
func nodeAllocatable(device *resourceapi.Device, path *field.Path) field.ErrorList {
	if !hasNodeAllocatable {
		return nil
	}
	resources := reflect.ValueOf(device).Elem().FieldByIndex(nodeAllocatableField.Index)
	if resources.Len() == 0 {
		return nil
	}
	names := resources.MapKeys()
	slices.SortFunc(names, func(a, b reflect.Value) int { return cmp.Compare(a.String(), b.String()) })
	var errs field.ErrorList
	for _, name := range names {
		errs = append(errs, amountsIn(resources.MapIndex(name), path.Child(jsonName(nodeAllocatableField)).Key(name.String()))...)
	}
	return errs
}

// amountsIn checks each quantity in a tree of structs and pointers.
func amountsIn(value reflect.Value, path *field.Path) field.ErrorList {
	if value = reflect.Indirect(value); value.Kind() != reflect.Struct {
		return nil
	}
	if q, ok := reflect.TypeAssert[resource.Quantity](value); ok {
		return amount(q, path)
	}
	var errs field.ErrorList
	for member, child := range value.Fields() {
		if member.IsExported() {
			errs = append(errs, amountsIn(child, path.Child(jsonName(member)))...)
		}
	}
	return errs
}

func jsonName(member reflect.StructField) string {
	name, _, _ := strings.Cut(member.Tag.Get("json"), ",")
	return name
}
