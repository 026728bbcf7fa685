package rulecheck

import (
	"fmt"
	"io"
	"slices"
	"unicode/utf8"

	corev1 "k8s.io/api/core/v1"

	"github.com/slicekeeper/slicekeeper/internal/kubectl/manifest"
	"github.com/slicekeeper/slicekeeper/internal/rules"
)

// maxRulesFile has room for a full ConfigMap and the copy that kubectl apply keeps in it.
const maxRulesFile = 4 << 20

// ReadRules takes bare rules, or manifests among which is their ConfigMap.
func ReadRules(path string, stdin io.Reader) (rules.Source, error) {
	text, err := manifest.ReadFile(path, stdin, maxRulesFile)
	if err != nil {
		return rules.Source{}, err
	}
	objects, _ := manifest.Split(text) // Reading it as rules reports the error.
	if len(objects) == 0 {
		if !utf8.ValidString(text) {
			return rules.Source{}, fmt.Errorf("%s is not UTF-8, which the text in a ConfigMap has to be", path)
		}
		return rules.FromFile(path, text), nil
	}

	var configMaps []*corev1.ConfigMap
	for _, object := range objects {
		if object.Kind != "ConfigMap" {
			continue
		}
		configMap := &corev1.ConfigMap{}
		if err := object.Decode(configMap); err != nil {
			return rules.Source{}, fmt.Errorf("%s: %w", path, err)
		}
		configMaps = append(configMaps, configMap)
	}
	if len(configMaps) > 1 {
		configMaps = slices.DeleteFunc(configMaps, func(c *corev1.ConfigMap) bool {
			_, has := c.Data[rules.DataKey]
			return !has
		})
	}
	if len(configMaps) != 1 {
		return rules.Source{}, fmt.Errorf("%s must have one ConfigMap with the key %s, and has %d", path, rules.DataKey, len(configMaps))
	}
	return rules.FromConfigMap(configMaps[0]), nil
}
