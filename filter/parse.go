package filter

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"go.yaml.in/yaml/v3"
	corev1 "k8s.io/api/core/v1"
)

const (
	dataKey       = "rules.yaml"
	formatVersion = "v1"
)

// document is the content of dataKey.
type document struct {
	Version string `yaml:"version"`
	Rules   []Rule `yaml:"rules"`
}

// outline is read first: it has the line of each rule, and a newer version may
// have fields that are unknown here.
type outline struct {
	Version string      `yaml:"version"`
	Rules   []yaml.Node `yaml:"rules"`
}

func parse(configMap *corev1.ConfigMap) ([]compiledRule, error) {
	source := fmt.Sprintf("ConfigMap %s/%s", configMap.Namespace, configMap.Name)
	text, ok := configMap.Data[dataKey]
	if !ok {
		return nil, fmt.Errorf("%s: data has no key %q with UTF-8 text", source, dataKey)
	}

	var shape outline
	if err := yaml.Unmarshal([]byte(text), &shape); err != nil {
		return nil, fmt.Errorf("%s: %s: %w", source, dataKey, err)
	}
	if shape.Version != formatVersion {
		return nil, fmt.Errorf("%s: %s: version must be %q, not %q", source, dataKey, formatVersion, shape.Version)
	}

	decoder := yaml.NewDecoder(strings.NewReader(text))
	decoder.KnownFields(true)
	var doc document
	if err := decoder.Decode(&doc); err != nil {
		return nil, fmt.Errorf("%s: %s: %w", source, dataKey, nameRules(err, shape.Rules))
	}
	if len(doc.Rules) != len(shape.Rules) {
		return nil, fmt.Errorf("%s: %s: the list of rules has an empty item", source, dataKey)
	}
	for {
		var extra *outline
		if err := decoder.Decode(&extra); errors.Is(err, io.EOF) {
			break
		} else if err != nil || extra != nil {
			return nil, fmt.Errorf("%s: %s: has more than one YAML document; put all rules in one list", source, dataKey)
		}
	}
	for i := range doc.Rules {
		keepBlankLists(&doc.Rules[i], &shape.Rules[i])
	}
	return compileAll(doc.Rules, source, func(i int) string { return fmt.Sprintf("%s line %d", dataKey, shape.Rules[i].Line) })
}

// keepBlankLists makes a list whose items are all commented out an empty one.
// As an absent one, it would widen the rule to everything.
func keepBlankLists(rule *Rule, node *yaml.Node) {
	var written struct{ Pools, Nodes yaml.Node }
	_ = node.Decode(&written) // The same node was decoded into rule.
	if rule.Pools == nil && !written.Pools.IsZero() {
		rule.Pools = []string{}
	}
	if rule.Nodes == nil && !written.Nodes.IsZero() {
		rule.Nodes = []string{}
	}
}

// nameRules adds to each of the decoder's complaints the rule that it is about.
func nameRules(err error, rules []yaml.Node) error {
	complaints, ok := errors.AsType[*yaml.TypeError](err)
	if !ok {
		return err
	}
	var errs []error
	for _, complaint := range complaints.Errors {
		var line int
		_, _ = fmt.Sscanf(complaint, "line %d:", &line) // Without a line it is about no rule.
		var rule struct{ Name string }
		for i := range rules {
			if rules[i].Line <= line {
				rule.Name = ""
				_ = rules[i].Decode(&rule) // A rule without a readable name keeps just its line.
			}
		}
		if rule.Name != "" {
			complaint = fmt.Sprintf("rule %q at %s", rule.Name, complaint)
		}
		errs = append(errs, errors.New(complaint))
	}
	return errors.Join(errs...)
}
