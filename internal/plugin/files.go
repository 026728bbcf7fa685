package plugin

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"

	"github.com/slicekeeper/slicekeeper/internal/rules"
	"github.com/slicekeeper/slicekeeper/internal/yamldoc"
)

const (
	// maxRulesFile has room for a full ConfigMap and the copy that kubectl apply keeps in it.
	maxRulesFile = 4 << 20
	maxSavedFile = 64 << 20
)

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

var endlessQuantity = regexp.MustCompile(`"(?:value|default|min|max|step)":"\s*(` + rules.EndlessQuantity + `)\s*"`)

// decode goes by way of JSON, which is what API types know how to read.
func decode[T any](o object) (*T, error) {
	var fields map[string]any
	err := o.node.Decode(&fields)
	text, jsonErr := json.Marshal(fields)
	if err = cmp.Or(err, jsonErr); err == nil {
		if match := endlessQuantity.FindSubmatch(text); match != nil {
			err = fmt.Errorf("the quantity %s has an exponent of more than four digits", match[1])
		}
	}
	typed := new(T)
	if err == nil {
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

// saved is the output of kubectl get.
type saved struct {
	slices []*resourceapi.ResourceSlice
	// used is nil if the file has no claims.
	used usage
}

func readSaved(path string, stdin io.Reader) (*saved, error) {
	text, err := readFile(path, stdin, maxSavedFile)
	if err != nil {
		return nil, err
	}
	roots, err := yamldoc.Split(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	s := &saved{}
	for _, o := range objectsIn(roots, "") {
		if err := s.add(o); err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
	}
	if len(s.slices) == 0 {
		return nil, fmt.Errorf(`%s has no ResourceSlices: is it all that "kubectl get resourceslices -o yaml" wrote?`, path)
	}
	return s, nil
}

func (s *saved) add(o object) error {
	switch o.kind {
	case "ResourceClaim":
		claim, err := decode[resourceapi.ResourceClaim](o)
		if err != nil {
			return err
		}
		if s.used == nil {
			s.used = usage{}
		}
		s.used.add(claim)
	case "ResourceSlice":
		slice, err := decode[resourceapi.ResourceSlice](o)
		if err != nil {
			return err
		}
		s.slices = append(s.slices, slice)
		if strings.HasSuffix(slice.APIVersion, "/v1beta1") {
			return liftBasicDevices(o, slice)
		}
	}
	return nil
}

// liftBasicDevices reads the one difference of v1beta1, where all of a device but its name is under "basic".
func liftBasicDevices(o object, slice *resourceapi.ResourceSlice) error {
	type device struct{ Basic resourceapi.Device }
	old, err := decode[struct{ Spec struct{ Devices []device } }](o)
	if err != nil {
		return err
	}
	for i, d := range old.Spec.Devices {
		d.Basic.Name = slice.Spec.Devices[i].Name
		slice.Spec.Devices[i] = d.Basic
	}
	return nil
}

func (s *saved) eachSlice(_ context.Context, driver string, visit func(*resourceapi.ResourceSlice)) error {
	for _, slice := range s.slices {
		if driver == "" || slice.Spec.Driver == driver {
			visit(slice)
		}
	}
	return nil
}

var errNoClaims = errors.New(`the file has no ResourceClaims; save "kubectl get resourceslices,resourceclaims -A -o yaml"`)

func (s *saved) usage(context.Context) (usage, error) {
	if s.used == nil {
		return nil, errNoClaims
	}
	return s.used, nil
}
