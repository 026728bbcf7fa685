package resourceslice_test

import (
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/slicekeeper/slicekeeper/internal/testcluster/fixture"
	"github.com/slicekeeper/slicekeeper/resourceslice"
)

func TestTheErrorHandlerCanUseThePredicatesOfAPIErrors(t *testing.T) {
	update := func(name string) func(*resourceslice.Controller) {
		return func(c *resourceslice.Controller) { c.Update(fixture.Only("p", poolOf([]string{name}))) }
	}
	skip := func(name string) func(*resourceslice.Controller) {
		return func(c *resourceslice.Controller) {
			devices := []resourceapi.Device{fixture.Device("good"), fixture.Device(name)}
			_ = c.UpdateInventory("p", resourceslice.Inventory{AllNodes: true, SkipInvalid: true, Devices: devices})
		}
	}
	for name, test := range map[string]struct {
		submit  func(*resourceslice.Controller)
		answer  error
		matches func(error) bool
	}{
		"an illegal name":           {submit: update("Bad_Name"), matches: apierrors.IsInvalid},
		"one that is skipped":       {submit: skip("Bad_Name"), matches: apierrors.IsInvalid},
		"a refused device":          {submit: update("refused"), matches: apierrors.IsInvalid},
		"a refused device, skipped": {submit: skip("refused"), matches: apierrors.IsInvalid},
		"400":                       {update("a"), apierrors.NewBadRequest("no"), apierrors.IsBadRequest},
		"401":                       {update("a"), apierrors.NewUnauthorized("no"), apierrors.IsUnauthorized},
		"403":                       {update("a"), errForbidden, apierrors.IsForbidden},
		"413":                       {update("a"), apierrors.NewRequestEntityTooLargeError("no"), apierrors.IsRequestEntityTooLargeError},
		"429":                       {update("a"), apierrors.NewTooManyRequests("no", 1), apierrors.IsTooManyRequests},
		"500":                       {update("a"), apierrors.NewInternalError(errBroken), apierrors.IsInternalError},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(w *world) {
				w.refuseDevice("refused")
				if test.answer != nil {
					w.failWrites("", test.answer)
				}
				test.submit(w.start(resourceslice.Options{}))
				require.NotEmpty(w, w.errors())
				for _, err := range w.errors() {
					assert.True(w, test.matches(err), "%v", err)
				}
			})
		})
	}
}

// hugeText dwarfs what checking a device allocates, which reaches 250 KiB under the
// race detector: it makes regexp's sync.Pool drop its buffers.
var hugeText = strings.Repeat("x", 1<<20)

// hugeDevices have one field each whose memory many devices can share.
var hugeDevices = map[string]resourceapi.Device{
	"attribute":      {Attributes: map[resourceapi.QualifiedName]resourceapi.DeviceAttribute{"a": {StringValue: &hugeText}}},
	"version":        {Attributes: map[resourceapi.QualifiedName]resourceapi.DeviceAttribute{"a": {VersionValues: []string{hugeText}}}},
	"attribute name": {Attributes: map[resourceapi.QualifiedName]resourceapi.DeviceAttribute{resourceapi.QualifiedName(hugeText): {}}},
	"capacity name":  {Capacity: map[resourceapi.QualifiedName]resourceapi.DeviceCapacity{resourceapi.QualifiedName(hugeText): {}}},
	"taint":          {Taints: []resourceapi.DeviceTaint{{Key: "k", Value: hugeText, Effect: resourceapi.DeviceTaintEffectNoSchedule}}},
	"counter set":    {ConsumesCounters: []resourceapi.DeviceCounterConsumption{{CounterSet: hugeText}}},
	"condition":      {BindingConditions: []string{hugeText}},
	"node name":      {NodeName: &hugeText},
	"selector":       {NodeSelector: fixture.Selector("rack", hugeText)},
	"long list": {NodeSelector: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: []corev1.NodeSelectorRequirement{
		{Key: "rack", Operator: corev1.NodeSelectorOpIn, Values: slices.Repeat([]string{hugeText[:50]}, len(hugeText)/50)},
	}}}}},
}

func copiesOf(device resourceapi.Device, count int) []resourceapi.Device {
	devices := slices.Repeat([]resourceapi.Device{device}, count)
	for i := range devices {
		devices[i].Name = fmt.Sprint("d-", i)
	}
	return devices
}

// BenchmarkHugeValue shows what 10,000 devices cost that share 1 MiB.
func BenchmarkHugeValue(b *testing.B) {
	for name, device := range hugeDevices {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			inventory := resourceslice.Inventory{AllNodes: true, Devices: copiesOf(device, 10_000)}
			for b.Loop() {
				require.Error(b, resourceslice.ValidateInventory(resourceslice.Options{DriverName: driver}, "p", inventory))
			}
		})
	}
}

func allocatedBy(work func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	work()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

func TestAHugeValueIsNotCopiedForEachDevice(t *testing.T) {
	const count = 1000
	submissions := map[string]func(*resourceslice.Controller) error{
		"pool selector": func(c *resourceslice.Controller) error {
			return c.UpdatePool("p", resourceslice.Pool{NodeSelector: fixture.Selector("rack", hugeText), Slices: make([]resourceslice.Slice, count)})
		},
		"counter sets": func(c *resourceslice.Controller) error {
			sets := slices.Repeat([]resourceapi.CounterSet{{Name: hugeText}}, count)
			return c.UpdateInventory("p", resourceslice.Inventory{AllNodes: true, SharedCounters: sets})
		},
		"SetDeviceTaint": func(c *resourceslice.Controller) (err error) {
			devices := copiesOf(resourceapi.Device{}, count)
			require.NoError(t, c.UpdateInventory("p", resourceslice.Inventory{AllNodes: true, Devices: devices}))
			for _, device := range devices {
				err = c.SetDeviceTaint("p", device.Name, hugeDevices["taint"].Taints[0])
			}
			return err
		},
	}
	for name, device := range hugeDevices {
		submissions[name] = func(c *resourceslice.Controller) error {
			return c.UpdateInventory("p", resourceslice.Inventory{AllNodes: true, Devices: copiesOf(device, count)})
		}
	}
	for name, submit := range submissions {
		for kind, before := range map[string]*resourceslice.DriverResources{"new": nil, "changed": fixture.Only("p", sketch("a"))} {
			t.Run(name+" in a "+kind+" pool", func(t *testing.T) {
				simulate(t, func(w *world) {
					c := w.start(resourceslice.Options{Resources: before})
					allocated := allocatedBy(func() {
						assert.True(w, apierrors.IsInvalid(submit(c)))
						_ = c.Wait(w.Context())
					})
					assert.Less(w, allocated, uint64(count*len(hugeText)/2))
				})
			})
		}
	}
}

func TestAPoolWithAHugeValueStillGetsItsBadNews(t *testing.T) {
	simulate(t, func(w *world) {
		c := w.publish(sketch("a b c"))
		pool := sketch("a b c")
		pool.Slices[0].Devices[0].Attributes = hugeDevices["attribute"].Attributes
		pool.Slices[0].Devices[0].Taints = []resourceapi.DeviceTaint{fixture.Unhealthy}
		pool.Slices[0].Devices[1].Taints = hugeDevices["taint"].Taints

		assert.ErrorContains(w, c.UpdatePool("p", pool), "devices[0].attributes[a].string: Too long")
		assert.Equal(w, []string{"c"}, w.offered("p"))
		assert.Len(w, *pool.Slices[0].Devices[0].Attributes["a"].StringValue, 1<<20, "the driver's input is unchanged")
	})
}
