package body

import resourceapi "k8s.io/api/resource/v1"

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
