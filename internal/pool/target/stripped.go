package target

import (
	"errors"
	"slices"

	resourceapi "k8s.io/api/resource/v1"

	"github.com/slicekeeper/slicekeeper/internal/pool/body"
	"github.com/slicekeeper/slicekeeper/internal/pool/feature"
)

// Stripped is what admission has taken from single devices and they are unsafe
// without, by device name. It says nothing about any other device.
type Stripped map[string]strippedFields

type strippedFields struct {
	// taints holds blocking ones, and gates those of any other field.
	taints []resourceapi.DeviceTaint
	gates  feature.Set
}

// Note adds what the server has made of some content, and reports whether any of that is new.
func (s Stripped) Note(sent, stored body.Body) (changed bool) {
	kept := map[string]body.Device{}
	for _, device := range stored.Devices() {
		kept[device.Name] = device
	}
	for _, device := range sent.Devices() {
		after, ok := kept[device.Name]
		if !ok {
			continue
		}
		known := s[device.Name]
		fields := strippedFields{
			taints: known.taints,
			gates:  known.gates | device.Features()&^after.Features()&feature.Harmful&^feature.Taints,
		}
		// A taint that admission has replaced with another still does its job.
		if !after.Blocked() {
			for _, taint := range device.Taints() {
				if body.Blocks(taint) && !body.HasTaint(fields.taints, taint) {
					fields.taints = append(fields.taints, taint)
				}
			}
		}
		if fields.gates != known.gates || len(fields.taints) > len(known.taints) {
			s[device.Name], changed = fields, true
		}
	}
	return changed
}

// Explain forgets what has turned out to be the doing of gates that are off.
func (s Stripped) Explain(off feature.Set) {
	for name, fields := range s {
		if off.Has(feature.Taints) {
			fields.taints = nil
		}
		if off.Has(feature.PartitionableDevices) {
			off |= feature.OfCounters
		}
		fields.gates &^= off
		s[name] = fields
		if fields.gates == 0 && len(fields.taints) == 0 {
			delete(s, name)
		}
	}
}

// withholdSick withholds the devices whose blocking taints would all be stripped,
// and returns their names. It has to see all other causes, since the library's
// own taint may be stripped too.
func (s Stripped) withholdSick(sliced [][]body.Device, why causes) (names []string) {
	if len(s) == 0 {
		return nil
	}
	for _, device := range slices.Concat(sliced...) {
		stripped := s[device.Name].taints
		survives := func(taint resourceapi.DeviceTaint) bool { return body.Blocks(taint) && !body.HasTaint(stripped, taint) }
		_, isWithheld := why.devices[device.Name]
		if len(stripped) > 0 && (isWithheld || device.Blocked()) && !slices.ContainsFunc(device.Taints(), survives) {
			why.add(device.Name, cause{reason: "admission strips its taint", mustGo: body.HasTaint(stripped, Taint)})
			names = append(names, device.Name)
		}
	}
	return names
}

// withholdUnsafe withholds the devices that would lose another field, and returns their names.
func (s Stripped) withholdUnsafe(sliced [][]body.Device, why causes) (names []string) {
	if len(s) == 0 {
		return nil
	}
	for _, device := range slices.Concat(sliced...) {
		if gates := s[device.Name].gates & device.Features(); gates != 0 {
			why.add(device.Name, cause{reason: "admission strips its fields for " + gates.Name(), mustGo: true})
			names = append(names, device.Name)
		}
	}
	return names
}

var errStripped = errors.New("admission strips a taint or another field without which they are unsafe, so they are withheld")
