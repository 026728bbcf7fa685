package filter

import (
	"slices"

	resourceapi "k8s.io/api/resource/v1"

	"github.com/slicekeeper/slicekeeper/internal/rules"
)

// Action is what a rule does to the devices that it matches. Its letter case does not matter.
type Action string

const (
	// ActionWithhold takes the device off offer; see resourceslice.Omission.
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
	// A rule with Devices, or with ActionHideAttribute, can do without it.
	Match string `yaml:"match"`
	// Pools, Nodes and Devices limit the rule to names that fit one of these patterns,
	// as for [path.Match], but with * matching slashes too. The default is no limit.
	Pools   []string `yaml:"pools"`
	Nodes   []string `yaml:"nodes"`
	Devices []string `yaml:"devices"`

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

// spec shares no memory with the rule.
func (r Rule) spec() rules.Spec {
	spec := rules.Spec{
		Name: r.Name, Disabled: r.Disabled, Match: r.Match, Action: string(r.Action), Attribute: string(r.Attribute),
		Pools: slices.Clone(r.Pools), Nodes: slices.Clone(r.Nodes), Devices: slices.Clone(r.Devices),
	}
	if r.Taint != nil {
		spec.Taint = &rules.TaintSpec{Key: r.Taint.Key, Value: r.Taint.Value, Effect: r.Taint.Effect}
	}
	return spec
}
