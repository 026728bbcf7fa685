package admission

import (
	"encoding/json"
	"reflect"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
)

// This file reaches the fields that differ between the supported releases of k8s.io/api.

const mappingsField = "NodeAllocatableResourceMappings"

// hasResourceMappings holds for v0.36 alone.
var _, hasResourceMappings = reflect.TypeFor[resourceapi.Device]().FieldByName(mappingsField)

// optional reads a field of the struct that holder points to, as a type with the
// same JSON. It returns the zero value if this release lacks the field.
func optional[T any](holder any, name string) (value T) {
	member := reflect.ValueOf(holder).Elem().FieldByName(name)
	if !member.IsValid() || member.Kind() != reflect.Struct && member.IsNil() {
		return value
	}
	text, err := json.Marshal(member.Interface())
	utilruntime.Must(err)
	utilruntime.Must(json.Unmarshal(text, &value))
	return value
}

// requireAmounts gives each consumed counter a value. It is optional from v0.38
// on, and an older server reads a missing one as zero.
func requireAmounts(device *resourceapi.Device) {
	for _, consumption := range device.ConsumesCounters {
		for name, counter := range consumption.Counters {
			if value, ok := any(&counter.Value).(**resource.Quantity); ok && *value == nil {
				*value = &resource.Quantity{}
				consumption.Counters[name] = counter
			}
		}
	}
}
