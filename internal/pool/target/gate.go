package target

import (
	"fmt"
	"maps"
	"slices"

	resourceapi "k8s.io/api/resource/v1"

	"github.com/slicekeeper/slicekeeper/internal/pool/body"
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
	exposed links
	// pinned holds the counter sets of partitions that cannot be taken off offer.
	// None of their other partitions can go either, as that would free a counter.
	pinned links
}

func newHolds(withheld []Omission) holds {
	h := holds{devices: map[string]hold{}, exposed: links{}}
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

func (h holds) lift(devices []body.Device) {
	for _, device := range devices {
		delete(h.devices, device.Name)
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
			held, isHeld := h.devices[device.Name]
			if !isHeld || held.released || stays(i, device, held) {
				continue
			}
			h.exposed.add(device.CounterSets(), device.Name)
			if _, isPinned := h.pinned.reach(device); isPinned {
				delete(h.devices, device.Name)
			}
		}
	}
	maps.DeleteFunc(h.exposed, func(set, _ string) bool { return h.pinned[set] != "" })
	h.exposed.spread(sliced) // What goes along may be in use in its turn.

	v := verdict{devices: make([][]body.Device, len(sliced))}
	for i, devices := range sliced {
		for _, device := range devices {
			held, isHeld := h.devices[device.Name]
			culprit, isLinked := h.exposed.reach(device)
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

// letIdleGroupsGo lets linked partitions go together if all are held back and none
// evicts. Nothing is left to charge their counters for, and a tainted device fails
// the claims for all devices.
func letIdleGroupsGo(sliced [][]body.Device, h holds) {
	if len(h.devices) == 0 {
		return
	}
	needed, devices := links{}, slices.Concat(sliced...)
	for _, device := range devices {
		if _, held := h.devices[device.Name]; !held || slices.ContainsFunc(device.Taints(), body.Evicts) {
			needed.add(device.CounterSets(), device.Name)
		}
	}
	needed.spread(sliced)
	for _, device := range devices {
		if _, stays := needed.reach(device); device.IsPartition() && !stays {
			h.add(device.Name, hold{mustGo: true})
		}
	}
}

// tainted adds the library's taint. In a full list it replaces one that evicts nothing.
func tainted(device body.Device) body.Device {
	if IsHeld(device) {
		return device
	}
	return device.WithTaints(append(atMost(resourceapi.DeviceTaintsMaxLength-1, device.Taints()), Taint))
}
