package integration

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	resourceapi "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/slicekeeper/slicekeeper/internal/testcluster/fixture"
	"github.com/slicekeeper/slicekeeper/resourceslice"
)

// schedulerRules are the documented reasons to refuse what a server accepts.
var schedulerRules = []string{"at most one slash", "the scheduler needs exactly one term", "means the same as", "value out of range"}

func pick[T any](r *rand.Rand, options ...T) T { return options[r.IntN(len(options))] }

// mutations take a device to one of the API's limits, or just past it.
func mutations(driver string) map[string]func(*rand.Rand, *resourceapi.Device) {
	long := strings.Repeat
	type attribute = resourceapi.DeviceAttribute
	names := []resourceapi.QualifiedName{
		"x", "_x1", "1x", "zone-2", "", "a.example/x", "A.Example/x", "/x", "a.example/", "a/b/c", "a_b/x", "é",
		resourceapi.QualifiedName(long("x", 32)), resourceapi.QualifiedName(long("x", 33)),
		resourceapi.QualifiedName(long("d", 63) + "/x"), resourceapi.QualifiedName(long("d", 64) + "/x"),
		resourceapi.QualifiedName(driver + "/x"), resourceapi.QualifiedName(driver + "/model"), resourceapi.QualifiedName(driver + "/memory"),
	}
	versions := []string{"1.2.3", "1.2.3.4", "1.02.3", "", "v1.2.3", "1.2", "1.2.3-rc.1+b.01", "1.2.3-01", "1.2.3-0a", "1.2.3-", "1.2.3+", "1.2.3--", "99999999999999999999.0.0", "1.2.3-" + long("a", 58), "1.2.3-" + long("a", 59)}
	texts := []string{"", "x", long("x", 64), long("x", 65), long("é", 32), long("é", 33), "a b\n"}
	conditions := [][]string{nil, {"a"}, {"b"}, {"a", "a"}, {"not valid"}, {"c", "d", "e", "f"}, {"c", "d", "e", "f", "g"}}

	return map[string]func(*rand.Rand, *resourceapi.Device){
		"name": func(r *rand.Rand, d *resourceapi.Device) {
			d.Name = pick(r, "eth0.100", "GPU", "", "0", "-a", "other", long("a", 63), long("a", 64))
		},
		"attribute name": func(r *rand.Rand, d *resourceapi.Device) { fixture.SetString(d, pick(r, names...), "x") },
		"capacity name":  func(r *rand.Rand, d *resourceapi.Device) { d.Capacity[pick(r, names...)] = d.Capacity["memory"] },
		"string":         func(r *rand.Rand, d *resourceapi.Device) { fixture.SetString(d, "text", pick(r, texts...)) },
		"version": func(r *rand.Rand, d *resourceapi.Device) {
			d.Attributes["v"] = attribute{VersionValue: new(pick(r, versions...))}
		},
		"union": func(r *rand.Rand, d *resourceapi.Device) {
			d.Attributes["u"] = pick(r, attribute{}, attribute{BoolValue: new(true), IntValue: new(int64(1))}, attribute{BoolValue: new(true), IntValues: []int64{}})
		},
		"list": func(r *rand.Rand, d *resourceapi.Device) {
			d.Attributes["l"] = pick(r, attribute{IntValues: make([]int64, 42+r.IntN(3))}, attribute{StringValues: []string{pick(r, texts...)}}, attribute{VersionValues: []string{pick(r, versions...)}})
		},
		"count": func(r *rand.Rand, d *resourceapi.Device) { *d = fixture.Widen(*d, 15+r.IntN(3), 16) },
		"taint": func(r *rand.Rand, d *resourceapi.Device) {
			d.Taints = slices.Repeat([]resourceapi.DeviceTaint{{
				Key: pick(r, "a", "a", "example.com/A_b", "", "a b"), Value: pick(r, "", "", "v", "a b", long("v", 64)),
				Effect: pick[resourceapi.DeviceTaintEffect](r, "None", "NoSchedule", "NoExecute", "PreferNoSchedule", ""),
			}}, pick(r, 1, 1, 16, 17))
		},
		"binding conditions": func(r *rand.Rand, d *resourceapi.Device) {
			d.BindingConditions, d.BindingFailureConditions = pick(r, conditions...), pick(r, conditions...)
		},
		"node selection": func(r *rand.Rand, d *resourceapi.Device) {
			twoTerms := fixture.Selector("a", "b")
			twoTerms.NodeSelectorTerms = slices.Repeat(twoTerms.NodeSelectorTerms, 2)
			d.NodeName, d.AllNodes = pick(r, nil, nil, new("node"), new("Node")), pick(r, nil, nil, new(true), new(false))
			d.NodeSelector = pick(r, nil, fixture.Selector("a", "b"), twoTerms)
		},
		"request policy": func(r *rand.Rand, d *resourceapi.Device) {
			d.AllowMultipleAllocations = pick(r, nil, new(true), new(false))
			d.Capacity["slots"] = resourceapi.DeviceCapacity{RequestPolicy: &resourceapi.CapacityRequestPolicy{}}
		},
	}
}

func TestWeRefuseNothingThatTheServerAcceptsAndASchedulerCanUse(t *testing.T) {
	s := newScenario(t)
	if !s.hasLists() || !s.hasCounters() {
		t.Skip("a server that drops fields accepts anything in them")
	}
	all := mutations(s.driver)
	kinds := slices.Sorted(maps.Keys(all))
	outcomes := map[string]int{}
	for seed := range uint64(2000) {
		r := rand.New(rand.NewPCG(seed, 0))
		spec := resourceapi.ResourceSliceSpec{Devices: []resourceapi.Device{fixture.Device("d"), fixture.Device("other")}}
		switch r.IntN(12) {
		case 0:
			spec.Devices = append(spec.Devices, fixture.Devices("more", 126+r.IntN(2))...)
		case 1, 2:
			spec.PerDeviceNodeSelection, spec.Devices[0].AllNodes, spec.Devices[1].AllNodes = new(true), new(true), new(true)
			all["node selection"](r, &spec.Devices[0])
		case 3:
			spec.Devices = nil
			for i := range pick(r, 1, 2, 8, 9) {
				spec.SharedCounters = append(spec.SharedCounters, fixture.CounterSet(pick(r, fmt.Sprint("s", i), fmt.Sprint("s", i), "s0", "S"), pick(r, 0, 1, 1, 32, 33), 1))
			}
		}
		for range min(len(spec.Devices), r.IntN(3)) {
			all[pick(r, kinds...)](r, &spec.Devices[0])
		}

		pool := resourceslice.Pool{AllNodes: spec.PerDeviceNodeSelection == nil, Slices: []resourceslice.Slice{
			{Devices: spec.Devices, SharedCounters: spec.SharedCounters, PerDeviceNodeSelection: spec.PerDeviceNodeSelection},
		}}
		ours := resourceslice.Validate(resourceslice.Options{DriverName: s.driver}, *fixture.Only("p", pool))
		_, theirs := s.dryRun(spec)
		require.True(t, theirs == nil || apierrors.IsInvalid(theirs), "seed %d: %v", seed, theirs)
		outcomes[fmt.Sprintf("ours=%t server=%t", ours == nil, theirs == nil)]++

		if invalid, refused := errors.AsType[*resourceslice.InvalidError](ours); refused && theirs == nil {
			for _, problem := range invalid.Problems {
				documented := slices.ContainsFunc(schedulerRules, func(rule string) bool { return strings.Contains(problem.Err.Detail, rule) })
				require.True(t, documented, "seed %d: the server accepts %s", seed, problem)
			}
		}
		// Only the limit on counter sets is looser here, as older servers allow more.
		if ours == nil && theirs != nil && len(spec.SharedCounters) <= 8 && len(spec.Devices) <= 64 {
			require.Fail(t, "a fault went unnoticed", "seed %d: %v", seed, theirs)
		}
	}
	t.Log(outcomes)
	assert.Greater(t, outcomes["ours=true server=true"], 300)
	assert.Greater(t, outcomes["ours=false server=false"], 300)
}
