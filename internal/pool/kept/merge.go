package kept

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	resourceapi "k8s.io/api/resource/v1"

	"github.com/slicekeeper/slicekeeper/internal/pool/body"
	"github.com/slicekeeper/slicekeeper/internal/pool/input"
	"github.com/slicekeeper/slicekeeper/internal/pool/layout"
	"github.com/slicekeeper/slicekeeper/internal/pool/validate"
)

// Taint returns the taint of a driver's kept devices.
func Taint(driver string) resourceapi.DeviceTaint {
	return resourceapi.DeviceTaint{Key: strings.ToLower(driver) + "/missing", Effect: resourceapi.DeviceTaintEffectNoSchedule}
}

// Merge returns the input with what it lacks of the claimed devices: attributes, or
// whole devices. It also returns the copies as of that input. A valid input
// stays valid, and nil stands for a removed pool.
func Merge(in *input.Input, claimed Copies, rules validate.Rules) (*input.Input, Copies) {
	if len(claimed) == 0 || in.Unknown() {
		return in, claimed
	}
	bodies, claimed, absent := refresh(in, claimed, rules)
	missing := withMissing(bodies, absent, rules)
	if len(missing.Devices()) == 0 {
		if slices.EqualFunc(bodies, in.Content(), body.Body.Shares) {
			return in, claimed
		}
		return in.WithKept(bodies, input.Kept{}), claimed
	}

	kept := input.Kept{Places: map[string]layout.Place{}, Taint: Taint(rules.Driver)}
	for _, device := range missing.Devices() {
		kept.Places[device.Name] = claimed[device.Name].Place
	}
	if in != nil && in.Inventory {
		return in.WithKept([]body.Body{layout.PutBackUncut(bodies[0], missing, kept.Places)}, kept), claimed
	}
	return in.WithKept(append(bodies, missing), kept), claimed
}

// refresh gives the claimed devices that an input has their lost attributes, and
// copies them. An invalid one keeps its last good copy. Absent has the copies of
// the others, in the order in which they were submitted.
func refresh(in *input.Input, claimed Copies, rules validate.Rules) (bodies []body.Body, next Copies, absent []*Copy) {
	bodies, next = slices.Clone(in.Content()), maps.Clone(claimed)
	unseen := maps.Clone(claimed)
	for i, b := range in.Content() {
		for j, device := range b.Devices() {
			earlier, isClaimed := unseen[device.Name]
			if !isClaimed {
				continue
			}
			delete(unseen, device.Name)
			fresh := take(in.Bodies, i, j)
			if len(in.Problems) > 0 && !valid(fresh.Device, fresh.Header, rules) {
				continue
			}
			fresh.Inventory, fresh.Inline = in.Inventory, fresh.Inline && !in.Inventory
			if whole, lacked := withAttributes(device, earlier); lacked && valid(whole, fresh.Header, rules) {
				devices := slices.Clone(bodies[i].Devices())
				fresh.Device, devices[j] = whole, whole
				bodies[i] = bodies[i].WithDevices(devices)
			}
			next[device.Name] = fresh
		}
	}

	absent = slices.DeleteFunc(slices.Collect(maps.Values(unseen)), func(c *Copy) bool { return c == nil })
	slices.SortFunc(absent, func(a, b *Copy) int {
		return cmp.Or(cmp.Compare(a.Place.Slice, b.Place.Slice), cmp.Compare(a.Place.Index, b.Place.Index), cmp.Compare(a.Device.Name, b.Device.Name))
	})
	return bodies, next, absent
}

// withMissing returns a body of the absent devices as they fit beside some
// bodies, and of their counter sets that those lack.
func withMissing(bodies []body.Body, absent []*Copy, rules validate.Rules) body.Body {
	if len(absent) == 0 {
		return body.Body{}
	}
	header := absent[0].Header
	if len(bodies) > 0 {
		header = bodies[max(0, slices.IndexFunc(bodies, func(b body.Body) bool { return len(b.Devices()) > 0 }))].Header()
	}
	defined := body.Counters{}
	for _, b := range bodies {
		maps.Copy(defined, body.IndexCounters(b.Header().SharedCounters))
	}

	var devices []body.Device
	var lacking []resourceapi.CounterSet
	for _, c := range absent {
		header.SharedCounters = nil
		copied := body.IndexCounters(c.Header.SharedCounters)
		for _, name := range c.Device.CounterSets() {
			if set, found := defined[name]; found {
				header.SharedCounters = append(header.SharedCounters, set)
			} else if set, found := copied[name]; found {
				header.SharedCounters = append(header.SharedCounters, set)
			}
		}
		device, fits := adapt(c, header, rules)
		if !fits {
			continue
		}
		devices = append(devices, device)
		for _, set := range header.SharedCounters {
			if _, found := defined[set.Name]; !found {
				defined[set.Name], lacking = set, append(lacking, set)
			}
		}
	}
	header.SharedCounters = lacking
	return body.Assemble(header, devices)
}
