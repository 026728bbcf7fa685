package differential

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slicekeeper/slicekeeper/internal/testcluster/fixture"
)

const driver = "d.example"

var long = strings.Repeat

// generator makes valid slices, and takes them to a limit of the API or just past it.
type generator struct {
	*rand.Rand
	seed int
	// minor is the version of the real server.
	minor int
}

func newGenerator(seed, minor int) generator {
	return generator{Rand: rand.New(rand.NewPCG(uint64(seed), 0)), seed: seed, minor: minor}
}

func pick[T any](g generator, options ...T) T { return options[g.IntN(len(options))] }

// mostly returns the first value three times in four.
func mostly[T any](g generator, usual T, others ...T) T {
	if g.IntN(4) > 0 {
		return usual
	}
	return pick(g, others...)
}

func (g generator) slice() *resourceapi.ResourceSlice {
	slice := &resourceapi.ResourceSlice{
		ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("slice-", g.seed)},
		Spec: resourceapi.ResourceSliceSpec{
			Driver: driver, NodeName: new("node"), Pool: resourceapi.ResourcePool{Name: "pool", ResourceSliceCount: 1},
			Devices: fixture.Devices("d", 2),
		},
	}
	pick(g, g.plain, g.plain, g.plain, g.plain, g.large, g.counterSets, g.partitions, g.partitions, g.inline, g.perDevice)(&slice.Spec)
	for range pick(g, 0, 1, 1, 1, 1, 2) {
		g.mutate(slice)
	}
	if g.IntN(15) == 0 {
		g.metadata(&slice.ObjectMeta)
	}
	return slice
}

// changed returns a copy with one more mutation, for an update.
func (g generator) changed(slice *resourceapi.ResourceSlice) *resourceapi.ResourceSlice {
	changed := slice.DeepCopy()
	g.mutate(changed)
	if len(changed.Spec.Devices) > 0 && g.IntN(4) == 0 {
		changed.Spec.Devices[0].AllowMultipleAllocations = nil
	}
	return changed
}

func (g generator) mutate(slice *resourceapi.ResourceSlice) {
	if devices := slice.Spec.Devices; len(devices) > 0 && g.IntN(5) > 0 {
		g.mutateDevice(&devices[g.IntN(2)%len(devices)])
		return
	}
	pick(g, g.identity, g.nodeSelection, g.nodeSelection, g.skipOperations, g.partitionType)(&slice.Spec)
}

func (generator) plain(*resourceapi.ResourceSliceSpec) {}

func (g generator) large(spec *resourceapi.ResourceSliceSpec) {
	for i := len(spec.Devices); i < 64; i++ {
		spec.Devices = append(spec.Devices, resourceapi.Device{Name: fmt.Sprint("d-", i)})
	}
	for i := range pick(g, 0, 1, 1, 36, 64, 65) {
		spec.Devices = append(spec.Devices, resourceapi.Device{Name: fmt.Sprint("more-", i)})
	}
	pick(g, g.taints, g.list, g.consumption, g.bindingConditions, g.text)(&spec.Devices[0])
}

func (g generator) counterSets(spec *resourceapi.ResourceSliceSpec) {
	spec.Devices = nil
	for i := range pick(g, 1, 2, 8, 9, 32, 33) {
		spec.SharedCounters = append(spec.SharedCounters, fixture.CounterSet(fmt.Sprint("set-", i), 1, 8))
	}
	set := fixture.CounterSet(mostly(g, "set-0", "set-1", "Set", "", long("s", 64)), mostly(g, 1, 0, 31, 32, 33), mostly[int64](g, 8, 0, -1))
	if g.IntN(8) == 0 {
		set.Counters[pick(g, "C", "", "c.1", long("c", 63), long("c", 64))] = set.Counters["c0"]
	}
	spec.SharedCounters[0] = set
}

func (g generator) partitions(spec *resourceapi.ResourceSliceSpec) {
	spec.Devices = []resourceapi.Device{fixture.Partition("d-0", "set-0", 1, 4), fixture.Partition("d-1", "set-0", 1, 4)}
	if g.IntN(3) == 0 {
		g.partitionType(spec)
	} else {
		g.consumption(&spec.Devices[0])
	}
}

// inline is the layout of Kubernetes 1.34, in which a slice may consume 1,024 counters.
func (g generator) inline(spec *resourceapi.ResourceSliceSpec) {
	if g.IntN(8) > 0 {
		g.partitions(spec)
		for i := range pick(g, 1, 3) {
			spec.SharedCounters = append(spec.SharedCounters, fixture.CounterSet(fmt.Sprint("set-", i), pick(g, 1, 10, 11), 8))
		}
		return
	}
	spec.SharedCounters = []resourceapi.CounterSet{fixture.CounterSet("set-0", 32, 8)}
	for i := range pick(g, 32, 33) {
		spec.Devices = append(spec.Devices, fixture.Partition(fmt.Sprint("part-", i), "set-0", 32, 1))
	}
}

func (g generator) perDevice(spec *resourceapi.ResourceSliceSpec) {
	spec.NodeName, spec.PerDeviceNodeSelection = nil, new(true)
	spec.Devices[0].NodeSelector, spec.Devices[1].AllNodes = g.selector(), new(true)
	if g.IntN(3) == 0 {
		g.deviceNodes(&spec.Devices[1])
	}
}

func (g generator) metadata(meta *metav1.ObjectMeta) {
	switch g.IntN(6) {
	case 0:
		meta.Name = pick(g, "", "Slice", "a_b", long("a", 254), fmt.Sprintf("%0253d", g.seed))
	case 1:
		meta.Name, meta.GenerateName = "", pick(g, "slice-", "Slice-", long("a", 100), long("a", 254))
	case 2:
		meta.Labels = map[string]string{pick(g, "a", "a b"): pick(g, "", long("v", 64))}
	case 3:
		owner := metav1.OwnerReference{APIVersion: "v1", Kind: "Node", Name: "node", UID: mostly(g, "uid", meta.UID), Controller: new(true)}
		other := owner
		other.Name = pick(g, "node", "other")
		meta.OwnerReferences = []metav1.OwnerReference{owner, other}[:pick(g, 1, 2)]
	case 4:
		meta.Namespace = pick(g, "default", "Not Valid")
	case 5:
		meta.Finalizers = []string{pick(g, "example.com/hold", "kubernetes", "hold", "a/b c")}
	}
}

func (g generator) identity(spec *resourceapi.ResourceSliceSpec) {
	spec.Driver = mostly(g, driver, "D.Example", "", "d_example", long("d", 63), long("d", 64))
	spec.Pool = resourceapi.ResourcePool{
		Name:       mostly(g, "pool", "a/b.c", "", "a//b", "Pool", long("a/", 126)+"a", long("a/", 126)+"aa"),
		Generation: mostly[int64](g, 1, 0, -1), ResourceSliceCount: mostly[int64](g, 2, 0, -1),
	}
}

func (g generator) nodeSelection(spec *resourceapi.ResourceSliceSpec) {
	spec.NodeName, spec.NodeSelector = mostly(g, nil, new("node"), new(""), new("Node")), pick(g, nil, g.selector(), g.selector())
	spec.AllNodes, spec.PerDeviceNodeSelection = mostly(g, nil, new(true), new(false)), mostly(g, nil, nil, new(true), new(false))
}

func (g generator) selector() *corev1.NodeSelector {
	term := fixture.Selector("rack", "a").NodeSelectorTerms[0]
	requirement := []corev1.NodeSelectorRequirement{{
		Key:      mostly(g, metav1.ObjectNameField, "a/b", "a b", ""),
		Operator: pick[corev1.NodeSelectorOperator](g, "In", "In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt", "Near"),
		Values:   pick(g, nil, []string{"1"}, []string{"a"}, []string{"A"}, []string{"a b"}, []string{"a", "b"}),
	}}
	term = pick(g, term, term, corev1.NodeSelectorTerm{}, corev1.NodeSelectorTerm{MatchExpressions: requirement}, corev1.NodeSelectorTerm{MatchFields: requirement})
	return &corev1.NodeSelector{NodeSelectorTerms: slices.Repeat([]corev1.NodeSelectorTerm{term}, mostly(g, 1, 0, 2))}
}

func (g generator) skipOperations(spec *resourceapi.ResourceSliceSpec) {
	for range pick(g, 1, 2) {
		spec.SkipNodeOperations = append(spec.SkipNodeOperations, pick[resourceapi.SkipNodeOperation](g, "*", "NodePrepareResources", "NodeUnprepareResources", "Other"))
	}
}

func (g generator) partitionType(spec *resourceapi.ResourceSliceSpec) {
	spec.PartitionTypeAttribute = new(pick[resourceapi.FullyQualifiedName](g,
		driver+"/model", driver+"/model", driver+"/serial", driver+"/numa", "other.example/model", "model", driver+"/a-b", "a/b/c", ""))
}
