// Package validate finds what no supported server accepts or no scheduler can
// use. Where servers differ it applies the most lenient limit, and leaves the
// rest to the server.
package validate

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/slicekeeper/slicekeeper/internal/body"
)

// inlineCounterLimit is how many counter sets a slice, and how many consumptions
// a device, can have on Kubernetes 1.33 and 1.34. Later servers allow fewer.
const inlineCounterLimit = 32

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
	return r.check(name, specs, true)
}

// Inventory checks a pool that has yet to be cut, given as one oversized spec.
func (r Rules) Inventory(name string, spec body.Spec) []Problem {
	return r.check(name, []body.Spec{spec}, false)
}

func (r Rules) check(name string, specs []body.Spec, sliced bool) []Problem {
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

	counterSets := map[string]resourceapi.CounterSet{}
	for i := range specs {
		add(i, nil, r.nodeSelection(&specs[i]))
		if sliced {
			add(i, nil, tooMany(field.NewPath("devices"), len(specs[i].Devices), resourceapi.ResourceSliceMaxDevices))
			add(i, nil, tooMany(field.NewPath("sharedCounters"), len(specs[i].SharedCounters), inlineCounterLimit))
		}
		for j, set := range specs[i].SharedCounters {
			path := field.NewPath("sharedCounters").Index(j)
			add(i, nil, counterSet(set, path))
			if _, duplicate := counterSets[set.Name]; duplicate {
				add(i, nil, field.ErrorList{field.Duplicate(path.Child("name"), set.Name)})
			}
			counterSets[set.Name] = set
		}
	}

	seen := sets.New[string]()
	for i := range specs {
		perDevice := ptr.Deref(specs[i].PerDeviceNodeSelection, false)
		for j := range specs[i].Devices {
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

func nodeSelector(selector *corev1.NodeSelector, path *field.Path) field.ErrorList {
	if selector == nil || len(selector.NodeSelectorTerms) == 1 {
		return nil
	}
	return field.ErrorList{field.Invalid(path.Child("nodeSelectorTerms"), len(selector.NodeSelectorTerms), "the scheduler needs exactly one term")}
}

func counterSet(set resourceapi.CounterSet, path *field.Path) field.ErrorList {
	errs := invalid(path.Child("name"), set.Name, content.IsDNS1123Label(set.Name))
	path = path.Child("counters")
	if len(set.Counters) == 0 {
		errs = append(errs, field.Required(path, fmt.Sprintf("counter set %q has no counters", set.Name)))
	}
	errs = append(errs, tooMany(path, len(set.Counters), resourceapi.ResourceSliceMaxCountersPerCounterSet)...)
	for _, name := range slices.Sorted(maps.Keys(set.Counters)) {
		errs = append(errs, invalid(path.Key(name), name, content.IsDNS1123Label(name))...)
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
