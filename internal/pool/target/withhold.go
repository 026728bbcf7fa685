package target

import (
	"fmt"
	"maps"
	"slices"

	resourceapi "k8s.io/api/resource/v1"

	"github.com/slicekeeper/slicekeeper/internal/pool/body"
)

// Taint marks a device that is withheld but has to stay published.
var Taint = resourceapi.DeviceTaint{Key: "slicekeeper/withheld", Effect: resourceapi.DeviceTaintEffectNoSchedule}

// IsWithheld reports whether a published device has [Taint].
func IsWithheld(device body.Device) bool { return body.HasTaint(device.Taints(), Taint) }

// cause is why a device must not be on offer.
type cause struct {
	reason string
	// mustGo is set if the device cannot be published even with a taint.
	mustGo bool
	// dropped is set if the driver's input no longer has the device, and
	// released if its counters may come free, because that input is valid.
	dropped, released bool
}

// causes is all that has to be kept off offer in one pool.
type causes struct {
	devices map[string]cause
	// exposed holds the counter sets of partitions that are not there to be
	// withheld, each with the name of one such partition.
	exposed links
	// pinned holds the counter sets of partitions that cannot be taken off offer.
	// None of their other partitions can go either, as that would free a counter.
	pinned links
}

func newCauses(withheld []Withholding) causes {
	why := causes{devices: map[string]cause{}, exposed: links{}}
	for _, entry := range withheld {
		why.add(entry.Device, cause{reason: entry.Reason})
	}
	return why
}

// add keeps the first reason, and the stricter demands.
func (why causes) add(device string, next cause) {
	if earlier, ok := why.devices[device]; ok {
		next = cause{
			reason:   earlier.reason,
			mustGo:   earlier.mustGo || next.mustGo,
			dropped:  earlier.dropped || next.dropped,
			released: earlier.released && next.released,
		}
	}
	why.devices[device] = next
}

func (why causes) lift(devices []body.Device) {
	for _, device := range devices {
		delete(why.devices, device.Name)
	}
}

// verdict is what [withhold] leaves to publish.
type verdict struct {
	devices  [][]body.Device
	withheld []Withholding
	// linked names the devices that go only because they share counters with another.
	linked []string
}

// withhold takes the devices that have a cause off offer without freeing a counter.
//
// The scheduler charges a counter set only for partitions that are published, and
// any partition may be in use. So a withheld one stays, tainted. Where that is not
// possible, all that shares counters with it goes too. A device with a NoExecute
// taint also stays if it can, since nothing is evicted for an unpublished one.
func withhold(sliced [][]body.Device, why causes, canTaint func(slice int) bool) verdict {
	if len(why.devices)+len(why.exposed) == 0 {
		return verdict{devices: sliced}
	}
	stays := func(slice int, device body.Device, c cause) bool {
		needed := device.IsPartition() || !c.dropped && slices.ContainsFunc(device.Taints(), body.Evicts)
		return needed && !c.mustGo && (canTaint(slice) || IsWithheld(device))
	}
	for i, devices := range sliced {
		for _, device := range devices {
			c, isWithheld := why.devices[device.Name]
			if !isWithheld || c.released || stays(i, device, c) {
				continue
			}
			why.exposed.add(device.CounterSets(), device.Name)
			if _, isPinned := why.pinned.reach(device); isPinned {
				delete(why.devices, device.Name)
			}
		}
	}
	maps.DeleteFunc(why.exposed, func(set, _ string) bool { return why.pinned[set] != "" })
	why.exposed.spread(sliced) // What goes along may be in use in its turn.

	v := verdict{devices: make([][]body.Device, len(sliced))}
	for i, devices := range sliced {
		for _, device := range devices {
			c, isWithheld := why.devices[device.Name]
			culprit, isLinked := why.exposed.reach(device)
			switch {
			case isWithheld && !isLinked && stays(i, device, c):
				v.devices[i] = append(v.devices[i], tainted(device))
				c.reason += "; it stays published with the taint " + Taint.Key
			case isWithheld && c.dropped:
				continue
			case !isWithheld && isLinked:
				c.reason = fmt.Sprintf("it shares counters with %s, which may be in use and cannot be published", culprit)
				v.linked = append(v.linked, device.Name)
			case !isWithheld:
				v.devices[i] = append(v.devices[i], device)
				continue
			}
			v.withheld = append(v.withheld, Withholding{Device: device.Name, Reason: c.reason})
		}
	}
	return v
}

// letIdleGroupsGo lets linked partitions go together if all are withheld and none
// evicts. Nothing is left to charge their counters for, and a tainted device fails
// the claims for all devices.
func letIdleGroupsGo(sliced [][]body.Device, why causes) {
	if len(why.devices) == 0 {
		return
	}
	needed, devices := links{}, slices.Concat(sliced...)
	for _, device := range devices {
		if _, withheld := why.devices[device.Name]; !withheld || slices.ContainsFunc(device.Taints(), body.Evicts) {
			needed.add(device.CounterSets(), device.Name)
		}
	}
	needed.spread(sliced)
	for _, device := range devices {
		if _, stays := needed.reach(device); device.IsPartition() && !stays {
			why.add(device.Name, cause{mustGo: true})
		}
	}
}

// tainted adds the library's taint. In a full list it replaces one that evicts nothing.
func tainted(device body.Device) body.Device {
	if IsWithheld(device) {
		return device
	}
	return device.WithTaints(append(atMost(resourceapi.DeviceTaintsMaxLength-1, device.Taints()), Taint))
}
