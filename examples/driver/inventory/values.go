package inventory

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/blang/semver/v4"
	"go.yaml.in/yaml/v3"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slicekeeper/slicekeeper/legal"
)

// badValue is a value that its field cannot take. The JSON decoder would say so
// without the line, the key or what was written, and would hang on some.
type badValue struct {
	line       int
	path, cure string
}

// findBadValue holds a node against the type that it is to be decoded into.
func findBadValue(node *yaml.Node, t reflect.Type, path string) *badValue {
	node = cmp.Or(node.Alias, node)
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	switch {
	case node.Kind == yaml.ScalarNode:
		if cure := cureFor(node, t, path); cure != "" {
			return &badValue{node.Line, strings.TrimPrefix(path, "."), cure}
		}
	case node.Kind == yaml.SequenceNode && t.Kind() == reflect.Slice:
		for i, item := range node.Content {
			if bad := findBadValue(item, t.Elem(), fmt.Sprintf("%s[%d]", path, i)); bad != nil {
				return bad
			}
		}
	case node.Kind == yaml.MappingNode:
		for pair := range slices.Chunk(node.Content, 2) {
			if key := pair[0]; t.Kind() == reflect.Map && isNotText(key) {
				return &badValue{key.Line, strings.TrimPrefix(path, "."), "the name " + quoteIt(key.Value)}
			}
		}
		var entries map[string]yaml.Node
		_ = node.Decode(&entries) // It resolves merge keys. The whole item has been decoded before.
		for _, key := range slices.Sorted(maps.Keys(entries)) {
			if entryType := typeOfEntry(t, key); entryType != nil {
				if bad := findBadValue(new(entries[key]), entryType, path+"."+key); bad != nil {
					return bad
				}
			}
		}
	}
	return nil
}

func typeOfEntry(t reflect.Type, key string) reflect.Type {
	switch t.Kind() {
	case reflect.Map:
		return t.Elem()
	case reflect.Struct:
		for _, field := range reflect.VisibleFields(t) {
			if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name == key {
				return field.Type
			}
		}
	}
	return nil
}

var (
	versionField = regexp.MustCompile(`\.(version|versions\[\d+\])$`)
	// endless is a quantity that takes all but for ever to read, since that writes out its digits.
	endless  = regexp.MustCompile(`^[-+]?[0-9.]+[eE][-+]?0*[1-9][0-9]{6,}$`)
	withUnit = regexp.MustCompile(`(?i)^([0-9.]+) *([kmgtpe])(i?)b?$`)
)

// cureFor returns nothing if a scalar suits its type.
func cureFor(node *yaml.Node, t reflect.Type, path string) string {
	var text string
	_ = node.Decode(&text) // Every scalar is text.
	var version string
	if t.Kind() == reflect.String && versionField.MatchString(path) {
		version, _ = legal.Version(text) // Text without a number is left to the checks of the pool.
	}
	switch tag := node.ShortTag(); {
	case tag == "!!null" || t == reflect.TypeFor[metav1.Time]():
	case t == reflect.TypeFor[resource.Quantity]():
		return cureForQuantity(strings.TrimSpace(text), tag == "!!str")
	case version != "" && !isVersion(text):
		return fmt.Sprintf("%s is not a semantic version: write %q", text, version)
	case t.Kind() == reflect.String && isNotText(node):
		return quoteIt(text)
	case t.Kind() == reflect.Int64 && !isInteger(node):
		return fmt.Sprintf("%q is not an integer: write one, without quotes", text)
	case t.Kind() == reflect.Bool && tag != "!!bool":
		return fmt.Sprintf("%q is not a bool: write true or false, without quotes", text)
	case t == reflect.TypeFor[resourceapi.DeviceAttribute]():
		return fmt.Sprintf("needs a type: write {string: %s}, or use int, bool or version", text)
	case t.Kind() == reflect.Struct && typeOfEntry(t, "value") != nil:
		return fmt.Sprintf("needs a field: write {value: %s}", text)
	}
	return ""
}

func isNotText(node *yaml.Node) bool {
	return slices.Contains([]string{"!!int", "!!float", "!!bool"}, node.ShortTag())
}

func quoteIt(text string) string { return fmt.Sprintf("%s is not text to YAML: write %[1]q", text) }

func isVersion(text string) bool {
	_, err := semver.Parse(text)
	return err == nil
}

// isInteger also takes 1.0 and 1e3, which reach the JSON decoder as integers.
func isInteger(node *yaml.Node) bool {
	var number float64
	return node.Decode(&number) == nil && number == math.Trunc(number)
}

func cureForQuantity(text string, isString bool) string {
	if endless.MatchString(text) {
		return text + " is out of range: write an exponent of at most six digits"
	}
	if _, err := resource.ParseQuantity(text); err == nil || !isString {
		return ""
	}
	advice := "a number, with a suffix such as k, M, G, Ki, Mi or Gi if you like"
	if parts := withUnit.FindStringSubmatch(text); parts != nil {
		number := parts[1] + strings.ToUpper(parts[2])
		if advice = number + "i"; parts[3] == "" {
			advice = fmt.Sprintf("%s, or %si for powers of 1024", strings.Replace(number, "K", "k", 1), number)
		}
	}
	return fmt.Sprintf("%q is not a quantity: write %s", text, advice)
}
