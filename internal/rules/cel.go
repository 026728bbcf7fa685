package rules

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"strings"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	draapi "k8s.io/dynamic-resource-allocation/api"
	"k8s.io/dynamic-resource-allocation/cel"

	"github.com/slicekeeper/slicekeeper/internal/printable"
)

// missingKey returns the key that a lookup in any map has failed on. CEL has no error type for this.
func missingKey(err error) (string, bool) {
	if err == nil {
		return "", false
	}
	return strings.CutPrefix(err.Error(), "no such key: ")
}

// expression is a compiled match.
type expression struct {
	program cel.CompilationResult
	reads   []read
	// ownMaps is set if it has maps that are not the device's.
	ownMaps bool
}

// compile applies the limits that the API server applies to a DeviceClass.
func compile(text string) (*expression, error) {
	if limit := resourceapi.CELSelectorExpressionMaxLength; len(text) > limit {
		return nil, fmt.Errorf("is longer than %d bytes", limit)
	}
	result := cel.GetCompiler(cel.Features{EnableConsumableCapacity: true, EnableListTypeAttributes: true}).CompileCELExpression(text, cel.Options{})
	if result.Error != nil {
		return nil, errors.New(printable.Text(result.Error.Error())) // It quotes the expression.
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
	return &expression{program: result, reads: w.reads, ownMaps: w.ownMaps}, w.err
}

func (e *expression) matches(ctx context.Context, device cel.Device) (bool, error) {
	matches, _, err := e.program.DeviceMatches(ctx, device)
	if err != nil && ctx.Err() == nil {
		err = errors.New(printable.Line(err.Error())) // It may quote an attribute.
	}
	return matches, err
}

// failsForLack reports whether an error is due to an attribute or a capacity that a device lacks.
func (e *expression) failsForLack(ctx context.Context, driver string, device *resourceapi.Device, failure error) bool {
	id, missing := missingKey(failure)
	if !missing || !e.ownMaps {
		return missing
	}
	// The error does not say which map. It is the rule's own if giving the device that key changes nothing.
	domains := sets.New(driver)
	for _, r := range e.reads {
		domains.Insert(r.in(driver).domain)
	}
	for k := range shapeOf(device).all(driver) {
		domains.Insert(k.domain)
	}
	input, err := celInput(driver, withKey(device, driver, domains, id))
	if err != nil {
		return false
	}
	_, err = e.matches(ctx, input)
	still, missing := missingKey(err)
	return ctx.Err() == nil && (!missing || still != id)
}

// withKey returns a device that has an attribute and a capacity of some name in each domain.
func withKey(device *resourceapi.Device, driver string, domains sets.Set[string], id string) *resourceapi.Device {
	filled := *device
	filled.Attributes = map[resourceapi.QualifiedName]resourceapi.DeviceAttribute{}
	filled.Capacity = map[resourceapi.QualifiedName]resourceapi.DeviceCapacity{}
	has := maps.Collect(shapeOf(device).all(driver))
	for domain := range domains {
		name := resourceapi.QualifiedName(domain + "/" + id)
		if has[key{attributes, domain, id}] == "" {
			filled.Attributes[name] = resourceapi.DeviceAttribute{StringValue: new("")}
		}
		if has[key{capacity, domain, id}] == "" {
			filled.Capacity[name] = resourceapi.DeviceCapacity{}
		}
	}
	maps.Copy(filled.Attributes, device.Attributes)
	maps.Copy(filled.Capacity, device.Capacity)
	return &filled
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
