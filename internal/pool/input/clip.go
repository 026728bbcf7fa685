package input

import (
	"reflect"
)

// maxText is above the longest legal text in a slice, a label key of 317 bytes.
const maxText = 400

// Clip returns a copy in which overlong texts are cut, but are still too long to
// be legal. The checks find the same faults in it, and its bad news still counts.
func Clip[T any](value T) T {
	clip(reflect.ValueOf(&value).Elem())
	return value
}

// clip replaces all that a value refers to with copies, which it then clips.
func clip(value reflect.Value) {
	if !value.CanSet() || value.IsZero() {
		return
	}
	switch value.Kind() {
	case reflect.String:
		value.SetString(value.String()[:min(value.Len(), maxText+1)])
	case reflect.Pointer:
		value.Set(clippedCopy(value.Elem()).Addr())
	case reflect.Struct:
		for i := range value.NumField() {
			clip(value.Field(i))
		}
	case reflect.Slice:
		value.Set(reflect.AppendSlice(reflect.MakeSlice(value.Type(), 0, value.Len()), value))
		for i := range value.Len() {
			clip(value.Index(i))
		}
	case reflect.Map:
		entries := reflect.MakeMap(value.Type())
		for key, entry := range value.Seq2() {
			entries.SetMapIndex(clippedCopy(key), clippedCopy(entry))
		}
		value.Set(entries)
	default:
	}
}

func clippedCopy(value reflect.Value) reflect.Value {
	result := reflect.New(value.Type()).Elem()
	result.Set(value)
	clip(result)
	return result
}
