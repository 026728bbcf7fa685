// Package validate finds what no supported server accepts or no scheduler can
// use. Where servers differ it applies the most lenient limit, and leaves the
// rest to the server.
package validate

import (
	"strings"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/slicekeeper/slicekeeper/internal/pool/body"
)

// Rules is what validation needs to know about the controller.
type Rules struct {
	Driver string
	// NodeLocal is set if slices get a node name.
	NodeLocal bool
	// ForbidOwnDomain refuses names that are qualified with Driver.
	ForbidOwnDomain bool
}

// Problem is one fault in a pool.
type Problem struct {
	// Slice is -1 if the fault is not in one slice.
	Slice int
	// Device is nil if the fault is not in one device.
	Device *string
	Err    *field.Error
}

// DriverName checks the name of a driver, or the domain of an attribute.
func DriverName(name string, path *field.Path) field.ErrorList {
	if len(name) > resourceapi.DriverNameMaxLength {
		return field.ErrorList{field.TooLong(path, "", resourceapi.DriverNameMaxLength)}
	}
	return invalid(path, name, content.IsDNS1123Subdomain(strings.ToLower(name)))
}

// PoolName checks the name of a pool.
func PoolName(name string, path *field.Path) field.ErrorList {
	if len(name) > resourceapi.PoolNameMaxLength {
		return field.ErrorList{field.TooLong(path, "", resourceapi.PoolNameMaxLength)}
	}
	for part := range strings.SplitSeq(name, "/") {
		if errs := invalid(path, name, content.IsDNS1123Subdomain(part)); errs != nil {
			return errs
		}
	}
	return nil
}

// Pool checks a pool that the driver has cut into slices.
func (r Rules) Pool(name string, specs []body.Spec) []Problem {
	return r.Changes(name, specs, true, nil)
}

// Inventory checks a pool that has yet to be cut, given as one oversized spec.
func (r Rules) Inventory(name string, spec body.Spec) []Problem {
	return r.Changes(name, []body.Spec{spec}, false, nil)
}

// Changes checks a pool that is sliced, or an inventory. Checked may be nil.
// Otherwise the pool has the device names of a valid one, and it tells which
// devices are the same as there.
func (r Rules) Changes(name string, specs []body.Spec, sliced bool, checked func(slice, position int) bool) []Problem {
	var problems []Problem
	add := func(slice int, device *string, errs field.ErrorList) {
		if !sliced {
			slice = -1
		}
		for _, err := range errs {
			problems = append(problems, Problem{Slice: slice, Device: device, Err: err})
		}
	}
	add(-1, nil, PoolName(name, field.NewPath("name")))

	counterSets := map[string]counters{}
	for i := range specs {
		add(i, nil, r.nodeSelection(&specs[i]))
		if sliced {
			add(i, nil, tooMany(field.NewPath("devices"), len(specs[i].Devices), resourceapi.ResourceSliceMaxDevices))
			add(i, nil, tooMany(field.NewPath("sharedCounters"), len(specs[i].SharedCounters), inlineCounterLimit))
		}
		for j, set := range specs[i].SharedCounters {
			path := field.NewPath("sharedCounters").Index(j)
			found, errs := counterSet(set, path)
			add(i, nil, errs)
			if _, duplicate := counterSets[set.Name]; duplicate {
				add(i, nil, field.ErrorList{field.Duplicate(path.Child("name"), set.Name)})
			}
			counterSets[set.Name] = found
		}
	}

	seen := sets.New[string]()
	for i := range specs {
		perDevice := ptr.Deref(specs[i].PerDeviceNodeSelection, false)
		for j := range specs[i].Devices {
			if checked != nil && checked(i, j) {
				continue
			}
			device, path := &specs[i].Devices[j], field.NewPath("devices").Index(j)
			errs := r.device(device, perDevice, counterSets, path)
			if seen.Has(device.Name) {
				errs = append(errs, field.Duplicate(path.Child("name"), device.Name))
			}
			seen.Insert(device.Name)
			if len(errs) > 0 {
				add(i, ptr.To(device.Name), errs)
			}
		}
	}
	return problems
}

func (r Rules) nodeSelection(spec *body.Spec) field.ErrorList {
	path := field.NewPath("nodeSelector")
	errs := nodeSelector(spec.NodeSelector, path)
	chosen := count(spec.NodeSelector != nil, spec.AllNodes != nil)
	switch perDevice := ptr.Deref(spec.PerDeviceNodeSelection, false); {
	case r.NodeLocal && chosen > 0:
		errs = append(errs, field.Forbidden(path, "the pools of a Node owner are local to it and take neither NodeSelector nor AllNodes; set Options.PoolNames to export them"))
	case !r.NodeLocal && (chosen > 1 || chosen == 0 && !perDevice):
		errs = append(errs, field.Required(path, "set exactly one of NodeSelector, AllNodes and PerDeviceNodeSelection"))
	}
	return errs
}

func invalid(path *field.Path, value string, messages []string) field.ErrorList {
	var errs field.ErrorList
	for _, message := range messages {
		errs = append(errs, field.Invalid(path, value, message))
	}
	return errs
}

func tooMany(path *field.Path, actual, limit int) field.ErrorList {
	if actual > limit {
		return field.ErrorList{field.TooMany(path, actual, limit)}
	}
	return nil
}

func count(conditions ...bool) int {
	n := 0
	for _, condition := range conditions {
		if condition {
			n++
		}
	}
	return n
}
