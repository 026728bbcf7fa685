package input

import (
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/slicekeeper/slicekeeper/internal/validate"
)

const (
	// maxText is above the longest legal text in a slice, a label key of 317 bytes.
	maxText = 400
	// A pool may take baseBytes, and bytesPerEntry for each device and counter set.
	baseBytes     = 32 << 20
	bytesPerEntry = 8 << 10
)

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

// measure returns a problem for each device, and each slice apart from its
// devices, that has an overlong text. It fails if clipping would not be enough.
func (d Draft) measure() (overlong []validate.Problem, err *field.Error) {
	limit := baseBytes
	for i := range d.Specs {
		limit += bytesPerEntry * (len(d.Specs[i].Devices) + len(d.Specs[i].SharedCounters))
	}

	total := 0
	for i, header := range d.Specs {
		slice, devices := i, header.Devices
		if d.Inventory {
			slice = -1
		}
		header.Devices = nil
		s := sizeOf(&header)
		if s.overlong {
			overlong = append(overlong, validate.Problem{Slice: slice, Err: overlongText(field.NewPath("spec"))})
		}
		total += s.bytes

		for j := 0; j < len(devices) && total <= limit; j++ {
			s := sizeOf(&devices[j])
			if s.overlong {
				path := field.NewPath("devices").Index(j)
				overlong = append(overlong, validate.Problem{Slice: slice, Device: new(Clip(devices[j].Name)), Err: overlongText(path)})
			}
			total += s.bytes
		}
		if total > limit {
			return nil, field.TooLong(field.NewPath("slices"), "", limit)
		}
	}
	return overlong, nil
}

func overlongText(path *field.Path) *field.Error {
	return field.Invalid(path, field.OmitValueType{}, "has a text that is longer than any field allows")
}

// withUnnoticed adds those overlong texts to some problems that the checks have
// missed, such as one in a field of a later release. Nothing clipped may be published.
func withUnnoticed(problems, overlong []validate.Problem) []validate.Problem {
	type subject struct {
		slice    int
		isDevice bool
		device   string
	}
	subjectOf := func(p validate.Problem) subject {
		return subject{p.Slice, p.Device != nil, ptr.Deref(p.Device, "")}
	}
	noticed := sets.New[subject]()
	for _, problem := range problems {
		noticed.Insert(subjectOf(problem))
	}
	return append(problems, slices.DeleteFunc(overlong, func(p validate.Problem) bool { return noticed.Has(subjectOf(p)) })...)
}
