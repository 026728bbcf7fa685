package input

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/slicekeeper/slicekeeper/internal/pool/validate"
)

// A pool may take baseBytes, and bytesPerEntry for each device and counter set.
const (
	baseBytes     = 32 << 20
	bytesPerEntry = 8 << 10
)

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
				name, path := Clip(devices[j].Name), field.NewPath("devices").Index(j)
				overlong = append(overlong, validate.Problem{Slice: slice, Device: &name, Err: overlongText(path)})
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
	unnoticed := slices.DeleteFunc(overlong, func(p validate.Problem) bool { return noticed.Has(subjectOf(p)) })
	return append(problems, unnoticed...)
}
