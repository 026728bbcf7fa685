package target

import (
	"errors"
	"fmt"
	"slices"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/utils/ptr"

	"github.com/slicekeeper/slicekeeper/internal/pool/body"
	"github.com/slicekeeper/slicekeeper/internal/pool/fault"
)

// Refusal is the server's objection to a device as it was sent.
type Refusal struct {
	Device body.Device
	Reason string
}

// Refusals holds them by device name.
type Refusals map[string][]Refusal

// Of returns why the server refuses a device, with or without the library's taint.
func (r Refusals) Of(device body.Device) (reason string, refused bool) {
	for _, refusal := range r[device.Name] {
		if tainted(refusal.Device).Equivalent(tainted(device)) {
			return refusal.Reason, true
		}
	}
	return "", false
}

// findInvalid returns the devices that SkipInvalid leaves out, each with the
// reason, whether the local checks or the server found it.
func findInvalid(r Request, s Surroundings, devices []body.Device) (invalid map[string]string, faults []fault.Fault) {
	invalid = map[string]string{}
	if len(r.Input.Problems) > 0 {
		faults = append(faults, fault.Invalid{Problems: r.Input.Problems})
	}
	for _, problem := range slices.Backward(r.Input.Problems) {
		invalid[*problem.Device] = problem.Err.Error()
	}
	for _, device := range devices {
		if _, already := invalid[device.Name]; already || len(s.Refusals[device.Name]) == 0 {
			continue
		}
		if reason, refused := s.Refusals.Of(device.Without(Unsent(r.Dropped))); refused {
			invalid[device.Name] = reason
			faults = append(faults, fault.Refused{Slice: -1, Devices: []string{device.Name}, Err: errors.New(reason)})
		}
	}
	return invalid, faults
}

// withholdInvalid withholds the invalid devices, and puts the last good copy in the
// place of each that has one.
func withholdInvalid(r Request, s Surroundings, devices []body.Device, invalid map[string]string, why causes) []body.Device {
	header := r.Input.Bodies[0].Header()
	defined, copies := body.IndexCounters(header.SharedCounters), map[string]body.Device{}
	for device := range body.AllDevices(slices.Concat(s.Stored, s.Usable)) {
		_, found := copies[device.Name]
		if _, needed := invalid[device.Name]; needed && !found {
			copies[device.Name] = device
		}
	}

	var result []body.Device
	var unplaced string
	seen := map[string]int{}
	for _, device := range devices {
		reason, isInvalid := invalid[device.Name]
		if !isInvalid {
			result = append(result, device)
			continue
		}
		position, duplicate := seen[device.Name]
		good, published := copies[device.Name]
		if duplicate {
			good = result[position]
		}
		good, _ = withBlockingTaints(good, device.Taints())
		good = withLegalTaints(good, why).Without(Unsent(r.Dropped))
		_, refused := s.Refusals.Of(good)
		usable := published && !refused && standsIn(good, device.Without(Unsent(r.Dropped)), defined, ptr.Deref(header.PerDeviceNodeSelection, false))

		why.add(device.Name, cause{reason: reason, mustGo: !usable})
		if !usable {
			why.exposed.add(slices.Concat(device.Without(Unsent(r.Dropped)).CounterSets(), good.CounterSets()), device.Name)
		}
		if !published {
			if good = device; !defined.Resolve(device) {
				unplaced = device.Name
			}
		}
		if duplicate {
			result[position] = good
		} else {
			seen[device.Name], result = len(result), append(result, good)
		}
	}

	// A partition that names an undefined counter may overlap with any other.
	// Only a complete pool that lacks it shows which ones are safe beside it.
	if unplaced != "" {
		proven := body.Names(s.Usable)
		for _, device := range result {
			if device.IsPartition() && !proven.Has(device.Name) {
				why.add(device.Name, cause{reason: fmt.Sprintf("it may share counters with %s, whose own are not defined", unplaced), mustGo: true, released: true})
			}
		}
	}
	return result
}

// standsIn reports whether an earlier copy of a device fits today's pool, and
// is charged to every counter set that the invalid one would be.
func standsIn(earlier, invalid body.Device, defined body.Counters, perDeviceNodes bool) bool {
	uncharged := func(set string) bool {
		_, exists := defined[set]
		return exists && !slices.Contains(earlier.CounterSets(), set)
	}
	return defined.Resolve(earlier) && !slices.ContainsFunc(invalid.CounterSets(), uncharged) && selectsNodes(earlier.Decode()) == perDeviceNodes
}

func selectsNodes(device resourceapi.Device) bool {
	return device.NodeName != nil || device.NodeSelector != nil || device.AllNodes != nil
}
