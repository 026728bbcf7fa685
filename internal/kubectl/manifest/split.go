package manifest

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Split returns the objects in some documents. It unpacks lists, and skips what has no kind.
func Split(text string) ([]Object, error) {
	var objects []Object
	for _, doc := range documents(strings.TrimPrefix(text, "\ufeff")) {
		found, isJSON, err := splitJSON(doc)
		if !isJSON {
			found, err = splitYAML(doc)
		}
		if err != nil {
			return nil, err
		}
		objects = append(objects, found...)
	}
	return objects, nil
}

// splitJSON reads one value after another. It leaves text that only begins like JSON to YAML.
func splitJSON(doc chunk) (objects []Object, isJSON bool, err error) {
	if !strings.HasPrefix(strings.TrimSpace(doc.text), "{") {
		return nil, false, nil
	}
	decoder := json.NewDecoder(strings.NewReader(doc.text))
	for {
		var raw json.RawMessage
		switch err := decoder.Decode(&raw); {
		case errors.Is(err, io.EOF):
			return objects, true, nil
		case errors.Is(err, io.ErrUnexpectedEOF):
			return nil, true, fmt.Errorf("the JSON that begins in line %d is cut short", doc.line)
		case err != nil:
			return nil, false, nil //nolint:nilerr // It may be YAML.
		}
		objects = append(objects, unpack(raw, "", doc.where())...)
	}
}

// splitYAML parses the items of a list one by one, since YAML takes 40 times its size while it is parsed.
func splitYAML(doc chunk) ([]Object, error) {
	rest, items := cutItems(doc)
	raw, err := rest.toJSON()
	if err != nil {
		return nil, err
	}
	itemKind, isList := strings.CutSuffix(headerOf(raw).Kind, "List")
	if !isList || len(items) == 0 {
		return splitWhole(doc)
	}
	var objects []Object
	for _, item := range items {
		raw, err := item.toJSON()
		if err != nil && strings.Contains(err.Error(), "unknown anchor") { // It has no error type.
			return splitWhole(doc)
		}
		if err != nil {
			return nil, err
		}
		objects = append(objects, unpack(raw, itemKind, item.where())...)
	}
	return objects, nil
}

func splitWhole(doc chunk) ([]Object, error) {
	raw, err := doc.toJSON()
	return unpack(raw, "", doc.where()), err
}

func (c chunk) toJSON() ([]byte, error) {
	var value any
	if err := yaml.Unmarshal([]byte(c.text), &value); err != nil {
		if c.line > 1 {
			return nil, fmt.Errorf("counting from %s: %w", c.where(), err)
		}
		return nil, err
	}
	raw, err := json.Marshal(value)
	if err != nil {
		return nil, fmt.Errorf("the object in %s: %w", c.where(), err)
	}
	return raw, nil
}

type header struct {
	Kind  string
	Items []json.RawMessage
}

func headerOf(raw []byte) header {
	var h header
	_ = json.Unmarshal(raw, &h) // What is no object keeps an empty kind.
	return h
}

// unpack returns an object, or the items of a list.
func unpack(raw []byte, defaultKind, where string) []Object {
	h := headerOf(raw)
	kind := cmp.Or(h.Kind, defaultKind)
	itemKind, isList := strings.CutSuffix(kind, "List")
	if kind == "" {
		return nil
	}
	if !isList {
		return []Object{{Kind: kind, JSON: raw, where: where}}
	}
	var objects []Object
	for i, item := range h.Items {
		objects = append(objects, unpack(item, itemKind, fmt.Sprintf("item %d of the list in %s", i+1, where))...)
	}
	return objects
}
