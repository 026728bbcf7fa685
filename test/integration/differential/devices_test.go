package differential

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slicekeeper/slicekeeper/internal/testcluster/fixture"
)

type attribute = resourceapi.DeviceAttribute

func (g generator) mutateDevice(d *resourceapi.Device) {
	pick(g, g.name, g.keys, g.keys, g.text, g.version, g.version, g.union, g.list, g.width, g.taints, g.taints, g.bindingConditions, g.deviceNodes,
		g.validValues, g.validValues, g.validRange, g.validRange, g.validRange, g.consumption, g.nodeResources, g.nodeResources)(d)
}

func (g generator) name(d *resourceapi.Device) {
	d.Name = pick(g, "eth0.100", "GPU", "", "0", "-a", "d-0", "d-1", long("a", 63), long("a", 64))
}

func (g generator) keys(d *resourceapi.Device) {
	key := resourceapi.QualifiedName(pick(g, "x", "_x1", "1x", "zone-2", "", "a.example/x", "A.Example/x", "/x", "a.example/", "a/b/c", "//", "a_b/x", "é",
		long("x", 32), long("x", 33), long("d", 63)+"/x", long("d", 64)+"/x", driver+"/model", driver+"/memory"))
	if g.IntN(2) == 0 {
		fixture.SetString(d, key, "x")
	} else {
		d.Capacity[key] = resourceapi.DeviceCapacity{Value: *g.quantity("1", "1024Mi", "1.5Gi", "1e3", "-1", "0.1n")}
	}
}

func (g generator) anyText() string {
	return pick(g, "", "x", long("x", 64), long("x", 65), long("é", 32), long("é", 33), "a b\n")
}

func (g generator) anyVersion() string {
	return pick(g, "1.2.3", "1.2.3.4", "1.02.3", "", "v1.2.3", "550.54", "1.2.3\n", "1.2.3-rc.1+b.01", "1.2.3-01", "1.2.3-0a", "1.2.3-", "1.2.3+", "1.2.3--", "1.2.3-a..b",
		long("9", 18)+".0.0", long("9", 19)+".0.0", "1.2.3-"+long("9", 21), "1.2.3-"+long("a", 58), "1.2.3-"+long("a", 59))
}

func (g generator) text(d *resourceapi.Device) { fixture.SetString(d, "text", g.anyText()) }

func (g generator) version(d *resourceapi.Device) {
	d.Attributes["version"] = attribute{VersionValue: new(g.anyVersion())}
}

func (g generator) union(d *resourceapi.Device) {
	yes := new(true)
	d.Attributes["union"] = pick(g, attribute{}, attribute{BoolValue: yes, IntValue: new(int64(1))}, attribute{BoolValue: yes, IntValues: []int64{}},
		attribute{BoolValue: yes, IntValues: []int64{1}}, attribute{StringValues: []string{}})
}

func (g generator) list(d *resourceapi.Device) {
	d.Attributes["list"] = pick(g, attribute{IntValues: make([]int64, 42+g.IntN(3))}, attribute{BoolValues: []bool{true}},
		attribute{StringValues: []string{"x", g.anyText()}}, attribute{VersionValues: []string{g.anyVersion()}})
}

func (g generator) width(d *resourceapi.Device) { *d = fixture.Widen(*d, 15+g.IntN(3), 16) }

func (g generator) taints(d *resourceapi.Device) {
	d.Taints = slices.Repeat([]resourceapi.DeviceTaint{{
		Key: mostly(g, "example.com/A_b", "a", "", "a b"), Value: mostly(g, "", "v", "a b", long("v", 63), long("v", 64)),
		Effect:    mostly[resourceapi.DeviceTaintEffect](g, "NoSchedule", "None", "None", "NoExecute", "PreferNoSchedule", ""),
		TimeAdded: pick(g, nil, new(metav1.NewTime(time.Unix(1000, 0)))),
	}}, mostly(g, 1, 4, 5, 16, 17))
}

func (g generator) bindingConditions(d *resourceapi.Device) {
	others := [][]string{nil, {"a"}, {"a", "a"}, {"not valid"}, {"c", "d", "e", "f"}, {"c", "d", "e", "f", "g"}}
	d.BindingConditions, d.BindingFailureConditions = mostly(g, []string{"a"}, others...), mostly(g, []string{"b"}, others...)
	d.BindsToNode = pick(g, nil, new(true), new(false))
}

func (g generator) deviceNodes(d *resourceapi.Device) {
	d.NodeName, d.AllNodes = pick(g, nil, nil, new("node"), new("Node"), new("")), pick(g, nil, nil, new(true), new(false))
	d.NodeSelector = mostly(g, nil, g.selector())
}

func (g generator) consumption(d *resourceapi.Device) {
	d.ConsumesCounters = nil
	for i := range mostly(g, 1, 2, 2, 3) {
		set := mostly(g, fmt.Sprint("set-", i), "set-0", "other", "Set", "")
		c := fixture.Partition("", set, mostly(g, 1, 0, 11, 32, 33), mostly[int64](g, 1, 0, -1)).ConsumesCounters[0]
		c.CompatibilityGroups = mostly(g, nil, []string{"a"}, []string{"a", "b"}, []string{"a", "a"}, []string{"A"}, []string{"a", "b", "c"})
		if g.IntN(16) == 0 {
			c.Counters[pick(g, "C", "other")] = c.Counters["c0"]
		}
		d.ConsumesCounters = append(d.ConsumesCounters, c)
	}
}

// quantity picks one, and nil for the empty string.
func (g generator) quantity(options ...string) *resource.Quantity {
	if text := pick(g, options...); text != "" {
		return new(resource.MustParse(text))
	}
	return nil
}

func (g generator) share(d *resourceapi.Device, size string, policy resourceapi.CapacityRequestPolicy) {
	d.AllowMultipleAllocations = mostly(g, new(true), new(true), nil, new(false))
	d.Capacity["slots"] = resourceapi.DeviceCapacity{Value: resource.MustParse(size), RequestPolicy: &policy}
}

func (g generator) validValues(d *resourceapi.Device) {
	policy := resourceapi.CapacityRequestPolicy{Default: g.quantity(mostly(g, "2", "3", "2000m", ""))}
	for _, value := range pick(g, nil, []string{"2"}, []string{"1", "2", "16"}, []string{"2", "17"}, []string{"2", "1"}, []string{"2", "2"}, []string{"1.5", "2"}, []string{"-1", "2"},
		[]string{"1", "2", "3", "4", "5", "6", "7", "8", "9", "10"}, []string{"1", "2", "3", "4", "5", "6", "7", "8", "9", "10", "11"}) {
		policy.ValidValues = append(policy.ValidValues, resource.MustParse(value))
	}
	policy.ValidRange = mostly(g, nil, nil, &resourceapi.CapacityRequestPolicyRange{Min: g.quantity("1")})
	g.share(d, "16", policy)
}

func (g generator) validRange(d *resourceapi.Device) {
	minima, steps := []string{"", "0", "3", "4", "17", "500m", "1500u", "-2"}, []string{"1", "3", "14", "15", "500m", "300m", "1u", "-2"}
	if g.minor >= 37 { // Older servers panic.
		steps = append(steps, "0")
	}
	size, maxima := "16", []string{"16", "15", "18", "2", "4.5"}
	if g.IntN(10) == 0 {
		size, maxima = "1e20", []string{"1e19", "1e18"}
	}
	g.share(d, size, resourceapi.CapacityRequestPolicy{
		Default: g.quantity(mostly(g, "4", "", "1", "2", "3", "2.5", "17")),
		ValidRange: &resourceapi.CapacityRequestPolicyRange{
			Min: g.quantity(mostly(g, "2", minima...)), Max: g.quantity("", pick(g, maxima...)), Step: g.quantity("", "2", pick(g, steps...)),
		},
	})
}

func (g generator) nodeResources(d *resourceapi.Device) {
	amount := func() *resource.Quantity { return g.quantity(mostly(g, "1", "", "0", "-1")) }
	key := new(mostly[resourceapi.QualifiedName](g, "memory", "", "other"))
	d.NodeAllocatableResources = map[corev1.ResourceName]resourceapi.NodeAllocatableResource{
		mostly[corev1.ResourceName](g, "cpu", "memory", "hugepages-2Mi", "pods", "example.com/x"): {
			Mapping: pick(g, nil, &resourceapi.NodeAllocatableMapping{DeviceMultiplier: amount()}, &resourceapi.NodeAllocatableMapping{CapacityKey: key, CapacityMultiplier: amount()},
				&resourceapi.NodeAllocatableMapping{CapacityKey: pick(g, nil, key), CapacityMultiplier: amount(), DeviceMultiplier: amount()}),
			Overhead: pick(g, nil, &resourceapi.NodeAllocatableOverhead{PerPod: amount(), PerContainer: pick(g, nil, amount())}),
		},
	}
}
