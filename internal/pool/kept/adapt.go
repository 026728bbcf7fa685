package kept

import (
	"maps"
	"reflect"
	"slices"
	"strings"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/utils/ptr"

	"github.com/slicekeeper/slicekeeper/internal/pool/body"
	"github.com/slicekeeper/slicekeeper/internal/pool/feature"
	"github.com/slicekeeper/slicekeeper/internal/pool/validate"
)

// valid reports whether a device can be in a slice with the fields and counter sets of a header.
func valid(device body.Device, header body.Spec, rules validate.Rules) bool {
	if !device.IsPartition() {
		feature.DropFromSpec(&header, feature.PartitionTypes)
	}
	header.Devices = []resourceapi.Device{device.Decode()}
	return len(rules.Inventory("pool", header)) == 0
}

// withAttributes returns a device with the attributes that only its earlier copy
// has, and whether there are any. A list could overfill the device's slice.
func withAttributes(device body.Device, earlier *Copy) (_ body.Device, lacked bool) {
	if earlier == nil || earlier.Device.Key() == device.Key() {
		return device, false
	}
	decoded, attributes := device.Decode(), earlier.Device.Decode().Attributes
	if !device.Features().Has(feature.ListAttributes) {
		maps.DeleteFunc(attributes, func(_ resourceapi.QualifiedName, a resourceapi.DeviceAttribute) bool {
			return len(a.IntValues)+len(a.BoolValues)+len(a.StringValues)+len(a.VersionValues) > 0
		})
	}
	if len(attributes) == 0 {
		return device, false
	}
	maps.Copy(attributes, decoded.Attributes)
	lacked, decoded.Attributes = len(attributes) > len(decoded.Attributes), attributes
	return body.EncodeDevice(&decoded), lacked
}

// adapt returns a copied device as it fits the fields and counter sets of today's
// input. As a last resort that is only what keeps its counters charged.
func adapt(c *Copy, header body.Spec, rules validate.Rules) (_ body.Device, fits bool) {
	device := c.Device.Decode()
	fitCounters(&device, body.IndexCounters(header.SharedCounters))
	switch {
	case !ptr.Deref(header.PerDeviceNodeSelection, false):
		device.NodeName, device.NodeSelector, device.AllNodes = nil, nil, nil
	case !ptr.Deref(c.Header.PerDeviceNodeSelection, false):
		device.NodeSelector, device.AllNodes = c.Header.NodeSelector, c.Header.AllNodes
	}
	fitType(&device, header)
	if whole := body.EncodeDevice(&device); valid(whole, header, rules) {
		return whole, true
	}
	device = resourceapi.Device{
		Name: device.Name, ConsumesCounters: device.ConsumesCounters,
		NodeName: device.NodeName, NodeSelector: device.NodeSelector, AllNodes: device.AllNodes,
	}
	fitType(&device, header)
	bare := body.EncodeDevice(&device)
	return bare, valid(bare, header, rules)
}

// fitType gives a partition the attribute for its type, if its slice demands one that it lacks.
func fitType(device *resourceapi.Device, header body.Spec) {
	// By name, because k8s.io/api v0.36 does not have the field.
	field := reflect.ValueOf(header).FieldByName("PartitionTypeAttribute")
	if !field.IsValid() || field.IsNil() || len(device.ConsumesCounters) == 0 {
		return
	}
	name := resourceapi.QualifiedName(field.Elem().String())
	_, short, _ := strings.Cut(string(name), "/")
	if device.Attributes[name].StringValue != nil || device.Attributes[resourceapi.QualifiedName(short)].StringValue != nil {
		return
	}
	if device.Attributes == nil {
		device.Attributes = map[resourceapi.QualifiedName]resourceapi.DeviceAttribute{}
	}
	// Partitions of one type have to cost the same, so it gets a type of its own.
	device.Attributes[name] = resourceapi.DeviceAttribute{StringValue: &device.Name}
}

// fitCounters lets a device consume only counters that exist, and no more than
// they have: one that is overdrawn blocks every partition of the pool.
func fitCounters(device *resourceapi.Device, defined body.Counters) {
	for _, consumption := range device.ConsumesCounters {
		for name, consumed := range consumption.Counters {
			counter, found := defined[consumption.CounterSet].Counters[name]
			if !found {
				delete(consumption.Counters, name)
				continue
			}
			if amount := body.Amount(&consumed.Value); amount != nil && amount.Cmp(counter.Value) > 0 {
				*amount = counter.Value
				consumption.Counters[name] = consumed
			}
		}
	}
	device.ConsumesCounters = slices.DeleteFunc(device.ConsumesCounters, func(c resourceapi.DeviceCounterConsumption) bool { return len(c.Counters) == 0 })
}
