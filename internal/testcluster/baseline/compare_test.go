package baseline

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	resourceapi "k8s.io/api/resource/v1"

	"github.com/slicekeeper/slicekeeper/internal/testcluster/fixture"
)

type spec = resourceapi.ResourceSliceSpec

// lastRelease has two devices that exclude each other, each with a taint key of its own.
func lastRelease() spec {
	a, b := fixture.Partition("a", "gpu", 1, 1), fixture.Partition("b", "gpu", 1, 1)
	a.Taints, b.Taints = []resourceapi.DeviceTaint{fixture.Unhealthy}, []resourceapi.DeviceTaint{fixture.Failed}
	return spec{
		Driver: "d.example", Pool: resourceapi.ResourcePool{Name: "p", ResourceSliceCount: 1},
		Devices: []resourceapi.Device{a, b}, SharedCounters: []resourceapi.CounterSet{fixture.CounterSet("gpu", 1, 1)},
	}
}

func TestCompareFindsEachChange(t *testing.T) {
	type edits = []func(*spec)
	renamePool := func(s *spec) { s.Pool.Name = "q" }
	renameDevice := func(s *spec) { s.Devices[0].Name = "c" }
	loseModel := func(s *spec) { delete(s.Devices[0].Attributes, "model") }
	loseCounters := func(s *spec) { s.Devices[0].ConsumesCounters = nil }
	otherSerial := func(s *spec) { fixture.SetString(&s.Devices[0], "serial", "other") }
	addTwin := func(s *spec) {
		s.Devices = append(s.Devices, fixture.Device("d"))
		fixture.SetString(&s.Devices[2], "serial", "sn-a")
	}
	taint := func(key string) func(*spec) { return func(s *spec) { s.Devices[0].Taints[0].Key = key } }
	for name, test := range map[string]struct {
		saved, published edits
		want             []string
	}{
		"a renamed pool":                    {nil, edits{renamePool}, []string{"pool:p"}},
		"harms in a renamed pool":           {nil, edits{renamePool, loseModel, loseCounters}, []string{"pool:p", "attribute:model", "counters:gpu"}},
		"other hardware in another pool":    {nil, edits{renamePool, otherSerial}, []string{"pool:p"}},
		"a renamed device":                  {nil, edits{renameDevice}, []string{"device:a"}},
		"harms in a renamed device":         {nil, edits{renameDevice, loseModel, loseCounters}, []string{"device:a", "attribute:model", "counters:gpu"}},
		"an unrelated new device":           {nil, edits{renameDevice, otherSerial, loseModel}, []string{"device:a"}},
		"two new devices with its identity": {nil, edits{renameDevice, loseModel, addTwin}, []string{"device:a"}},
		"two taint keys that became one":    {nil, edits{taint(fixture.Failed.Key)}, []string{"taint:" + fixture.Unhealthy.Key}},
		"a device that was kept":            {edits{taint("d.example/missing")}, nil, nil},
		"a device that is kept":             {nil, edits{taint("d.example/missing")}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			pools := func(changes edits) []Pool {
				s := lastRelease()
				for _, change := range changes {
					change(&s)
				}
				return Pools([]resourceapi.ResourceSlice{{Spec: s}}, "node")
			}
			comparison, err := Compare(pools(test.saved), pools(test.published), "serial")
			require.NoError(t, err)
			var names []string
			for _, change := range comparison.Changes {
				names = append(names, change.Name)
			}
			assert.Equal(t, test.want, names)
		})
	}
}
