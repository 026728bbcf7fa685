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
	for strings.TrimSpace(doc.text[decoder.InputOffset():]) != "" {
		start := decoder.InputOffset()
		h, err := readHeader(decoder, doc.text)
		if endsEarly(err) {
			return nil, true, fmt.Errorf("the JSON that begins in line %d is cut short", doc.line)
		}
		if err != nil {
			return nil, false, nil //nolint:nilerr // It may be YAML.
		}
		if itemKind, isList := strings.CutSuffix(h.Kind, "List"); isList {
			objects = append(objects, unpackItems(h.Items, itemKind, doc.where())...)
		} else {
			objects = append(objects, unpack([]byte(doc.text[start:decoder.InputOffset()]), "", doc.where())...)
		}
	}
	return objects, true, nil
}

func endsEarly(err error) bool {
	// Since Go 1.27 Decoder.Token gives a syntax error, which only its text tells from others.
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return syntax.Error() == "unexpected end of JSON input"
	}
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
}

// readHeader reads the next object in a decoder's text. It takes a list item
// by item, since the decoder would hold several copies of it as one value.
func readHeader(decoder *json.Decoder, text string) (h header, err error) {
	if token, err := decoder.Token(); err != nil || token != json.Delim('{') {
		return h, cmp.Or(err, errors.New("not an object"))
	}
	for decoder.More() {
		key, err := decoder.Token()
		if err != nil {
			return h, err
		}
		switch value := strings.TrimLeft(text[decoder.InputOffset():], ": \t\r\n"); {
		case key == "kind" && strings.HasPrefix(value, `"`):
			err = decoder.Decode(&h.Kind)
		case key == "items" && strings.HasPrefix(value, "["):
			h.Items, err = readArray(decoder)
		default:
			err = decoder.Decode(new(json.RawMessage))
		}
		if err != nil {
			return h, err
		}
	}
	_, err = decoder.Token()
	return h, err
}

func readArray(decoder *json.Decoder) (items []json.RawMessage, err error) {
	if _, err := decoder.Token(); err != nil {
		return nil, err
	}
	for decoder.More() {
		var item json.RawMessage
		if err := decoder.Decode(&item); err != nil {
			return nil, err
		}
		items = append(items, item)
	}
	_, err = decoder.Token()
	return items, err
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
		item.text = strings.Replace(item.text, "-", " ", 1)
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
	return unpackItems(h.Items, itemKind, where)
}

func unpackItems(items []json.RawMessage, defaultKind, where string) []Object {
	var objects []Object
	for i, item := range items {
		objects = append(objects, unpack(item, defaultKind, fmt.Sprintf("item %d of the list in %s", i+1, where))...)
	}
	return objects
}
