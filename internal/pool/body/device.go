package body

import (
	"reflect"
	"slices"
	"strings"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"

	"github.com/slicekeeper/slicekeeper/internal/pool/feature"
)

// Device is an immutable device. It answers what the library's rules ask
// without being decoded.
type Device struct {
	Name string
	// encoded is the taints, if any, and then all the rest. Protobuf reads two
	// messages in a row as one.
	encoded string
	// traits is nil for a device that needs no feature gate.
	traits *traits
}

type traits struct {
	features    feature.Set
	bindsAtOnce bool
	counterSets []string
	consumed    int
	taints      []resourceapi.DeviceTaint
	taintBytes  int
}

// EncodeDevice captures a device. It neither changes nor retains anything mutable in it.
func EncodeDevice(device *resourceapi.Device) Device {
	e := encoder{limit: Unlimited}
	taintBytes := e.device(device)
	return newDevice(device, e.buffer, taintBytes)
}

func newDevice(device *resourceapi.Device, encoded []byte, taintBytes int) Device {
	d := Device{encoded: string(encoded), traits: traitsOf(device, taintBytes)}
	at := strings.Index(d.encoded, device.Name) // That saves a second copy of the name.
	d.Name = d.encoded[at : at+len(device.Name)]
	return d
}

func (e *encoder) device(device *resourceapi.Device) (taintBytes int) {
	start, rest := len(e.buffer), *device
	e.taints(device.Taints)
	taintBytes, rest.Taints = len(e.buffer)-start, nil
	// Marshalling a Quantity caches its text inside it. That is harmless for map
	// values, which are copied, but would write to whatever a pointer reaches.
	switch {
	case mayPointToQuantity(&rest):
		device = rest.DeepCopy()
		for _, consumption := range device.ConsumesCounters {
			respell(consumption.Counters)
		}
	case taintBytes > 0:
		device = new(rest)
	}
	e.message(device)
	return taintBytes
}

func (e *encoder) taints(taints []resourceapi.DeviceTaint) {
	if len(taints) > 0 {
		e.message(&resourceapi.Device{Taints: taints})
	}
}

func appendTaints(buffer []byte, taints []resourceapi.DeviceTaint) []byte {
	e := encoder{buffer: buffer, limit: Unlimited}
	e.taints(taints)
	return e.buffer
}

// otherFields holds the indexes of all fields of a device but those that are known
// not to point to a Quantity, so that fields added by later releases are treated with care.
var otherFields = func() (indexes []int) {
	known := []string{"Name", "Attributes", "Capacity", "Taints", "BindsToNode", "BindingConditions", "BindingFailureConditions"}
	for field := range reflect.TypeFor[resourceapi.Device]().Fields() {
		if !slices.Contains(known, field.Name) {
			indexes = append(indexes, field.Index[0])
		}
	}
	return indexes
}()

func mayPointToQuantity(device *resourceapi.Device) bool {
	for _, capacity := range device.Capacity {
		capacity.Value = resource.Quantity{}
		if capacity != (resourceapi.DeviceCapacity{}) {
			return true
		}
	}
	fields := reflect.ValueOf(device).Elem()
	return slices.ContainsFunc(otherFields, func(i int) bool { return !fields.Field(i).IsZero() })
}

func traitsOf(device *resourceapi.Device, taintBytes int) *traits {
	features := feature.OfDevice(device)
	if features == 0 {
		return nil
	}
	t := &traits{features: features, taintBytes: taintBytes}
	t.bindsAtOnce = ptr.Deref(device.BindsToNode, false) && len(device.BindingConditions) == 0
	for _, taint := range device.Taints {
		t.taints = append(t.taints, *taint.DeepCopy())
	}
	for _, consumption := range device.ConsumesCounters {
		t.counterSets = append(t.counterSets, consumption.CounterSet)
		t.consumed += len(consumption.Counters)
	}
	return t
}

var noTraits traits

func (d Device) has() *traits {
	if d.traits == nil {
		return &noTraits
	}
	return d.traits
}

// Decode returns a copy that the caller owns.
func (d Device) Decode() (device resourceapi.Device) {
	mustDecode(&device, d.encoded)
	return device
}

// Key identifies the exact content, for use in maps.
func (d Device) Key() string { return d.encoded }

// Size returns the number of encoded bytes.
func (d Device) Size() int { return len(d.encoded) }

// Features returns the feature gates that the device needs.
func (d Device) Features() feature.Set { return d.has().features }

// CounterSets returns the names of the counter sets that the device consumes from.
func (d Device) CounterSets() []string { return d.has().counterSets }

// Consumed counts the counters that the device consumes.
func (d Device) Consumed() int { return d.has().consumed }

// IsPartition reports whether the device consumes counters.
func (d Device) IsPartition() bool { return len(d.CounterSets()) > 0 }

// BindsAtOnce reports whether the device binds to a node and has no binding conditions.
func (d Device) BindsAtOnce() bool { return d.has().bindsAtOnce }

// Taints returns the taints. The caller must not change them.
func (d Device) Taints() []resourceapi.DeviceTaint { return d.has().taints }

// Blocked reports whether a taint keeps new pods off the device.
func (d Device) Blocked() bool { return slices.ContainsFunc(d.Taints(), Blocks) }

// WithTaints returns the device with other taints, which it keeps.
func (d Device) WithTaints(taints []resourceapi.DeviceTaint) Device {
	t, encoded := *d.has(), appendTaints(nil, taints)
	t.taints, t.taintBytes, t.features = taints, len(encoded), t.features&^(feature.Taints|feature.EffectNone)|feature.OfTaints(taints)
	return Device{Name: d.Name, encoded: string(encoded) + d.untainted(), traits: &t}
}

// Without returns the device less the fields of some feature gates.
func (d Device) Without(dropped feature.Set) Device {
	if !d.Features().Has(dropped) {
		return d
	}
	device := d.Decode()
	feature.DropFromDevice(&device, dropped)
	return EncodeDevice(&device)
}

func (d Device) untainted() string { return d.encoded[d.has().taintBytes:] }

// Equivalent reports whether both mean the same to a scheduler.
func (d Device) Equivalent(other Device) bool {
	switch {
	case d.Name != other.Name || !slices.EqualFunc(d.Taints(), other.Taints(), equivalentTaints):
		return false
	case d.untainted() == other.untainted():
		return true
	default:
		return sameMeaning.DeepEqual(d.Decode(), other.Decode())
	}
}

// SameDevice reports whether two devices have one name.
func SameDevice(a, b Device) bool { return a.Name == b.Name }
