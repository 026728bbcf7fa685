package filter

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/slicekeeper/slicekeeper/internal/validate"
)

// Action is what a rule does to the devices that it matches.
type Action string

const (
	// ActionWithhold keeps the device from being published.
	ActionWithhold Action = "Withhold"
	// ActionTaint adds [Rule].Taint to the device.
	ActionTaint Action = "Taint"
	// ActionHideAttribute removes [Rule].Attribute from the device.
	ActionHideAttribute Action = "HideAttribute"
)

// Rule is one rule, from the driver or from a ConfigMap.
type Rule struct {
	// Name is a DNS label. A rule replaces one of the same name from a source
	// of lower precedence.
	Name string `yaml:"name"`
	// Disabled turns the rule of this name off. No other field is then needed.
	Disabled bool `yaml:"disabled"`

	// Match is a CEL expression, as in a DeviceClass. It does not match a device
	// that lacks an attribute or capacity which it reads. If it fails in any
	// other way, the device is withheld, whatever the action, and its pool is degraded.
	//
	// Only ActionHideAttribute can do without it, and then matches all devices.
	Match string `yaml:"match"`
	// Pools and Nodes limit the rule to names that fit one of these patterns,
	// as for [path.Match], but with * matching slashes too. The default is no limit.
	Pools []string `yaml:"pools"`
	Nodes []string `yaml:"nodes"`

	Action Action `yaml:"action"`
	// Taint is required for ActionTaint.
	Taint *Taint `yaml:"taint"`
	// Attribute is required for ActionHideAttribute.
	Attribute resourceapi.QualifiedName `yaml:"attribute"`
}

// Taint is the taint that a rule adds. It replaces one of the same key and effect.
type Taint struct {
	Key    string                        `yaml:"key"`
	Value  string                        `yaml:"value"`
	Effect resourceapi.DeviceTaintEffect `yaml:"effect"`
}

func (t Taint) api() resourceapi.DeviceTaint {
	return resourceapi.DeviceTaint{Key: t.Key, Value: t.Value, Effect: t.Effect}
}

// maxRules is the limit for each source.
const maxRules = 256

// compiledRule is a valid rule and where it came from.
type compiledRule struct {
	Rule
	source string
	// matcher is nil if the rule matches all devices.
	matcher matcher
}

// compileAll reports every bad rule. Position says where the i-th is written.
func compileAll(rules []Rule, source string, position func(i int) string) ([]compiledRule, error) {
	if len(rules) > maxRules {
		return nil, fmt.Errorf("%s: %d rules are too many: the limit is %d", source, len(rules), maxRules)
	}
	compiled := make([]compiledRule, len(rules))
	var errs []error
	for i, rule := range rules {
		problems := rule.validate()
		if slices.ContainsFunc(rules[:i], func(r Rule) bool { return r.Name == rule.Name }) {
			problems = append(problems, field.Duplicate(field.NewPath("name"), rule.Name))
		}
		compiled[i] = compiledRule{Rule: rule.clone(), source: source}
		if rule.Match != "" && !rule.Disabled {
			var err error
			if compiled[i].matcher, err = compile(rule.Match); err != nil {
				problems = append(problems, field.Invalid(field.NewPath("match"), field.OmitValueType{}, err.Error()))
			}
		}
		if len(problems) > 0 {
			errs = append(errs, fmt.Errorf("%s: rule %q at %s: %w", source, rule.Name, position(i), problems.ToAggregate()))
		}
	}
	return compiled, errors.Join(errs...)
}

func (r Rule) clone() Rule {
	r.Pools, r.Nodes = slices.Clone(r.Pools), slices.Clone(r.Nodes)
	if r.Taint != nil {
		r.Taint = new(*r.Taint)
	}
	return r
}

func (r Rule) validate() field.ErrorList {
	var errs field.ErrorList
	for _, message := range content.IsDNS1123Label(r.Name) {
		errs = append(errs, field.Invalid(field.NewPath("name"), r.Name, message))
	}
	if r.Disabled {
		return errs
	}
	errs = slices.Concat(errs, validatePatterns(r.Pools, field.NewPath("pools")), validatePatterns(r.Nodes, field.NewPath("nodes")))

	if actions := []Action{ActionWithhold, ActionTaint, ActionHideAttribute}; !slices.Contains(actions, r.Action) {
		return append(errs, field.NotSupported(field.NewPath("action"), r.Action, actions))
	}
	if r.Match == "" && r.Action != ActionHideAttribute {
		errs = append(errs, field.Required(field.NewPath("match"), `write "true" to match every device`))
	}
	switch at := field.NewPath("taint"); {
	case r.Action == ActionTaint && r.Taint == nil:
		errs = append(errs, field.Required(at, ""))
	case r.Action == ActionTaint:
		errs = append(errs, validate.Taint(r.Taint.api(), at)...)
	case r.Taint != nil:
		errs = append(errs, field.Forbidden(at, "needs the action Taint"))
	}
	switch at := field.NewPath("attribute"); {
	case r.Action == ActionHideAttribute:
		errs = append(errs, validate.QualifiedName(r.Attribute, at)...)
	case r.Attribute != "":
		errs = append(errs, field.Forbidden(at, "needs the action HideAttribute"))
	}
	return errs
}

func validatePatterns(patterns []string, at *field.Path) field.ErrorList {
	if patterns != nil && len(patterns) == 0 {
		return field.ErrorList{field.Required(at, "an empty list could mean all or none: name one, or leave the list out")}
	}
	var errs field.ErrorList
	for i, pattern := range patterns {
		if _, err := path.Match(pattern, ""); err != nil || pattern == "" {
			errs = append(errs, field.Invalid(at.Index(i), pattern, "must be a name or a pattern such as rack-*"))
		}
	}
	return errs
}

// selects reports whether a name is within the limit that patterns set.
func selects(patterns []string, name string) bool {
	return len(patterns) == 0 || name != "" && slices.ContainsFunc(patterns, func(pattern string) bool {
		// To path.Match a slash is special. No name has a space.
		matched, _ := path.Match(strings.ReplaceAll(pattern, "/", " "), strings.ReplaceAll(name, "/", " "))
		return matched
	})
}
