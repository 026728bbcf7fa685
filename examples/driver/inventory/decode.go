package inventory

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"regexp"

	"go.yaml.in/yaml/v3"
	strictjson "sigs.k8s.io/json"
)

// maxListed bounds the items in an error's text.
const maxListed = 10

// decodeAll reads the items of a list. Noun is what a message calls one.
func decodeAll[T any](noun string, nodes []yaml.Node) ([]T, error) {
	items := make([]T, len(nodes))
	var errs []error
	for i := range nodes {
		if line, err := decode(&nodes[i], &items[i]); err != nil {
			var item struct{ Name string }
			_ = nodes[i].Decode(&item) // Without a name, the line has to do.
			errs = append(errs, fmt.Errorf("line %d: %s %q: %w", line, noun, item.Name, err))
		}
	}
	return items, joinSome(errs)
}

func joinSome(errs []error) error {
	if len(errs) > maxListed {
		errs = append(errs[:maxListed], fmt.Errorf("and %d more", len(errs)-maxListed))
	}
	return errors.Join(errs...)
}

// decode goes by way of JSON, which is what API types know how to read.
func decode[T any](node *yaml.Node, item *T) (line int, err error) {
	var fields map[string]any
	if err := errors.Join(disambiguate(node), node.Decode(&fields)); err != nil {
		return node.Line, err
	}
	if bad := findBadValue(node, reflect.TypeFor[T](), ""); bad != nil {
		return bad.line, fmt.Errorf("%s: %s", bad.path, bad.cure)
	}
	text, err := json.Marshal(fields)
	if err != nil {
		return node.Line, err
	}
	unknown, err := strictjson.UnmarshalStrict(text, item)
	return node.Line, errors.Join(append(unknown, err)...)
}

var leadingZero = regexp.MustCompile(`^[-+]?0[0-9_]+$`)

// disambiguate stops YAML from changing values silently.
func disambiguate(node *yaml.Node) error {
	switch tag := node.ShortTag(); {
	case tag == "!!timestamp":
		node.Tag = "!!str"
	case (tag == "!!int" || tag == "!!float") && leadingZero.MatchString(node.Value):
		return fmt.Errorf("%s in line %d could be octal: drop the leading zero, or quote it if it is text", node.Value, node.Line)
	}
	var errs []error
	for _, child := range node.Content {
		errs = append(errs, disambiguate(child))
	}
	return errors.Join(errs...)
}
