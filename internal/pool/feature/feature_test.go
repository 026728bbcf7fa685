package feature

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	resourceapi "k8s.io/api/resource/v1"

	"github.com/slicekeeper/slicekeeper/internal/testcluster/fixture"
	"github.com/slicekeeper/slicekeeper/internal/testcluster/release"
)

// gatedInSource returns the gate of each field that the API's source marks with one, by Type.Field.
func gatedInSource(t *testing.T) map[string]string {
	dir, err := exec.CommandContext(t.Context(), "go", "list", "-f", "{{.Dir}}", "k8s.io/api/resource/v1").Output()
	require.NoError(t, err)
	file, err := parser.ParseFile(token.NewFileSet(), filepath.Join(strings.TrimSpace(string(dir)), "types.go"), nil, parser.ParseComments)
	require.NoError(t, err)

	marker, gated := regexp.MustCompile(`\+featureGate=(\w+)`), map[string]string{}
	for node := range ast.Preorder(file) {
		if spec, ok := node.(*ast.TypeSpec); ok {
			if structure, ok := spec.Type.(*ast.StructType); ok {
				for _, field := range structure.Fields.List {
					if match := marker.FindStringSubmatch(field.Doc.Text()); match != nil && len(field.Names) > 0 {
						gated[spec.Name.Name+"."+field.Names[0].Name] = match[1]
					}
				}
			}
		}
	}
	return gated
}

// Under make compat, this meets the fields of every supported release.
func TestEveryGatedFieldOfASliceIsClassed(t *testing.T) {
	inSource, classed, found := gatedInSource(t), map[string]string{}, 0
	for _, g := range gates {
		for _, field := range g.fields {
			classed[field] = g.name
		}
	}
	for name, spec := range fixture.EachField() {
		assert.Equal(t, inSource[name], classed[name], "the gate of %s", name)
		if classed[name] == "" {
			continue
		}
		found++
		used := OfSpec(&spec)
		for i := range spec.Devices {
			used |= OfDevice(&spec.Devices[i])
		}
		assert.Contains(t, slices.Collect(maps.Values(maps.Collect(used.All()))), classed[name], "fields.go never looks at %s", name)
	}
	assert.Greater(t, found, 15)
}

func TestTheClusterInMemoryKnowsEveryGate(t *testing.T) {
	newest, err := release.New(fmt.Sprintf("1.%d", release.Newest), nil)
	require.NoError(t, err)
	for _, name := range All.All() {
		assert.True(t, newest.Knows(name), "%s is not in the gates of package release", name)
	}
}

func TestTheManualListsEveryGate(t *testing.T) {
	page, err := os.ReadFile("../../../docs/feature-gates.md")
	require.NoError(t, err)
	for _, name := range All.All() {
		assert.Regexp(t, "(?m)^\\| `"+name+"` ", string(page))
	}
}

func TestDroppingAGateLeavesTheOthers(t *testing.T) {
	build := func() resourceapi.Device {
		device := fixture.Sketch("a:S!").Devices[0]
		device.Attributes["peers"] = resourceapi.DeviceAttribute{IntValues: []int64{1}}
		device.Capacity["slots"] = resourceapi.DeviceCapacity{RequestPolicy: &resourceapi.CapacityRequestPolicy{}}
		device.BindingConditions = []string{"attached"}
		return device
	}
	const all = Taints | PartitionableDevices | ListAttributes | ConsumableCapacity | BindingConditions
	require.Equal(t, all, OfDevice(new(build())))
	for gate, name := range all.All() {
		device := build()
		DropFromDevice(&device, gate)
		assert.Equal(t, all&^gate, OfDevice(&device), name)
		assert.Contains(t, device.Attributes, resourceapi.QualifiedName("model"))
	}
	assert.Zero(t, OfDevice(&resourceapi.Device{BindsToNode: new(false), Taints: []resourceapi.DeviceTaint{}}))
}

func TestWhatAReplyShows(t *testing.T) {
	const counters = PartitionableDevices
	for name, test := range map[string]struct {
		replaced, sent, stored Set
		want                   Knowledge
	}{
		"kept":                         {0, Taints, Taints, Knowledge{Current: Taints}},
		"dropped":                      {0, Taints | counters, counters, Knowledge{Current: Taints | counters, Dropped: Taints}},
		"kept since the slice used it": {Taints, Taints, Taints, Knowledge{}},
		"gone with its counters":       {0, counters | CompatibilityGroups, 0, Knowledge{Current: counters, Dropped: counters}},
	} {
		assert.Equal(t, test.want, FromReply(test.replaced, test.sent, test.stored), name)
	}

	off := Knowledge{Current: Taints, Dropped: Taints}
	assert.Zero(t, off.Outdated().Off())
	assert.Equal(t, Taints, off.Outdated().Dropped)
	assert.Zero(t, off.Outdated().With(Knowledge{Current: Taints}).Dropped)
}
