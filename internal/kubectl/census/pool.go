package census

import (
	"maps"
	"slices"
	"strings"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/slicekeeper/slicekeeper/internal/kubectl/taintrule"
)

// Pool is one pool as the scheduler sees it.
type Pool struct {
	ID PoolID
	// Reaches are those of its slices, of any generation.
	Reaches []*Reach
	// Generation is the newest. It has Slices slices, which say that there are SlicesExpected.
	Generation     int64
	Slices         int
	SlicesExpected int64
	// Whole is set if no slice is missing, and none is of another pool with this name.
	Whole  bool
	Faults []Fault
	// Unreachable is set if it has slices, and it is known that no Node can use any.
	Unreachable bool
	// Devices are those of the newest generation, in the order of its slices.
	Devices []Device
	// Unpublished are the devices that only claims name, sorted.
	Unpublished []Device
	// Cordons has the rules of its cordons, also those for devices that are not published.
	Cordons []*taintrule.Rule

	counterSets map[setID]amounts
}

// Pool works out the state of a pool, which may have no slice. It is not kept, as all of them would take much memory.
func (c *Census) Pool(id PoolID) *Pool {
	all := c.slices[id]
	newest := newestOf(all)
	p := &Pool{ID: id, Slices: len(newest), Cordons: c.cordons[id], counterSets: map[setID]amounts{}}
	for _, slice := range all {
		if !slices.Contains(p.Reaches, slice.reach) {
			p.Reaches = append(p.Reaches, slice.reach)
		}
	}

	unpublished := maps.Clone(c.usage[id])
	for _, slice := range newest {
		p.Generation = slice.generation
		p.SlicesExpected = max(p.SlicesExpected, slice.count)
		for _, set := range slice.counterSets {
			p.counterSets[set.set] = set.amounts
		}
		for i := range slice.devices {
			p.Devices = append(p.Devices, c.device(id, &slice.devices[i]))
			delete(unpublished, slice.devices[i].name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(unpublished)) {
		if holders := unpublished[name]; holders.InUse() {
			p.Unpublished = append(p.Unpublished, c.device(id, &deviceDigest{name: name, reach: p.formerReach(holders)}))
		}
	}

	p.Unreachable = c.unreachable(p)
	p.findFaults(all, newest)
	if len(p.Faults) == 0 {
		p.charge()
	}
	return p
}

func (c *Census) unreachable(p *Pool) bool {
	if len(p.Devices) > 0 {
		return !slices.ContainsFunc(p.Devices, func(d Device) bool { return !d.Unreachable })
	}
	mayReach := func(r *Reach) bool { return r.text == perDevice || len(c.Nodes.Reached(r)) > 0 }
	return c.Nodes != nil && len(p.Reaches) > 0 && !slices.ContainsFunc(p.Reaches, mayReach)
}

// formerReach is the best guess at where a device is that is no longer published.
func (p *Pool) formerReach(holders Holders) *Reach {
	if len(p.Reaches) == 1 && p.Reaches[0].text != perDevice {
		return p.Reaches[0]
	}
	return &Reach{Node: holders[0].Node, text: holders[0].Node}
}

func (c *Census) device(id PoolID, digest *deviceDigest) Device {
	d := Device{
		Name:        digest.name,
		Reach:       digest.reach,
		Holders:     c.usage[id][digest.name],
		Unreachable: c.Nodes != nil && len(c.Nodes.Reached(digest.reach)) == 0,
		digest:      digest,
	}
	for _, taint := range digest.taints {
		d.Taints = append(d.Taints, Taint{DeviceTaint: taint})
	}
	for _, rule := range c.rules.Selecting(id.Driver, id.Name, d.Name) {
		taint := Taint{DeviceTaint: rule.Spec.Taint, Rule: rule.Name}
		if cordon, ok := rule.Cordon(); ok {
			taint.Cordon, taint.Reason = cordon.Device, cordon.Reason
		}
		d.Taints = append(d.Taints, taint)
	}
	return d
}

// CordonedUnpublished returns the cordoned devices that no slice has, as while hardware is swapped.
func (p *Pool) CordonedUnpublished() sets.Set[string] {
	names := sets.New[string]()
	for _, rule := range p.Cordons {
		names.Insert(rule.Spec.DeviceSelector.Device)
	}
	for _, d := range p.Devices {
		names.Delete(d.Name)
	}
	return names
}

// Device is one device of a [Pool].
type Device struct {
	Name    string
	Reach   *Reach
	Holders Holders
	// Taints has those that keep pods away.
	Taints []Taint
	// Unreachable is set if it is known that no Node can use it.
	Unreachable bool
	// Fits is set if its pool is usable, and counters and capacity leave room for one more claim.
	Fits bool
	// BlockedBy names the allocated devices that have the counters which it needs.
	BlockedBy []string

	digest *deviceDigest
}

// Free reports whether a claim without tolerations can get the device.
func (d *Device) Free() bool { return d.Fits && len(d.Taints) == 0 && !d.Unreachable }

// Cordoned reports whether the device is out of service on purpose.
func (d *Device) Cordoned() bool {
	return slices.ContainsFunc(d.Taints, func(t Taint) bool { return t.Cordon != "" })
}

// Taint is a taint, with where it comes from.
type Taint struct {
	resourceapi.DeviceTaint `json:",inline"`
	// Rule names its DeviceTaintRule. It is empty for one in the slice.
	Rule string `json:"rule,omitempty"`
	// Cordon names the device whose cordon it is part of, and Reason is that cordon's.
	Cordon string `json:"cordon,omitempty"`
	Reason string `json:"reason,omitempty"`
}

// String names the taint and its source.
func (t Taint) String() string {
	if t.Cordon != "" {
		return strings.TrimSuffix("cordon of "+t.Cordon+": "+t.Reason, ": ")
	}
	text := strings.TrimSuffix(t.Key+"="+t.Value, "=") + ":" + string(t.Effect)
	if t.Rule != "" {
		return text + " from DeviceTaintRule " + t.Rule
	}
	return text + " from the driver"
}
