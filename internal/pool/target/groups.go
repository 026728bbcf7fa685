package target

import (
	"reflect"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/slicekeeper/slicekeeper/internal/pool/body"
	"github.com/slicekeeper/slicekeeper/internal/pool/feature"
)

// noGroup stands for the lack of a compatibility group, which goes only with itself.
const noGroup = ""

// commonGroups holds, for each counter set, the compatibility groups that some partitions are all in.
type commonGroups map[string]sets.Set[string]

func groupsOf(device body.Device) commonGroups {
	groups := commonGroups{}
	for _, set := range device.CounterSets() {
		groups[set] = sets.New(noGroup)
	}
	if !device.Features().Has(feature.CompatibilityGroups) {
		return groups
	}
	for _, consumption := range device.Decode().ConsumesCounters {
		// By name, because k8s.io/api v0.36 does not have the field.
		listed, _ := reflect.TypeAssert[[]string](reflect.ValueOf(consumption).FieldByName("CompatibilityGroups"))
		if len(listed) > 0 {
			groups[consumption.CounterSet] = sets.New(listed...)
		}
	}
	return groups
}

// admits reports whether a partition can be in use beside the others.
func (c commonGroups) admits(device body.Device) bool {
	for set, groups := range groupsOf(device) {
		if common, used := c[set]; used && len(common.Intersection(groups)) == 0 {
			return false
		}
	}
	return true
}

func (c commonGroups) add(device body.Device) {
	for set, groups := range groupsOf(device) {
		if common, used := c[set]; used {
			groups = groups.Intersection(common)
		}
		c[set] = groups
	}
}

// contestedSets returns the counter sets on which compatibility groups keep some
// partitions apart, because no group is common to all.
func contestedSets(devices []body.Device) sets.Set[string] {
	common := commonGroups{}
	for _, device := range devices {
		common.add(device)
	}
	contested := sets.New[string]()
	for set, groups := range common {
		if len(groups) == 0 {
			contested.Insert(set)
		}
	}
	return contested
}
