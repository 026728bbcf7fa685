package input

import (
	"reflect"

	resourceapi "k8s.io/api/resource/v1"
)

// itemBytes stands for what an item of a list or a map takes apart from its texts.
const itemBytes = 16

// size is an estimate of an encoding, made without allocating it. Values can share
// memory, so an encoding can be thousands of times larger than its source.
type size struct {
	// bytes counts texts as they are after [Clip].
	bytes int
	// overlong is set if there is a text to clip.
	overlong bool
}

// sizeOf goes by reflection, so that it covers the fields of later releases.
func sizeOf[T any](value *T) (s size) {
	s.add(reflect.ValueOf(value))
	return s
}

func (s *size) add(value reflect.Value) {
	switch value.Kind() {
	case reflect.String:
		s.addText(value.Len())
	case reflect.Pointer:
		s.add(value.Elem())
	case reflect.Struct:
		for i := range value.NumField() {
			s.add(value.Field(i))
		}
	case reflect.Slice:
		s.bytes += value.Len() * itemBytes
		for i := range value.Len() {
			s.add(value.Index(i))
		}
	case reflect.Map:
		s.bytes += value.Len() * itemBytes
		if value.Len() > 0 {
			s.addEntries(value)
		}
	default:
	}
}

// addEntries has shortcuts for the maps that most devices consist of.
func (s *size) addEntries(entries reflect.Value) {
	switch typed := entries.Interface().(type) {
	case map[resourceapi.QualifiedName]resourceapi.DeviceAttribute:
		for name, attribute := range typed {
			s.addText(len(name))
			if encoded := attribute.Size(); encoded <= maxText {
				s.bytes += encoded
			} else {
				s.add(reflect.ValueOf(attribute))
			}
		}
	case map[resourceapi.QualifiedName]resourceapi.DeviceCapacity:
		for name, capacity := range typed {
			s.addText(len(name))
			s.add(reflect.ValueOf(capacity.RequestPolicy))
		}
	default:
		for key, value := range entries.Seq2() {
			s.add(key)
			s.add(value)
		}
	}
}

func (s *size) addText(length int) {
	s.bytes += min(length, maxText+1)
	s.overlong = s.overlong || length > maxText
}
