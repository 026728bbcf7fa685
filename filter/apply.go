package filter

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/dynamic-resource-allocation/cel"
	"k8s.io/utils/ptr"

	"github.com/slicekeeper/slicekeeper/internal/body"
)

// ruleSet is the rules in force, sorted by name.
type ruleSet struct {
	driver, node string
	rules        []compiledRule
}

// merge takes each name from the last source that has it.
func merge(sources ...[]compiledRule) []compiledRule {
	byName := map[string]compiledRule{}
	for _, rule := range slices.Concat(sources...) {
		if byName[rule.Name] = rule; rule.Disabled {
			delete(byName, rule.Name)
		}
	}
	return slices.SortedFunc(maps.Values(byName), func(a, b compiledRule) int { return cmp.Compare(a.Name, b.Name) })
}

// apply is a resourceslice.FilterFunc. All rules see the device as the driver
// submitted it, so hiding an attribute does not disarm another rule. They also
// all apply to a withheld device, which may stay published.
func (s ruleSet) apply(ctx context.Context, pool string, device *resourceapi.Device) (reason string, failure error) {
	input := sync.OnceValues(func() (cel.Device, error) { return celInput(s.driver, device) })
	var matched []compiledRule
	for _, rule := range s.rules {
		if !selects(rule.Pools, pool) || !selects(rule.Nodes, ptr.Deref(device.NodeName, s.node)) {
			continue
		}
		matches, err := rule.matches(ctx, input)
		if err != nil {
			if failure == nil && reason == "" {
				failure = fmt.Errorf("rule %q from %s failed: %w", rule.Name, rule.source, err)
			}
			// In doubt an attribute is hidden, but no pod is evicted.
			matches = rule.Action == ActionHideAttribute
		}
		if matches && rule.Action == ActionWithhold {
			reason = cmp.Or(reason, fmt.Sprintf("withheld by rule %q from %s", rule.Name, rule.source))
		} else if matches {
			matched = append(matched, rule)
		}
	}

	for _, rule := range matched {
		if rule.Action == ActionTaint {
			device.Taints = body.SetTaint(device.Taints, rule.Taint.api())
			continue
		}
		// With and without the driver's domain, it is the same attribute.
		id := strings.TrimPrefix(string(rule.Attribute), s.driver+"/")
		delete(device.Attributes, resourceapi.QualifiedName(id))
		delete(device.Attributes, resourceapi.QualifiedName(s.driver+"/"+id))
	}
	if failure != nil {
		return "", failure
	}
	return reason, nil
}

func (r compiledRule) matches(ctx context.Context, input func() (cel.Device, error)) (bool, error) {
	if r.matcher == nil {
		return true, nil
	}
	device, err := input()
	if err != nil {
		return false, err
	}
	return r.matcher(ctx, device)
}
