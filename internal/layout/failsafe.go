package layout

import (
	"maps"
	"reflect"
	"slices"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/slicekeeper/slicekeeper/internal/body"
)

// WithoutTaints returns what is safe to offer on a server that drops taints, and
// the names of the devices that are not.
func WithoutTaints(all body.Spec) (safe body.Spec, withheld []string) {
	var devices []resourceapi.Device
	for _, device := range all.Devices {
		if slices.ContainsFunc(device.Taints, body.Blocks) {
			withheld = append(withheld, device.Name)
			continue
		}
		device.Taints = nil
		devices = append(devices, device)
	}
	return body.WithDevices(all, devices), withheld
}

// WithoutCounters returns what is safe to offer on a server that drops counters:
// devices that can all be allocated at the same time. Those already published
// are chosen first, as they may be in use; then the driver's order decides.
func WithoutCounters(all body.Spec, published sets.Set[string]) (safe body.Spec, withheld []string) {
	left := budget{}
	for _, set := range all.SharedCounters {
		for name, counter := range set.Counters {
			left[counterID{set.Name, name}] = counter.Value
		}
	}
	whole := maps.Clone(left)
	chosen := sets.New[string]()
	for _, wasPublished := range []bool{true, false} {
		for _, device := range all.Devices {
			if published.Has(device.Name) == wasPublished && left.take(needs(device, whole)) {
				chosen.Insert(device.Name)
			}
		}
	}

	var devices []resourceapi.Device
	for _, device := range all.Devices {
		if !chosen.Has(device.Name) {
			withheld = append(withheld, device.Name)
			continue
		}
		device.ConsumesCounters = nil
		devices = append(devices, device)
	}
	all.SharedCounters = nil
	return body.WithDevices(all, devices), withheld
}

type counterID struct{ set, name string }

type budget map[counterID]resource.Quantity

// take subtracts the amounts if all of them are left.
func (b budget) take(amounts budget) bool {
	for id, amount := range amounts {
		if amount.Cmp(b[id]) > 0 {
			return false
		}
	}
	for id, amount := range amounts {
		rest := b[id].DeepCopy()
		rest.Sub(amount)
		b[id] = rest
	}
	return true
}

// needs returns what a device consumes. Newer APIs have more ways to exclude a
// neighbour (compatibility groups, amounts that depend on the claim); a device
// that uses one is taken to need its whole counter set.
func needs(device resourceapi.Device, whole budget) budget {
	amounts := budget{}
	for _, consumption := range device.ConsumesCounters {
		rest := consumption
		rest.CounterSet, rest.Counters = "", nil
		exclusive := !reflect.ValueOf(rest).IsZero()
		for name, counter := range consumption.Counters {
			amount, fixed := quantity(counter.Value)
			amounts[counterID{consumption.CounterSet, name}] = amount
			exclusive = exclusive || !fixed
		}
		if exclusive {
			for id, amount := range whole {
				if id.set == consumption.CounterSet {
					amounts[id] = amount
				}
			}
		}
	}
	return amounts
}

// quantity reads a consumed amount, which is optional from k8s.io/api v0.38 on.
func quantity[Q resource.Quantity | *resource.Quantity](value Q) (resource.Quantity, bool) {
	switch q := any(value).(type) {
	case resource.Quantity:
		return q, true
	case *resource.Quantity:
		if q != nil {
			return *q, true
		}
	}
	return resource.Quantity{}, false
}
