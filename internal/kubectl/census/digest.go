package census

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"

	"github.com/slicekeeper/slicekeeper/internal/pool/body"
	"github.com/slicekeeper/slicekeeper/internal/pool/validate"
)

// digest is the little that has to be kept of a slice.
type digest struct {
	name              string
	generation, count int64
	reach             *Reach
	devices           []deviceDigest
	counterSets       []counters
	badSelectors      []string
}

type deviceDigest struct {
	name  string
	reach *Reach
	// taints has those that keep pods away.
	taints []resourceapi.DeviceTaint
	draws  []counters
	// capacity is nil unless claims can share the device.
	capacity map[string]resourceapi.DeviceCapacity
}

// counters is a counter set, or what a device consumes of one.
type counters struct {
	set setID
	// amounts is shared, and must not be changed.
	amounts amounts
}

// setID identifies a counter set in a pool.
type setID struct {
	name string
	// slice is set on Kubernetes 1.34, where each slice has its own counter sets.
	slice string
}

// amounts holds counters or capacities by name.
type amounts map[string]resource.Quantity

// digester shares what repeats from device to device, and from node to node.
type digester struct {
	reaches map[string]*Reach
	amounts map[string]amounts
}

func newDigester() digester {
	return digester{reaches: map[string]*Reach{}, amounts: map[string]amounts{}}
}

func (d digester) digest(slice *resourceapi.ResourceSlice) digest {
	spec := &slice.Spec
	s := digest{
		name:       slice.Name,
		generation: spec.Pool.Generation,
		count:      spec.Pool.ResourceSliceCount,
		reach:      d.reach(spec.NodeName, spec.AllNodes, spec.NodeSelector),
		devices:    make([]deviceDigest, len(spec.Devices)),
	}
	s.checkSelector("slice "+slice.Name, spec.NodeSelector)

	var scope string
	if len(spec.SharedCounters) > 0 && len(spec.Devices) > 0 {
		scope = slice.Name
	}
	for _, set := range spec.SharedCounters {
		id := setID{name: set.Name, slice: scope}
		s.counterSets = append(s.counterSets, counters{set: id, amounts: d.share(amountsOf(set))})
	}
	for i := range spec.Devices {
		device := &spec.Devices[i]
		s.devices[i] = d.device(spec.Driver, device, scope)
		s.devices[i].reach = s.reach
		if ptr.Deref(spec.PerDeviceNodeSelection, false) {
			s.devices[i].reach = d.reach(device.NodeName, device.AllNodes, device.NodeSelector)
		}
		s.checkSelector("device "+device.Name, device.NodeSelector)
	}
	return s
}

func (d digester) device(driver string, device *resourceapi.Device, scope string) deviceDigest {
	digest := deviceDigest{name: device.Name}
	for _, taint := range device.Taints {
		if body.Blocks(taint) {
			digest.taints = append(digest.taints, taint)
		}
	}
	for _, consumption := range device.ConsumesCounters {
		id := setID{name: consumption.CounterSet, slice: scope}
		digest.draws = append(digest.draws, counters{set: id, amounts: d.share(amountsDrawn(consumption))})
	}
	if ptr.Deref(device.AllowMultipleAllocations, false) {
		digest.capacity = map[string]resourceapi.DeviceCapacity{}
		for name, capacity := range device.Capacity {
			digest.capacity[capacityName(driver, name)] = capacity
		}
	}
	return digest
}

// capacityName is the same with and without the driver's domain.
func capacityName(driver string, name resourceapi.QualifiedName) string {
	return strings.TrimPrefix(string(name), driver+"/")
}

func amountsOf(set resourceapi.CounterSet) amounts {
	a := make(amounts, len(set.Counters))
	for name, counter := range set.Counters {
		a[name] = counter.Value
	}
	return a
}

func amountsDrawn(consumption resourceapi.DeviceCounterConsumption) amounts {
	a := make(amounts, len(consumption.Counters))
	for name, counter := range consumption.Counters {
		switch value := any(counter.Value).(type) {
		case resource.Quantity:
			a[name] = value
		case *resource.Quantity: // From k8s.io/api v0.38 on.
			a[name] = ptr.Deref(value, resource.Quantity{})
		}
	}
	return a
}

func (d digester) share(a amounts) amounts {
	var key strings.Builder
	for _, name := range slices.Sorted(maps.Keys(a)) {
		amount := a[name]
		key.WriteString(name + "=" + amount.String() + " ")
	}
	if d.amounts[key.String()] == nil {
		d.amounts[key.String()] = a
	}
	return d.amounts[key.String()]
}

func (d digester) reach(node *string, all *bool, selector *corev1.NodeSelector) *Reach {
	r := &Reach{Node: ptr.Deref(node, ""), all: ptr.Deref(all, false), selector: selector}
	switch {
	case r.all:
		r.text = "<all>"
	case selector != nil:
		r.text = describeSelector(selector)
	default:
		r.text = cmp.Or(r.Node, perDevice)
	}
	if d.reaches[r.text] == nil {
		d.reaches[r.text] = r
	}
	return d.reaches[r.text]
}

// checkSelector notes why the scheduler cannot use a selector that the server has stored.
func (s *digest) checkSelector(where string, selector *corev1.NodeSelector) {
	if selector == nil {
		return
	}
	if problems := (validate.Rules{}).Pool("any", []body.Spec{{NodeSelector: selector}}); len(problems) > 0 {
		s.badSelectors = append(s.badSelectors, where+": "+problems[0].Err.Error())
	}
}
