package controller

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// maxNamedBytes bounds each list in a summary, so that all fit into an Event or a condition.
const maxNamedBytes = 200

// Offer sums up the devices of all pools for people. Each list has one text for each device.
type Offer struct {
	Wanted, Offered               int
	Left, Tainted, Withheld, Kept []string
}

// Offer sums up a status. It names a device's pool only if there are several.
func (s Status) Offer() (o Offer) {
	name := func(pool, device string) string {
		if _, found := s.Pools[pool]; found && len(s.Pools) == 1 {
			return device
		}
		return pool + "/" + device
	}
	for _, id := range s.Left {
		o.Left = append(o.Left, name(id.Pool, id.Device))
	}
	for _, poolName := range slices.Sorted(maps.Keys(s.Pools)) {
		pool := s.Pools[poolName]
		o.Wanted, o.Offered = o.Wanted+pool.Devices, o.Offered+pool.Offered
		for _, tainted := range pool.Tainted {
			o.Tainted = append(o.Tainted, fmt.Sprintf("%s (%s from %s)", name(poolName, tainted.Device), tainted.Taint, tainted.Source))
		}
		for _, withheld := range pool.Withheld {
			o.Withheld = append(o.Withheld, name(poolName, withheld.Device))
		}
		for _, device := range pool.Kept {
			o.Kept = append(o.Kept, name(poolName, device))
		}
	}
	return o
}

func (o Offer) String() string {
	text := fmt.Sprintf("%d of %d devices are on offer", o.Offered, o.Wanted)
	for _, part := range []struct {
		label   string
		devices []string
	}{{"no longer found", o.Left}, {"tainted", o.Tainted}, {"withheld", o.Withheld}, {"missing but kept for a claim", o.Kept}} {
		if len(part.devices) > 0 {
			text += "; " + part.label + ": " + Enumerate(part.devices)
		}
	}
	return text
}

// Enumerate lists as many texts as are quick to read, and counts the others.
func Enumerate(texts []string) string {
	size := 0
	for i, text := range texts {
		size += len(text) + len(", ")
		if i > 0 && size > maxNamedBytes {
			return fmt.Sprintf("%s and %d more", strings.Join(texts[:i], ", "), len(texts)-i)
		}
	}
	return strings.Join(texts, ", ")
}
