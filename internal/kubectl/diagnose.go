package kubectl

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
)

// maxNamed bounds the names in a message.
const maxNamed = 5

// The causes that a pool's slices and claims show. Those from Events are their reasons.
const (
	causeIncomplete          = "Incomplete"
	causeDuplicateDevice     = "DuplicateDevice"
	causeDuplicateCounterSet = "DuplicateCounterSet"
	causeMissingCounterSet   = "MissingCounterSet"
	causeMissingCounter      = "MissingCounter"
	causeSharedName          = "SharedPoolName"
	causeBadSelector         = "BadNodeSelector"
	causeUnpublished         = "AllocatedDeviceGone"
)

type problem struct {
	Cause   string `json:"cause"`
	Message string `json:"message"`
}

// poolReport is one pool as the scheduler sees it.
type poolReport struct {
	Driver     string   `json:"driver"`
	Pool       string   `json:"pool"`
	Nodes      []string `json:"nodes"`
	Generation int64    `json:"generation"`
	Slices     int      `json:"slices"`
	// SlicesExpected is how many the slices say there are.
	SlicesExpected int64 `json:"slicesExpected"`
	Devices        int   `json:"devices"`
	// Offered counts the devices without a blocking taint, if the pool is usable. They may be in use.
	Offered int `json:"offered"`
	Tainted int `json:"tainted"`
	// InUse is nil if the claims could not be read.
	InUse    *int      `json:"inUse"`
	Problems []problem `json:"problems"`
}

// diagnose judges a pool by its slices, of which it may have none. Usage may be nil.
func diagnose(id poolID, all []digest, u usage, rules taintRules) poolReport {
	r := poolReport{Driver: id.driver, Pool: id.name, Problems: []problem{}}
	reach, newest := sets.New[string](), newestOf(all)
	for _, slice := range all {
		reach.Insert(slice.reach)
	}
	r.Nodes, r.Slices = sets.List(reach), len(newest)
	names := sets.New[string]()
	for _, slice := range newest {
		r.Generation, r.SlicesExpected = slice.generation, max(r.SlicesExpected, slice.count)
		for _, device := range slice.devices {
			names.Insert(device.name)
			if r.Devices++; device.tainted || rules.taints(id, device.name) {
				r.Tainted++
			}
		}
	}

	whole := incompleteness(newest) == ""
	if nodes := rivalNodes(all); nodes != nil {
		// Each node sees its own slices as the pool, so the other checks would mislead.
		r.add(causeSharedName, "the nodes %s each publish a pool of this name, so their devices are taken for the same ones; give each node's pool its own name", some(nodes))
		whole = false
	} else if !whole {
		r.add(causeIncomplete, "%s; newer schedulers skip such a pool, and claims for all devices fail", incompleteness(newest))
	} else {
		r.checkDevices(newest)
		r.checkCounters(newest)
	}
	r.checkSelectors(all)
	if len(r.Problems) == 0 {
		r.Offered = r.Devices - r.Tainted
	}

	if u != nil {
		r.InUse = new(len(u[id]))
	}
	if whole { // Otherwise the device may be in a slice that is missing.
		r.checkAllocated(u[id], names)
	}
	return r
}

func (r *poolReport) add(cause, format string, args ...any) {
	r.Problems = append(r.Problems, problem{cause, fmt.Sprintf(format, args...)})
}

func newestOf(all []digest) (newest []digest) {
	for _, slice := range all {
		if len(newest) == 0 || slice.generation > newest[0].generation {
			newest = []digest{slice}
		} else if slice.generation == newest[0].generation {
			newest = append(newest, slice)
		}
	}
	return newest
}

func incompleteness(newest []digest) string {
	for _, slice := range newest {
		if slice.count != newest[0].count {
			return fmt.Sprintf("the slices of generation %d disagree on whether there are %d or %d", slice.generation, newest[0].count, slice.count)
		}
	}
	if len(newest) > 0 && int64(len(newest)) != newest[0].count {
		return fmt.Sprintf("generation %d should have %d slices, and has %d", newest[0].generation, newest[0].count, len(newest))
	}
	return ""
}

// rivalNodes returns the nodes that publish under one name. One pool may span
// nodes, but then no node has all of its slices.
func rivalNodes(all []digest) []string {
	byNode := map[string][]digest{}
	for _, slice := range all {
		if slice.node != "" {
			byNode[slice.node] = append(byNode[slice.node], slice)
		}
	}
	for _, own := range byNode {
		if len(byNode) > 1 && incompleteness(newestOf(own)) == "" {
			return slices.Sorted(maps.Keys(byNode))
		}
	}
	return nil
}

func (r *poolReport) checkDevices(newest []digest) {
	home, twice := map[string]string{}, []string(nil)
	for _, slice := range newest {
		for _, device := range slice.devices {
			if first, seen := home[device.name]; seen {
				twice = append(twice, fmt.Sprintf("%s (in %s and %s)", device.name, first, slice.name))
			}
			home[device.name] = slice.name
		}
	}
	if len(twice) > 0 {
		r.add(causeDuplicateDevice, "the scheduler uses no pool that lists a device twice: %s", some(twice))
	}
}

func (r *poolReport) checkCounters(newest []digest) {
	defined, twice, missingSets, missing := map[string][]string{}, sets.New[string](), sets.New[string](), sets.New[string]()
	for _, slice := range newest {
		for _, c := range slice.counterSets {
			if _, seen := defined[c.set]; seen {
				twice.Insert(c.set)
			}
			defined[c.set] = append(defined[c.set], strings.Fields(c.names.Value())...)
		}
	}
	for _, slice := range newest {
		for _, c := range slice.consumed {
			names, found := defined[c.set]
			if !found {
				missingSets.Insert(c.set)
				continue
			}
			for name := range strings.FieldsSeq(c.names.Value()) {
				if !slices.Contains(names, name) {
					missing.Insert(name + " of " + c.set)
				}
			}
		}
	}
	// On Kubernetes 1.34 each slice has its own counter sets, whose names may repeat.
	inline := slices.ContainsFunc(newest, func(slice digest) bool { return len(slice.counterSets) > 0 && len(slice.devices) > 0 })
	if len(twice) > 0 && !inline {
		r.add(causeDuplicateCounterSet, "the scheduler uses no pool that defines a counter set twice: %s", some(sets.List(twice)))
	}
	if len(missingSets) > 0 {
		r.add(causeMissingCounterSet, "devices consume from counter sets that no slice defines: %s", some(sets.List(missingSets)))
	}
	if len(missing) > 0 {
		r.add(causeMissingCounter, "devices consume counters that their set does not have: %s", some(sets.List(missing)))
	}
}

// checkSelectors takes old generations too, since the scheduler reads selectors first.
func (r *poolReport) checkSelectors(all []digest) {
	for _, slice := range all {
		if len(slice.badSelectors) > 0 {
			r.add(causeBadSelector, "the scheduler cannot use a node selector, which can fail the claims of every driver: %s", slice.badSelectors[0])
			return
		}
	}
}

func (r *poolReport) checkAllocated(claims map[string]string, published sets.Set[string]) {
	var gone []string
	for _, device := range slices.Sorted(maps.Keys(claims)) {
		if !published.Has(device) {
			gone = append(gone, fmt.Sprintf("%s (claim %s)", device, claims[device]))
		}
	}
	if len(gone) > 0 {
		r.add(causeUnpublished, "allocated but no longer published, so no taint evicts its pod and no counter is charged for it: %s", some(gone))
	}
}

func some(names []string) string {
	text := strings.Join(names[:min(len(names), maxNamed)], ", ")
	if len(names) > maxNamed {
		text += fmt.Sprintf(" and %d more", len(names)-maxNamed)
	}
	return text
}
