package rules

import (
	"context"
	"fmt"
	"maps"
	"strings"

	resourceapi "k8s.io/api/resource/v1"
)

// Class is the selectors of a DeviceClass.
type Class struct {
	name      string
	text      string
	selectors []*expression
}

// CompileClass fails for CEL that only a newer Kubernetes knows.
func CompileClass(class *resourceapi.DeviceClass) (Class, error) {
	c := Class{name: class.Name}
	for _, selector := range class.Spec.Selectors {
		if selector.CEL == nil {
			continue
		}
		compiled, err := compile(selector.CEL.Expression)
		if err != nil {
			return Class{}, fmt.Errorf("DeviceClass %q: %w", class.Name, err)
		}
		c.text += selector.CEL.Expression
		c.selectors = append(c.selectors, compiled)
	}
	return c, nil
}

// selects stops at the first selector that fails or does not match, as the scheduler does.
func (c Class) selects(ctx context.Context, driver string, device *resourceapi.Device) (bool, error) {
	input, err := celInput(driver, device)
	if err != nil {
		return false, err
	}
	for _, selector := range c.selectors {
		if matches, err := selector.matches(ctx, input); !matches {
			return false, err
		}
	}
	return true, nil
}

// HarmToClasses returns, by the name of each rule, warnings about what hiding an
// attribute of a device does to classes. The device must not have been through [Survey.Apply].
func (s *Survey) HarmToClasses(ctx context.Context, at Place, device *resourceapi.Device, classes []Class) map[string][]string {
	warnings := map[string][]string{}
	outcomes := s.match(ctx, at, device).kind.Value().outcomes
	for i := range s.rules {
		rule, result := &s.rules[i], outcome(outcomes[i])
		if rule.Action != HideAttribute || result != matched && result != failed {
			continue
		}
		hidden := *device
		hidden.Attributes = maps.Clone(device.Attributes)
		rule.change(s.driver, &hidden)
		for _, class := range classes {
			if harm := class.harm(ctx, s.driver, keyOf(attributes, rule.Attribute).id, device, &hidden); harm != "" {
				warnings[rule.Name] = append(warnings[rule.Name], fmt.Sprintf("hides %q, which DeviceClass %q reads: %s", rule.Attribute, class.name, harm))
			}
		}
	}
	return warnings
}

func (c Class) harm(ctx context.Context, driver, id string, before, after *resourceapi.Device) string {
	if !strings.Contains(c.text, id) {
		return ""
	}
	selectsAfter, err := c.selects(ctx, driver, after)
	// This also holds if the rule is in force, and the attribute is gone already.
	if key, missing := missingKey(err); missing && key == id {
		return brokenClass
	}
	selectsBefore, errBefore := c.selects(ctx, driver, before)
	switch {
	case err != nil && errBefore == nil:
		return brokenClass
	case selectsBefore && !selectsAfter:
		return "the class would lose devices"
	case selectsAfter && !selectsBefore:
		return "the class would gain devices"
	}
	return ""
}

const brokenClass = "its selector would fail, which leaves the pods of that class Pending on all nodes"
