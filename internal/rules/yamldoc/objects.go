package yamldoc

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Object is a Kubernetes object in a file.
type Object struct {
	APIVersion, Kind string
	Node             *yaml.Node
}

// Objects unpacks lists, and skips what has no kind.
func Objects(roots []*yaml.Node) []Object {
	var objects []Object
	for _, root := range roots {
		objects = append(objects, objectsIn(root, Object{})...)
	}
	return objects
}

// objectsIn takes defaults, since the items of a typed list do not repeat its version and kind.
func objectsIn(node *yaml.Node, defaults Object) []Object {
	var header struct {
		APIVersion string `yaml:"apiVersion"`
		Kind       string
		Items      []yaml.Node
	}
	_ = node.Decode(&header) // What is no object keeps an empty kind.
	object := Object{APIVersion: cmp.Or(header.APIVersion, defaults.APIVersion), Kind: cmp.Or(header.Kind, defaults.Kind), Node: node}
	if object.Kind == "" {
		return nil
	}
	itemKind, isList := strings.CutSuffix(object.Kind, "List")
	if !isList || node.Kind != yaml.MappingNode {
		return []Object{object}
	}
	var items []Object
	for i := range header.Items {
		items = append(items, objectsIn(&header.Items[i], Object{APIVersion: object.APIVersion, Kind: itemKind})...)
	}
	return items
}

// Decode goes by way of JSON, which is what API types know how to read.
func Decode[T any](o Object) (*T, error) {
	var fields map[string]any
	err := o.Node.Decode(&fields)
	text, jsonErr := json.Marshal(fields)
	typed := new(T)
	if err = cmp.Or(err, jsonErr); err == nil {
		err = json.Unmarshal(text, typed)
	}
	if err != nil {
		return nil, fmt.Errorf("%s in line %d: %w", o.Kind, o.Node.Line, err)
	}
	return typed, nil
}
