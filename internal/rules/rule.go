// Package rules reads filter rules, applies them to devices, and finds those
// that do not do what was meant. The driver and the kubectl plugin share it, so
// that they cannot disagree.
package rules

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/slicekeeper/slicekeeper/internal/pool/check"
)

// The actions, which package filter explains.
const (
	Withhold      = "Withhold"
	Taint         = "Taint"
	HideAttribute = "HideAttribute"
)

var actions = []string{Withhold, Taint, HideAttribute}

const (
	// maxRules is the limit for each source.
	maxRules = 256
	// maxListed bounds the items in an error's text.
	maxListed = 10
)

// Spec is a rule as it is written. Package filter explains the fields.
type Spec struct {
	Name      string     `yaml:"name"`
	Disabled  bool       `yaml:"disabled"`
	Match     string     `yaml:"match"`
	Pools     []string   `yaml:"pools"`
	Nodes     []string   `yaml:"nodes"`
	Devices   []string   `yaml:"devices"`
	Action    string     `yaml:"action"`
	Taint     *TaintSpec `yaml:"taint"`
	Attribute string     `yaml:"attribute"`

	Unknown map[string]yaml.Node `yaml:",inline"`
}

// TaintSpec is the taint that a rule adds.
type TaintSpec struct {
	Key    string                        `yaml:"key"`
	Value  string                        `yaml:"value"`
	Effect resourceapi.DeviceTaintEffect `yaml:"effect"`

	Unknown map[string]yaml.Node `yaml:",inline"`
}

func (t TaintSpec) api() resourceapi.DeviceTaint {
	return resourceapi.DeviceTaint{Key: t.Key, Value: t.Value, Effect: t.Effect}
}

// Rule is a rule that has been checked.
type Rule struct {
	Spec
	// Source is the name of its source.
	Source string
	// Err is why the rule cannot be used. Pools and Nodes are then those that
	// could be read, and no other field but Name counts.
	Err error

	// expression is nil if the rule has no match.
	expression *expression
	// problems are those that show without a device.
	problems []Problem
}

// Problem is a sign that a rule does not do what was meant.
type Problem struct {
	Text string
	// Certain is set unless there may be a good reason for it.
	Certain bool
}

// Source is one list of rules.
type Source struct {
	Name  string
	Rules []Rule
	// Warnings are about no single rule.
	Warnings []string
	// Err is every mistake in the source.
	Err error
	// Confined is set if each mistake is in a rule that says which pools or nodes
	// it is for. Elsewhere, the other rules are all that the source has to say.
	Confined bool
}

// Compile checks rules that come from Go code. Path is where they are.
func Compile(name, path string, specs []Spec) Source {
	if err := checkCount(len(specs)); err != nil {
		return rejected(name, err)
	}
	s := Source{Name: name}
	for i, spec := range specs {
		s.add(spec, fmt.Sprintf("%s[%d]", path, i), nil)
	}
	return s.concluded()
}

func checkCount(rules int) error {
	if rules > maxRules {
		return fmt.Errorf("%d rules are too many: the limit is %d", rules, maxRules)
	}
	return nil
}

func rejected(name string, err error) Source {
	return Source{Name: name, Err: fmt.Errorf("%s: %w", name, err)}
}

// add appends a rule. Unreadable is what kept it from being read in full.
func (s *Source) add(spec Spec, position string, unreadable error) *Rule {
	rule, err := Rule{Spec: spec, Source: s.Name}, unreadable
	if err == nil {
		errs := rule.compile()
		if slices.ContainsFunc(s.Rules, func(r Rule) bool { return r.Name == rule.Name }) {
			errs = append(errs, field.Duplicate(field.NewPath("name"), rule.Name))
		}
		if len(errs) > 0 {
			err = errs[:min(len(errs), maxListed)].ToAggregate()
		}
	}
	if err != nil {
		rule = Rule{
			Spec:   Spec{Name: spec.Name, Pools: readable(spec.Pools), Nodes: readable(spec.Nodes)},
			Source: s.Name, Err: fmt.Errorf("%s: rule %q at %s: %w", s.Name, spec.Name, position, err),
		}
	}
	s.Rules = append(s.Rules, rule)
	return &s.Rules[len(s.Rules)-1]
}

func (s Source) concluded() Source {
	var errs []error
	confined := true
	for _, rule := range s.Rules {
		if rule.Err != nil {
			errs, confined = append(errs, rule.Err), confined && len(rule.Pools)+len(rule.Nodes) > 0
		}
	}
	if len(errs) > maxListed {
		errs = append(errs[:maxListed], fmt.Errorf("and %d more rules", len(errs)-maxListed))
	}
	s.Err, s.Confined = errors.Join(errs...), confined && len(errs) > 0
	return s
}

func (r *Rule) compile() field.ErrorList {
	var errs field.ErrorList
	for _, message := range content.IsDNS1123Label(r.Name) {
		errs = append(errs, field.Invalid(field.NewPath("name"), r.Name, message))
	}
	if r.Disabled {
		return errs
	}
	for _, list := range r.patternLists() {
		errs, r.problems = append(errs, list.validate()...), append(r.problems, list.hopeless()...)
	}
	if r.Match != "" {
		var err error
		if r.expression, err = compile(r.Match); err != nil {
			errs = append(errs, field.Invalid(field.NewPath("match"), field.OmitValueType{}, err.Error()))
		}
	}

	known := slices.IndexFunc(actions, func(action string) bool { return strings.EqualFold(action, r.Action) })
	if known < 0 {
		return append(errs, field.NotSupported(field.NewPath("action"), r.Action, actions))
	}
	r.Action = actions[known]
	return append(errs, r.validateAction()...)
}

func (s Spec) validateAction() field.ErrorList {
	var errs field.ErrorList
	if s.Match == "" && s.Devices == nil && s.Action != HideAttribute {
		errs = append(errs, field.Required(field.NewPath("match"), `write "true" to match every device, or name some in devices`))
	}
	switch at := field.NewPath("taint"); {
	case s.Action == Taint && s.Taint == nil:
		errs = append(errs, field.Required(at, ""))
	case s.Action == Taint:
		errs = append(errs, check.Taint(s.Taint.api(), at)...)
	case s.Taint != nil:
		errs = append(errs, field.Forbidden(at, "needs the action Taint"))
	}
	switch at := field.NewPath("attribute"); {
	case s.Action == HideAttribute:
		errs = append(errs, check.QualifiedName(resourceapi.QualifiedName(s.Attribute), at)...)
	case s.Attribute != "":
		errs = append(errs, field.Forbidden(at, "needs the action HideAttribute"))
	}
	return errs
}
