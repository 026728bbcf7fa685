// Package validate finds what no supported server accepts or no scheduler can
// use. Where servers differ it applies the most lenient limit, and leaves the
// rest to the server.
package validate

import (
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/slicekeeper/slicekeeper/internal/pool/body"
	"github.com/slicekeeper/slicekeeper/internal/pool/check"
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
	add(-1, nil, check.PoolName(name, field.NewPath("name")))

	counterSets := map[string]counters{}
	for i := range specs {
		add(i, nil, r.nodeSelection(&specs[i]))
		if sliced {
			add(i, nil, check.AtMost(body.MaxDevices, len(specs[i].Devices), field.NewPath("devices")))
			add(i, nil, check.AtMost(inlineCounterLimit, len(specs[i].SharedCounters), field.NewPath("sharedCounters")))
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
	chosen := check.Count(spec.NodeSelector != nil, spec.AllNodes != nil)
	switch perDevice := ptr.Deref(spec.PerDeviceNodeSelection, false); {
	case r.NodeLocal && chosen > 0:
		errs = append(errs, field.Forbidden(path, "the pools of a Node owner are local to it and take neither NodeSelector nor AllNodes; set Options.PoolNames to export them"))
	case !r.NodeLocal && (chosen > 1 || chosen == 0 && !perDevice):
		errs = append(errs, field.Required(path, "set exactly one of NodeSelector, AllNodes and PerDeviceNodeSelection"))
	}
	return errs
}
