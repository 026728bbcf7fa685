package rules

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"strings"

	resourceapi "k8s.io/api/resource/v1"
	draapi "k8s.io/dynamic-resource-allocation/api"
	"k8s.io/dynamic-resource-allocation/cel"
)

// errLacking is for a device that lacks something which an expression reads.
var errLacking = errors.New("no such key")

// expression is a compiled match.
type expression struct {
	program cel.CompilationResult
	reads   []read
}

// compile applies the limits that the API server applies to a DeviceClass.
func compile(text string) (*expression, error) {
	if limit := resourceapi.CELSelectorExpressionMaxLength; len(text) > limit {
		return nil, fmt.Errorf("is longer than %d bytes", limit)
	}
	result := cel.GetCompiler(cel.Features{EnableConsumableCapacity: true, EnableListTypeAttributes: true}).CompileCELExpression(text, cel.Options{})
	if result.Error != nil {
		return nil, result.Error
	}
	if limit := uint64(resourceapi.CELSelectorExpressionMaxCost); result.MaxCost > limit {
		return nil, fmt.Errorf("is too expensive: its estimated cost of %d exceeds the limit of %d", result.MaxCost, limit)
	}

	// The result does not keep its tree. CEL's module has another path from v0.38
	// on, so the tree is read in the one form whose type both share.
	tree, issues := result.Environment.Compile(text)
	if err := issues.Err(); err != nil {
		return nil, err
	}
	w := walker{typeOf: func(id int64) string { return tree.NativeRep().GetType(id).String() }}
	w.walk(tree.Expr(), nil) //nolint:staticcheck // Its replacement needs the module's path.
	return &expression{program: result, reads: w.reads}, w.err
}

func (e *expression) matches(ctx context.Context, device cel.Device) (bool, error) {
	matches, _, err := e.program.DeviceMatches(ctx, device)
	// CEL has no error type for this.
	if err != nil && strings.HasPrefix(err.Error(), errLacking.Error()) {
		return false, errLacking
	}
	return matches, err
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
