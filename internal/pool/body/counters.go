package body

import (
	"reflect"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// Counters holds the counter sets of a pool, by name.
type Counters map[string]resourceapi.CounterSet

// IndexCounters indexes counter sets.
func IndexCounters(sets []resourceapi.CounterSet) Counters {
	counters := make(Counters, len(sets))
	for _, set := range sets {
		counters[set.Name] = set
	}
	return counters
}

// Resolve reports whether every counter that a device consumes is defined.
func (c Counters) Resolve(device Device) bool {
	if !device.IsPartition() {
		return true
	}
	for _, consumption := range device.Decode().ConsumesCounters {
		set, defined := c[consumption.CounterSet]
		if !defined {
			return false
		}
		for name := range consumption.Counters {
			if _, defined := set.Counters[name]; !defined {
				return false
			}
		}
	}
	return true
}

// largeBinary is a little under 100Ti. From there on, a quantity with a binary suffix is
// parsed into a number that copies of it share. Schedulers before 1.37 then
// change a counter while they add it up, and overcommit it.
const largeBinary = 9e13

// respell writes large counters in decimal, which changes no amount.
func respell[C any](counters map[string]C) {
	for name, counter := range counters {
		// By reflection, because from k8s.io/api v0.38 on a consumed amount is a pointer.
		value := reflect.Indirect(reflect.ValueOf(&counter).Elem().FieldByName("Value"))
		if !value.IsValid() {
			continue
		}
		if q, _ := reflect.TypeAssert[*resource.Quantity](value.Addr()); q.Format == resource.BinarySI && q.AsApproximateFloat64() >= largeBinary {
			*q = *resource.NewDecimalQuantity(*q.AsDec(), resource.DecimalSI)
			counters[name] = counter
		}
	}
}

// Amount returns the amount in the Value field of a consumed counter, or nil. The
// field is a pointer from k8s.io/api v0.38 on.
func Amount[Q resource.Quantity | *resource.Quantity](value *Q) *resource.Quantity {
	if pointer, ok := any(value).(**resource.Quantity); ok {
		return *pointer
	}
	amount, _ := any(value).(*resource.Quantity)
	return amount
}
