package feature

import (
	"reflect"
	"slices"
	"strings"

	resourceapi "k8s.io/api/resource/v1"
)

// gatedField is a field of an API type, by its index.
type gatedField struct {
	index int
	gate  Set
}

// fieldsByType holds those fields of the table that this release of k8s.io/api has.
var fieldsByType = func() map[reflect.Type][]gatedField {
	consumed, _ := reflect.TypeFor[resourceapi.DeviceCounterConsumption]().FieldByName("Counters")
	byType := map[reflect.Type][]gatedField{}
	for _, holder := range []reflect.Type{
		reflect.TypeFor[resourceapi.ResourceSliceSpec](), reflect.TypeFor[resourceapi.Device](), reflect.TypeFor[resourceapi.DeviceAttribute](),
		reflect.TypeFor[resourceapi.DeviceCapacity](), reflect.TypeFor[resourceapi.DeviceCounterConsumption](),
		reflect.TypeFor[resourceapi.Counter](), consumed.Type.Elem(),
	} {
		var fields []gatedField
		for _, g := range gates {
			for _, name := range g.fields {
				typeName, fieldName, _ := strings.Cut(name, ".")
				if field, ok := holder.FieldByName(fieldName); ok && typeName == holder.Name() {
					fields = append(fields, gatedField{field.Index[0], g.set})
				}
			}
		}
		byType[holder] = fields
	}
	return byType
}()

// OfDevice returns the gates whose fields a device uses.
func OfDevice(device *resourceapi.Device) Set { return visitDevice(device, 0) }

// OfTaints returns what a device needs for its taints.
func OfTaints(taints []resourceapi.DeviceTaint) Set {
	switch {
	case len(taints) == 0:
		return 0
	case slices.ContainsFunc(taints, hasNoEffect):
		return Taints | EffectNone
	default:
		return Taints
	}
}

func hasNoEffect(taint resourceapi.DeviceTaint) bool {
	return taint.Effect == resourceapi.DeviceTaintEffectNone
}

// OfSpec returns the gates whose fields a spec uses apart from its devices.
func OfSpec(spec *resourceapi.ResourceSliceSpec) Set { return visitSpec(spec, 0) }

// OfSlice returns the gates whose fields a spec or its devices use.
func OfSlice(spec *resourceapi.ResourceSliceSpec) Set {
	used := OfSpec(spec)
	for i := range spec.Devices {
		used |= OfDevice(&spec.Devices[i])
	}
	return used
}

// DropFromDevice removes the fields of some gates, and attributes that have no value without them.
func DropFromDevice(device *resourceapi.Device, dropped Set) { visitDevice(device, dropped) }

// DropFromSpec removes the fields of some gates from all but the devices.
func DropFromSpec(spec *resourceapi.ResourceSliceSpec, dropped Set) { visitSpec(spec, dropped) }

// IsList reports whether an attribute needs [ListAttributes].
func IsList(a resourceapi.DeviceAttribute) bool {
	return len(a.IntValues)+len(a.BoolValues)+len(a.StringValues)+len(a.VersionValues) > 0
}

func visitSpec(spec *resourceapi.ResourceSliceSpec, drop Set) (used Set) {
	for _, set := range spec.SharedCounters {
		used |= visitValues(set.Counters, drop)
	}
	return used | visit(spec, drop)
}

func visitDevice(device *resourceapi.Device, drop Set) (used Set) {
	for name, attribute := range device.Attributes {
		if IsList(attribute) {
			if used |= ListAttributes; drop.Has(ListAttributes) {
				delete(device.Attributes, name)
			}
		}
	}
	for i := range device.ConsumesCounters {
		used |= visitValues(device.ConsumesCounters[i].Counters, drop) | visit(&device.ConsumesCounters[i], drop)
	}
	used |= OfTaints(device.Taints)
	if drop.Has(EffectNone) {
		device.Taints = slices.DeleteFunc(device.Taints, hasNoEffect)
	}
	return used | visitValues(device.Capacity, drop) | visit(device, drop)
}

func visitValues[K comparable, V any](values map[K]V, drop Set) (used Set) {
	if len(values) == 0 || len(fieldsByType[reflect.TypeFor[V]()]) == 0 {
		return 0
	}
	var copied V
	for key, value := range values {
		copied = value
		own := visit(&copied, drop)
		if used |= own; own.Has(drop) {
			values[key] = copied
		}
	}
	return used
}

// visit returns the gates that a struct's own fields use, and clears the fields of those to drop.
func visit[T any](holder *T, drop Set) (used Set) {
	value := reflect.ValueOf(holder).Elem()
	for _, gated := range fieldsByType[value.Type()] {
		field := value.Field(gated.index)
		if isUnset(field) {
			continue
		}
		if used |= gated.gate; drop.Has(gated.gate) {
			field.SetZero()
		}
	}
	return used
}

// isUnset also holds for an empty list and for false, which mean the same as nothing.
func isUnset(field reflect.Value) bool {
	switch field.Kind() {
	case reflect.Slice, reflect.Map:
		return field.Len() == 0
	case reflect.Pointer:
		return field.IsNil() || field.Elem().Kind() == reflect.Bool && !field.Elem().Bool()
	default:
		return field.IsZero()
	}
}
