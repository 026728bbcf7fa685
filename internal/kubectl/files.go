package kubectl

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
	corev1 "k8s.io/api/core/v1"

	"github.com/slicekeeper/slicekeeper/internal/rules"
	"github.com/slicekeeper/slicekeeper/internal/rules/yamldoc"
)

// maxRulesFile has room for a full ConfigMap and the copy that kubectl apply keeps in it.
const maxRulesFile = 4 << 20

func readFile(path string, stdin io.Reader, limit int64) (string, error) {
	in := stdin
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return "", err
		}
		defer func() { _ = file.Close() }()
		in = file
	}
	text, err := io.ReadAll(io.LimitReader(in, limit+1))
	if int64(len(text)) > limit {
		return "", fmt.Errorf("%s is too large: the limit is %d MiB", path, limit>>20)
	}
	return string(text), err
}

// object is a Kubernetes object in a file.
type object struct {
	kind string
	node *yaml.Node
}

// objectsIn unpacks lists, and skips what has no kind.
func objectsIn(nodes []*yaml.Node, defaultKind string) (objects []object) {
	for _, node := range nodes {
		var header struct {
			Kind  string
			Items []yaml.Node
		}
		_ = node.Decode(&header) // What is no object keeps an empty kind.
		kind := cmp.Or(header.Kind, defaultKind)
		if itemKind, isList := strings.CutSuffix(kind, "List"); isList && node.Kind == yaml.MappingNode {
			for i := range header.Items {
				objects = append(objects, objectsIn([]*yaml.Node{&header.Items[i]}, itemKind)...)
			}
		} else if kind != "" {
			objects = append(objects, object{kind, node})
		}
	}
	return objects
}

// decode goes by way of JSON, which is what API types know how to read.
func decode[T any](o object) (*T, error) {
	var fields map[string]any
	err := o.node.Decode(&fields)
	text, jsonErr := json.Marshal(fields)
	typed := new(T)
	if err = cmp.Or(err, jsonErr); err == nil {
		err = json.Unmarshal(text, typed)
	}
	if err != nil {
		return nil, fmt.Errorf("%s in line %d: %w", o.kind, o.node.Line, err)
	}
	return typed, nil
}

// readRules takes bare rules, or manifests among which is their ConfigMap.
func readRules(path string, stdin io.Reader) (rules.Source, error) {
	text, err := readFile(path, stdin, maxRulesFile)
	if err != nil {
		return rules.Source{}, err
	}
	roots, _ := yamldoc.Split(text) // Reading it as rules reports the error.
	objects := objectsIn(roots, "")
	if len(objects) == 0 {
		if !utf8.ValidString(text) {
			return rules.Source{}, fmt.Errorf("%s is not UTF-8, which the text in a ConfigMap has to be", path)
		}
		return rules.FromFile(path, text), nil
	}

	var configMaps []*corev1.ConfigMap
	for _, o := range objects {
		if o.kind == "ConfigMap" {
			configMap, err := decode[corev1.ConfigMap](o)
			if err != nil {
				return rules.Source{}, fmt.Errorf("%s: %w", path, err)
			}
			configMaps = append(configMaps, configMap)
		}
	}
	if len(configMaps) > 1 {
		configMaps = slices.DeleteFunc(configMaps, func(c *corev1.ConfigMap) bool { _, has := c.Data[rules.DataKey]; return !has })
	}
	if len(configMaps) != 1 {
		return rules.Source{}, fmt.Errorf("%s must have one ConfigMap with the key %s, and has %d", path, rules.DataKey, len(configMaps))
	}
	return rules.FromConfigMap(configMaps[0]), nil
}
