package kubectl

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unique"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/slicekeeper/slicekeeper/internal/pool/body"
	"github.com/slicekeeper/slicekeeper/internal/pool/validate"
)

// digest is the little that has to be kept of a slice.
type digest struct {
	name              string
	generation, count int64
	// node is empty unless the slice is local to one. Reach describes its nodes in any case.
	node, reach string
	devices     []deviceDigest
	counterSets []counters
	// consumed has, for each counter set that devices consume from, all counters that they name.
	consumed     []counters
	badSelectors []string
}

type deviceDigest struct {
	name    string
	tainted bool
}

// counters is the names in one counter set.
type counters struct {
	set string
	// names is joined by spaces, and shared since most sets have the same.
	names unique.Handle[string]
}

func countersOf(set string, names []string) counters {
	slices.Sort(names)
	return counters{set, unique.Make(strings.Join(names, " "))}
}

func digestOf(slice *resourceapi.ResourceSlice) digest {
	spec := &slice.Spec
	d := digest{
		name: slice.Name, generation: spec.Pool.Generation, count: spec.Pool.ResourceSliceCount,
		node: ptr.Deref(spec.NodeName, ""), reach: reach(spec), devices: make([]deviceDigest, len(spec.Devices)),
	}
	checkSelector := func(where string, selector *corev1.NodeSelector) {
		if fault := selectorFault(selector); fault != "" {
			d.badSelectors = append(d.badSelectors, where+": "+fault)
		}
	}
	checkSelector("slice "+slice.Name, spec.NodeSelector)
	for _, set := range spec.SharedCounters {
		d.counterSets = append(d.counterSets, countersOf(set.Name, slices.Collect(maps.Keys(set.Counters))))
	}

	consumed := map[string]sets.Set[string]{}
	for i := range spec.Devices {
		device := &spec.Devices[i]
		d.devices[i] = deviceDigest{device.Name, slices.ContainsFunc(device.Taints, body.Blocks)}
		checkSelector("device "+device.Name, device.NodeSelector)
		for _, consumption := range device.ConsumesCounters {
			if consumed[consumption.CounterSet] == nil {
				consumed[consumption.CounterSet] = sets.New[string]()
			}
			for name := range consumption.Counters {
				consumed[consumption.CounterSet].Insert(name)
			}
		}
	}
	for _, set := range slices.Sorted(maps.Keys(consumed)) {
		d.consumed = append(d.consumed, countersOf(set, consumed[set].UnsortedList()))
	}
	return d
}

// selectorFault says why the scheduler cannot use a selector that the server has stored.
func selectorFault(selector *corev1.NodeSelector) string {
	if selector == nil {
		return ""
	}
	if problems := (validate.Rules{}).Pool("any", []body.Spec{{NodeSelector: selector}}); len(problems) > 0 {
		return problems[0].Err.Error()
	}
	return ""
}

func reach(spec *resourceapi.ResourceSliceSpec) string {
	switch {
	case ptr.Deref(spec.AllNodes, false):
		return "<all>"
	case spec.NodeSelector == nil:
		return cmp.Or(ptr.Deref(spec.NodeName, ""), "<per device>")
	}
	var parts []string
	for _, term := range spec.NodeSelector.NodeSelectorTerms {
		for _, r := range slices.Concat(term.MatchExpressions, term.MatchFields) {
			if r.Operator == corev1.NodeSelectorOpIn && len(r.Values) == 1 {
				parts = append(parts, r.Key+"="+r.Values[0])
			} else {
				parts = append(parts, fmt.Sprintf("%s %s (%s)", r.Key, r.Operator, strings.Join(r.Values, ",")))
			}
		}
	}
	return cmp.Or(strings.Join(parts, ","), "<none>")
}
