package body

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slicekeeper/slicekeeper/internal/testcluster/fixture"
)

func TestEquivalent(t *testing.T) {
	build := func(memory string, added int64) Body {
		device := fixture.Device("d")
		device.Capacity["memory"] = resourceapi.DeviceCapacity{Value: resource.MustParse(memory)}
		device.Taints = []resourceapi.DeviceTaint{fixture.Unhealthy}
		if added > 0 {
			device.Taints[0].TimeAdded = &metav1.Time{Time: time.Unix(added, 0)}
		}
		return Encode(Spec{Devices: []resourceapi.Device{device}})
	}
	stored := build("1Ki", 100)
	assert.True(t, stored.Identical(build("1Ki", 100)))
	assert.True(t, stored.Equivalent(build("1024", 0)))
	assert.True(t, stored.Equivalent(build("1Ki", 101)))
	assert.False(t, stored.Equivalent(build("1Ki", 102)))
	assert.False(t, stored.Equivalent(build("1k", 100)))
}

func TestAFieldWithoutACounterpartIsNotLostSilently(t *testing.T) {
	type future struct {
		Devices       []resourceapi.Device
		Novel, Unused string
	}
	var spec Spec
	lost := pairFields[future]().copy(&spec, &future{Devices: fixture.Devices("d", 1), Novel: "x"})
	assert.Equal(t, []string{"Novel"}, lost)
	assert.Len(t, spec.Devices, 1)
}

func TestALargeCounterIsPublishedInAFormThatParsesToAPlainInteger(t *testing.T) {
	for _, text := range []string{"80Gi", "99Ti", "100Ti", "200Ti", "100001Gi", "3Pi"} {
		spec := fixture.Sketch("S a:S")
		spec.SharedCounters[0].Counters["c0"] = resourceapi.Counter{Value: resource.MustParse(text)}
		require.NoError(t, json.Unmarshal([]byte(`{"c0": {"value": "`+text+`"}}`), &spec.Devices[0].ConsumesCounters[0].Counters))
		before := spec.DeepCopy()

		published := Encode(spec).Decode()
		size := published.SharedCounters[0].Counters["c0"].Value
		_, plain := size.AsInt64()
		assert.True(t, plain, text)
		consumed, err := json.Marshal(published.Devices[0].ConsumesCounters[0].Counters["c0"])
		require.NoError(t, err)
		assert.JSONEq(t, `{"value": "`+size.String()+`"}`, string(consumed))
		assert.True(t, Equal(spec, published), text)
		assert.Equal(t, *before, spec)
	}
}

func TestRevisingSharesWhatIsUnchanged(t *testing.T) {
	first := Encode(fixture.Sketch("S a:S b! c"))
	assert.True(t, first.Revise(fixture.Sketch("S a:S b! c")).Shares(first))
	for _, words := range []string{"S a:S b c", "T a:S b! c", "S a:S b!", "S a:S b! c d", "S b! a:S c", ""} {
		revised := first.Revise(fixture.Sketch(words))
		assert.True(t, revised.Identical(Encode(fixture.Sketch(words))), words)
		assert.NotEqual(t, first.Key(), revised.Key(), words)
		assert.True(t, Equal(fixture.Sketch(words), revised.Decode()), words)
	}
}
