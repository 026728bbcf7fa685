package body

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slicekeeper/slicekeeper/internal/fixture"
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
