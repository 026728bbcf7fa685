package rulecheck

import (
	"cmp"
	"context"
	"maps"
	"slices"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/slicekeeper/slicekeeper/internal/kubectl/census"
	"github.com/slicekeeper/slicekeeper/internal/rules"
)

// trial is the rules on one driver's devices.
type trial struct {
	survey  *rules.Survey
	classes []rules.Class
	pools   map[string]*triedPool
	nodes   sets.Set[string]
	// harm has the warnings about classes, by rule.
	harm map[string]sets.Set[string]
}

// triedPool is the newest generation of a pool that has been seen.
type triedPool struct {
	generation int64
	node       string
	devices    sets.Set[string]
}

func newTrial(driver string, layers []rules.Source, classes []rules.Class) *trial {
	return &trial{
		survey:  rules.NewSurvey(driver, layers...),
		classes: classes,
		pools:   map[string]*triedPool{},
		nodes:   sets.New[string](),
		harm:    map[string]sets.Set[string]{},
	}
}

// try applies the rules to a slice, unless it is of an old generation.
func (t *trial) try(ctx context.Context, spec *resourceapi.ResourceSliceSpec) {
	name, generation := spec.Pool.Name, spec.Pool.Generation
	if t.pools[name] == nil || generation > t.pools[name].generation {
		t.survey.Keep(name, nil)
		t.pools[name] = &triedPool{generation: generation, node: ptr.Deref(spec.NodeName, ""), devices: sets.New[string]()}
	}
	pool := t.pools[name]
	if generation < pool.generation {
		return
	}

	t.addNode(ptr.Deref(spec.NodeName, ""))
	for i := range spec.Devices {
		device := &spec.Devices[i]
		at := rules.Place{Pool: name, Node: ptr.Deref(cmp.Or(device.NodeName, spec.NodeName), "")}
		t.addNode(at.Node)
		pool.devices.Insert(device.Name)
		if len(t.classes) > 0 {
			for rule, warnings := range t.survey.HarmToClasses(ctx, at, device, t.classes) {
				t.harm[rule] = t.harm[rule].Union(sets.New(warnings...))
			}
		}
		_, _ = t.survey.Apply(ctx, at, device) // The survey keeps the result.
	}
}

// addUnpublished adds the devices that only claims name. The driver's rules still see those that it withholds.
func (t *trial) addUnpublished(driver string, usage census.Usage) {
	for id, devices := range usage {
		if id.Driver != driver {
			continue
		}
		for _, name := range slices.Sorted(maps.Keys(devices)) {
			if !devices[name].InUse() {
				continue
			}
			if t.pools[id.Name] == nil {
				t.pools[id.Name] = &triedPool{}
			}
			if pool := t.pools[id.Name]; !pool.devices.Has(name) {
				at := rules.Place{Pool: id.Name, Node: cmp.Or(pool.node, devices[name][0].Node)}
				t.addNode(at.Node)
				t.survey.AddByName(at, name)
			}
		}
	}
}

func (t *trial) addNode(name string) {
	if name != "" {
		t.nodes.Insert(name)
	}
}
