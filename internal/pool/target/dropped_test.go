package target

import (
	"testing"

	"github.com/stretchr/testify/assert"
	resourceapi "k8s.io/api/resource/v1"

	"github.com/slicekeeper/slicekeeper/internal/pool/body"
	"github.com/slicekeeper/slicekeeper/internal/pool/feature"
	"github.com/slicekeeper/slicekeeper/internal/testcluster/fixture"
)

func TestLosingAHarmfulFieldWithholdsItsDevice(t *testing.T) {
	// With these, it depends on the values. Each has tests of its own.
	const ownRule = feature.Taints | feature.PartitionableDevices | feature.CompatibilityGroups
	for name, spec := range fixture.EachField() {
		if len(spec.Devices) == 0 {
			// The names are empty, so this consumes from the spec's counter set, if it has one.
			spec.Devices = []resourceapi.Device{{ConsumesCounters: make([]resourceapi.DeviceCounterConsumption, 1)}}
		}
		b := body.Encode(spec)
		for gate := range (b.Features() & feature.Harmful &^ ownRule).All() {
			why := newCauses(nil)
			withholdUnsafe([][]body.Device{b.Devices()}, []body.Body{b}, gate, nil, why)
			assert.Len(t, why.devices, 1, "%s needs a case in dropped.go", name)
		}
	}
}
