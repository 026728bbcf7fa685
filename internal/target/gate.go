package target

import (
	"fmt"
	"maps"
	"slices"

	resourceapi "k8s.io/api/resource/v1"

	"github.com/slicekeeper/slicekeeper/internal/body"
)

// Taint marks a device that is held back but has to stay published.
var Taint = resourceapi.DeviceTaint{Key: "slicekeeper/withheld", Effect: resourceapi.DeviceTaintEffectNoSchedule}

// IsHeld reports whether a published device has [Taint].
func IsHeld(device body.Device) bool { return body.HasTaint(device.Taints(), Taint) }

// hold is why a device must not be on offer.
type hold struct {
	reason string
	// mustGo is set if the device cannot be published even with a taint.
	mustGo bool
	// dropped is set if the driver's input no longer has the device, and
	// released if its counters may come free, because that input is valid.
	dropped, released bool
}

// holds is all that has to be kept off offer in one pool.
type holds struct {
	devices map[string]hold
	// exposed holds the counter sets of partitions that are not there to be
	// held, each with the name of one such partition.
	exposed map[string]string
}

func newHolds(withheld []Omission) holds {
	h := holds{devices: map[string]hold{}, exposed: map[string]string{}}
	for _, omission := range withheld {
		h.add(omission.Device, hold{reason: omission.Reason})
	}
	return h
}

// add keeps the first reason, and the stricter demands.
func (h holds) add(device string, next hold) {
	if earlier, ok := h.devices[device]; ok {
		next = hold{earlier.reason, earlier.mustGo || next.mustGo, earlier.dropped || next.dropped, earlier.released && next.released}
	}
	h.devices[device] = next
}

func (h holds) expose(counterSets []string, partition string) {
	for _, set := range counterSets {
		if _, already := h.exposed[set]; !already {
			h.exposed[set] = partition
		}
	}
}

// verdict is what passes the gate.
type verdict struct {
	devices [][]body.Device
	omitted []Omission
	// linked names the devices that go only because they share counters with another.
	linked []string
}

// gate takes the held devices off offer without freeing a counter.
//
// The scheduler charges a counter set only for partitions that are published, and
// any partition may be in use. So a held one stays, tainted. Where that is not
// possible, all that shares counters with it goes too. A device with a NoExecute
// taint also stays if it can, since nothing is evicted for an unpublished one.
func gate(sliced [][]body.Device, h holds, canTaint func(slice int) bool) verdict {
	if len(h.devices)+len(h.exposed) == 0 {
		return verdict{devices: sliced}
	}
	stays := func(slice int, device body.Device, held hold) bool {
		needed := device.IsPartition() || !held.dropped && slices.ContainsFunc(device.Taints(), body.Evicts)
		return needed && !held.mustGo && (canTaint(slice) || IsHeld(device))
	}
	for i, devices := range sliced {
		for _, device := range devices {
			if held, ok := h.devices[device.Name]; ok && !held.released && !stays(i, device, held) {
				h.expose(device.CounterSets(), device.Name)
			}
		}
	}
	h.spread(sliced)

	v := verdict{devices: make([][]body.Device, len(sliced))}
	for i, devices := range sliced {
		for _, device := range devices {
			held, isHeld := h.devices[device.Name]
			culprit, isLinked := h.culprit(device)
			switch {
			case isHeld && !isLinked && stays(i, device, held):
				v.devices[i] = append(v.devices[i], tainted(device))
				held.reason += "; it stays published with the taint " + Taint.Key
			case isHeld && held.dropped:
				continue
			case !isHeld && isLinked:
				held.reason, v.linked = fmt.Sprintf("it shares counters with %s, which may be in use and cannot be published", culprit), append(v.linked, device.Name)
			case !isHeld:
				v.devices[i] = append(v.devices[i], device)
				continue
			}
			v.omitted = append(v.omitted, Omission{Device: device.Name, Reason: held.reason})
		}
	}
	return v
}

// spread exposes every counter set that partitions link to an exposed one: they
// have to go, and may be in use in their turn.
func (h holds) spread(sliced [][]body.Device) {
	if len(h.exposed) == 0 {
		return
	}
	neighbours := map[string][]string{}
	for _, device := range slices.Concat(sliced...) {
		if sets := device.CounterSets(); len(sets) > 1 {
			for _, set := range sets {
				neighbours[set] = append(neighbours[set], sets...)
			}
		}
	}
	for pending := slices.Sorted(maps.Keys(h.exposed)); len(pending) > 0; pending = pending[1:] {
		for _, set := range neighbours[pending[0]] {
			if _, already := h.exposed[set]; !already {
				h.exposed[set], pending = h.exposed[pending[0]], append(pending, set)
			}
		}
	}
}

func (h holds) culprit(device body.Device) (string, bool) {
	for _, set := range device.CounterSets() {
		if partition, exposed := h.exposed[set]; exposed {
			return partition, true
		}
	}
	return "", false
}

// tainted adds the library's taint. In a full list it replaces one that evicts nothing.
func tainted(device body.Device) body.Device {
	if IsHeld(device) {
		return device
	}
	return device.WithTaints(append(atMost(resourceapi.DeviceTaintsMaxLength-1, device.Taints()), Taint))
}
