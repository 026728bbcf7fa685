// Package maintenance works out which DeviceTaintRules take a device out of service, and who still has it.
package maintenance

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/slicekeeper/slicekeeper/internal/kubectl/census"
	"github.com/slicekeeper/slicekeeper/internal/kubectl/phrase"
	"github.com/slicekeeper/slicekeeper/internal/kubectl/taintrule"
)

// Name is NODE/DEVICE or POOL/DEVICE.
type Name struct{ Place, Device string }

// ParseName cuts at the last slash, since a pool's name may have more.
func ParseName(text string) (Name, error) {
	i := strings.LastIndex(text, "/")
	if i <= 0 || i == len(text)-1 {
		return Name{}, fmt.Errorf("%q must be NODE/DEVICE or POOL/DEVICE", text)
	}
	return Name{Place: text[:i], Device: text[i+1:]}, nil
}

func (n Name) String() string { return n.Place + "/" + n.Device }

// Target is a device, with all that goes out of service with it.
type Target struct {
	Name   Name
	Cordon taintrule.Cordon
	Pool   *census.Pool
	// Devices is sorted. It has the device, those that overlap it, and those that did when it was cordoned.
	Devices []string
	// Rules has those that its cordon has already, by device.
	Rules map[string]*taintrule.Rule
}

// Find looks for a device among those that are published, allocated or cordoned.
func Find(c *census.Census, name Name) (*Target, error) {
	var found []*Target
	for _, id := range c.Pools() {
		if t := findIn(c.Pool(id), name); t != nil {
			found = append(found, t)
		}
	}
	if len(found) == 0 {
		return nil, fmt.Errorf(`no node or pool called %q has a device called %q; "kubectl slicekeeper devices" lists them`, name.Place, name.Device)
	}
	if len(found) > 1 {
		var choices []string
		for _, t := range found {
			choices = append(choices, t.Pool.ID.String()+"/"+name.Device)
		}
		return nil, fmt.Errorf("%s is ambiguous; use --driver, or one of these names: %s", name, phrase.Some(choices))
	}
	return found[0], nil
}

func findIn(pool *census.Pool, name Name) *Target {
	t := &Target{
		Name:   name,
		Cordon: taintrule.Cordon{Driver: pool.ID.Driver, Pool: pool.ID.Name, Device: name.Device},
		Pool:   pool,
		Rules:  map[string]*taintrule.Rule{},
	}
	devices := sets.New[string]()
	for _, rule := range pool.Cordons {
		if cordon, _ := rule.Cordon(); cordon.Device == name.Device {
			t.Cordon = cordon
			t.Rules[rule.Spec.DeviceSelector.Device] = rule
			devices.Insert(name.Device, rule.Spec.DeviceSelector.Device)
		}
	}
	for _, d := range slices.Concat(pool.Devices, pool.Unpublished) {
		if d.Name != name.Device {
			continue
		}
		devices.Insert(d.Name).Insert(pool.Overlapping(&d)...)
		// Rival nodes may each have a device of this name.
		if t.Cordon.Node != name.Place {
			t.Cordon.Node = cmp.Or(d.Reach.Node, t.Cordon.Node)
		}
	}
	if len(devices) == 0 || t.Cordon.Node != name.Place && !pool.ID.Is(name.Place) {
		return nil
	}
	t.Devices = sets.List(devices)
	return t
}

// Unclear says why it cannot be told what a cordon would have to cover, or would hit.
func (t *Target) Unclear() error {
	if t.Pool.Whole {
		return nil
	}
	fault := t.Pool.Faults[0]
	return fmt.Errorf("cannot tell which devices go with %s, since its pool has the problem %s: %s", t.Name, fault.Cause, fault.Message)
}

// Remaining describes the taints that the device keeps when the cordons of some targets have ended.
func (t *Target) Remaining(released []*Target) []string {
	var taints []string
	for _, d := range t.Pool.Devices {
		if d.Name != t.Name.Device {
			continue
		}
		for _, taint := range d.Taints {
			ends := func(r *Target) bool { return r.Pool.ID == t.Pool.ID && r.Name.Device == taint.Cordon }
			if !slices.ContainsFunc(released, ends) {
				taints = append(taints, taint.String())
			}
		}
	}
	return taints
}
