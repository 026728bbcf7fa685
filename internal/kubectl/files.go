package kubectl

import (
	"fmt"
	"io"
	"os"
	"slices"
	"unicode/utf8"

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

// readRules takes bare rules, or manifests among which is their ConfigMap.
func readRules(path string, stdin io.Reader) (rules.Source, error) {
	text, err := readFile(path, stdin, maxRulesFile)
	if err != nil {
		return rules.Source{}, err
	}
	roots, _ := yamldoc.Split(text) // Reading it as rules reports the error.
	objects := yamldoc.Objects(roots)
	if len(objects) == 0 {
		if !utf8.ValidString(text) {
			return rules.Source{}, fmt.Errorf("%s is not UTF-8, which the text in a ConfigMap has to be", path)
		}
		return rules.FromFile(path, text), nil
	}

	var configMaps []*corev1.ConfigMap
	for _, o := range objects {
		if o.Kind == "ConfigMap" {
			configMap, err := yamldoc.Decode[corev1.ConfigMap](o)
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
