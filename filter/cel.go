package filter

import (
	"context"
	"fmt"
	"reflect"
	"strings"

	resourceapi "k8s.io/api/resource/v1"
	draapi "k8s.io/dynamic-resource-allocation/api"
	"k8s.io/dynamic-resource-allocation/cel"
)

// matcher evaluates one expression.
type matcher func(ctx context.Context, device cel.Device) (bool, error)

// compile applies the limits that the API server applies to a DeviceClass.
func compile(expression string) (matcher, error) {
	if limit := resourceapi.CELSelectorExpressionMaxLength; len(expression) > limit {
		return nil, fmt.Errorf("is longer than %d bytes", limit)
	}
	result := cel.GetCompiler(cel.Features{EnableConsumableCapacity: true, EnableListTypeAttributes: true}).CompileCELExpression(expression, cel.Options{})
	if result.Error != nil {
		return nil, result.Error
	}
	if limit := uint64(resourceapi.CELSelectorExpressionMaxCost); result.MaxCost > limit {
		return nil, fmt.Errorf("is too expensive: its estimated cost of %d exceeds the limit of %d", result.MaxCost, limit)
	}
	return func(ctx context.Context, device cel.Device) (bool, error) {
		matches, _, err := result.DeviceMatches(ctx, device)
		// CEL has no error type for this.
		if err != nil && strings.HasPrefix(err.Error(), "no such key") {
			return false, nil
		}
		return matches, err
	}, nil
}

// celInput converts a device as the scheduler does. The fields are copied by
// name because cel.Device has other types, and one more field, from v0.38 on.
func celInput(driver string, device *resourceapi.Device) (cel.Device, error) {
	in := resourceapi.ResourceSlice{Spec: resourceapi.ResourceSliceSpec{Driver: driver, Devices: []resourceapi.Device{*device}}}
	var converted draapi.ResourceSlice
	if err := draapi.Convert_v1_ResourceSlice_To_api_ResourceSlice(&in, &converted, nil); err != nil {
		return cel.Device{}, err
	}

	input := cel.Device{Driver: driver, AllowMultipleAllocations: device.AllowMultipleAllocations}
	target := reflect.ValueOf(&input).Elem()
	for _, name := range []string{"Attributes", "Capacity"} {
		field := target.FieldByName(name)
		if original := reflect.ValueOf(device).Elem().FieldByName(name); original.Type() == field.Type() {
			field.Set(original)
		} else {
			field.Set(reflect.ValueOf(converted.Spec.Devices[0]).FieldByName(name))
		}
	}
	if lookup := target.FieldByName("LookupUniqueString"); lookup.IsValid() {
		lookup.Set(reflect.ValueOf(draapi.MakeUniqueString))
	}
	return input, nil
}
