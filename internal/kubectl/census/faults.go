package census

import (
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/slicekeeper/slicekeeper/internal/kubectl/phrase"
)

// The causes for which the scheduler cannot use a pool.
const (
	Incomplete          = "Incomplete"
	DuplicateDevice     = "DuplicateDevice"
	DuplicateCounterSet = "DuplicateCounterSet"
	MissingCounterSet   = "MissingCounterSet"
	MissingCounter      = "MissingCounter"
	SharedPoolName      = "SharedPoolName"
	BadNodeSelector     = "BadNodeSelector"
)

// Fault is why the scheduler cannot use a pool.
type Fault struct{ Cause, Message string }

func (p *Pool) addFault(cause, format string, args ...any) {
	p.Faults = append(p.Faults, Fault{Cause: cause, Message: fmt.Sprintf(format, args...)})
}

func (p *Pool) findFaults(all, newest []digest) {
	rivals, gap := rivalNodes(all), incompleteness(newest)
	switch {
	case rivals != nil: // Each node sees its own slices as the pool, so the other checks would mislead.
		p.addFault(SharedPoolName, "the nodes %s each publish a pool of this name, so their devices are taken "+
			"for the same ones; give each node's pool its own name", phrase.Some(rivals))
	case gap != "":
		p.addFault(Incomplete, "%s; newer schedulers skip such a pool, and claims for all devices fail", gap)
	default:
		p.Whole = true
		p.checkDevices(newest)
		p.checkCounters(newest)
	}

	// Old generations count too, since the scheduler reads selectors first.
	for _, slice := range all {
		if len(slice.badSelectors) > 0 {
			p.addFault(BadNodeSelector, "the scheduler cannot use a node selector, which can fail the claims "+
				"of every driver: %s", slice.badSelectors[0])
			break
		}
	}
}

func newestOf(all []digest) []digest {
	var newest []digest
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
	if len(newest) == 0 {
		return ""
	}
	generation, count := newest[0].generation, newest[0].count
	for _, slice := range newest {
		if slice.count != count {
			return fmt.Sprintf("the slices of generation %d disagree on whether there are %d or %d", generation, count, slice.count)
		}
	}
	if int64(len(newest)) != count {
		return fmt.Sprintf("generation %d should have %d slices, and has %d", generation, count, len(newest))
	}
	return ""
}

// rivalNodes returns the nodes that publish under one name. One pool may span
// nodes, but then no node has all of its slices.
func rivalNodes(all []digest) []string {
	byNode := map[string][]digest{}
	for _, slice := range all {
		if node := slice.reach.Node; node != "" {
			byNode[node] = append(byNode[node], slice)
		}
	}
	for _, own := range byNode {
		if len(byNode) > 1 && incompleteness(newestOf(own)) == "" {
			return slices.Sorted(maps.Keys(byNode))
		}
	}
	return nil
}

func (p *Pool) checkDevices(newest []digest) {
	home := map[string]string{}
	var twice []string
	for _, slice := range newest {
		for _, device := range slice.devices {
			if first, seen := home[device.name]; seen {
				twice = append(twice, fmt.Sprintf("%s (in %s and %s)", device.name, first, slice.name))
			}
			home[device.name] = slice.name
		}
	}
	if len(twice) > 0 {
		p.addFault(DuplicateDevice, "the scheduler uses no pool that lists a device twice: %s", phrase.Some(twice))
	}
}

func (p *Pool) checkCounters(newest []digest) {
	seen, twice := sets.New[setID](), sets.New[string]()
	for _, slice := range newest {
		for _, c := range slice.counterSets {
			if seen.Has(c.set) {
				twice.Insert(c.set.name)
			}
			seen.Insert(c.set)
		}
	}
	missingSets, missing := sets.New[string](), sets.New[string]()
	for _, device := range p.Devices {
		for _, draw := range device.digest.draws {
			defined, found := p.counterSets[draw.set]
			if !found {
				missingSets.Insert(draw.set.name)
				continue
			}
			for name := range draw.amounts {
				if _, found := defined[name]; !found {
					missing.Insert(name + " of " + draw.set.name)
				}
			}
		}
	}

	report := func(cause, text string, names sets.Set[string]) {
		if len(names) > 0 {
			p.addFault(cause, "%s: %s", text, phrase.Some(sets.List(names)))
		}
	}
	report(DuplicateCounterSet, "the scheduler uses no pool that defines a counter set twice", twice)
	report(MissingCounterSet, "devices consume from counter sets that no slice defines", missingSets)
	report(MissingCounter, "devices consume counters that their set does not have", missing)
}
