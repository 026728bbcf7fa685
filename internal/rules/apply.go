package rules

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"unique"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/dynamic-resource-allocation/cel"

	"github.com/slicekeeper/slicekeeper/internal/pool/body"
	"github.com/slicekeeper/slicekeeper/internal/rules/rulebook"
)

// outcome is what one rule made of one device.
type outcome byte

const (
	elsewhere   outcome = iota // in another pool, or on another node
	otherDevice                // not among the rule's devices
	unmatched
	lacking // unmatched, since it lacks something that the rule reads
	matched
	failed
)

// merge takes each name from the last source that has it, and sorts by name.
func merge(sources []Source) (rules []Rule) {
	for _, source := range sources {
		rules = slices.DeleteFunc(rules, func(earlier Rule) bool {
			return slices.ContainsFunc(source.Rules, func(later Rule) bool { return later.Name == earlier.Name })
		})
		rules = append(rules, source.Rules...)
	}
	rules = slices.DeleteFunc(rules, func(rule Rule) bool { return rule.Disabled })
	slices.SortStableFunc(rules, func(a, b Rule) int { return cmp.Compare(a.Name, b.Name) })
	return rules
}

// Holds returns the mistakes in rules that are meant for a pool on a node.
func (s *Survey) Holds(pool, node string) error {
	var errs []error
	for _, rule := range s.rules {
		if rule.Err != nil && rule.covers(pool, node) && len(errs) < maxListed {
			errs = append(errs, rule.Err)
		}
	}
	return errors.Join(errs...)
}

func (r Rule) covers(pool, node string) bool { return selects(r.Pools, pool) && selects(r.Nodes, node) }

// Place is where a device is.
type Place struct {
	Pool, Node string
	// Held is set if the pool gains no device. Otherwise a broken rule fails on those that it covers.
	Held bool
}

// Apply is a resourceslice.FilterFunc for a device in some place. All rules see the
// device as the driver submitted it, so hiding an attribute does not disarm
// another rule. They also all apply to a withheld device, which may stay published.
func (s *Survey) Apply(ctx context.Context, at Place, device *resourceapi.Device) (reason string, failure error) {
	r := s.match(ctx, at, device)
	var effective []*Rule
	for i, b := range []byte(r.kind.Value().outcomes) {
		rule, result := &s.rules[i], outcome(b)
		if result == failed && failure == nil && reason == "" {
			failure = &rulebook.Failure{Rule: rule.Name, Source: rule.Source, Err: r.errs[i]}
		}
		switch {
		case result == matched && rule.Action == Withhold:
			reason = cmp.Or(reason, fmt.Sprintf("withheld by rule %q from %s", rule.Name, rule.Source))
		// In doubt an attribute is hidden, but no pod is evicted.
		case result == matched || result == failed && rule.Action == HideAttribute:
			effective = append(effective, rule)
		}
	}

	for _, rule := range effective {
		rule.change(s.driver, device)
	}
	if failure != nil {
		return "", failure
	}
	return reason, nil
}

// match tries every rule on a device. None can read taints, so a device that has
// changed only in those keeps its record.
func (s *Survey) match(ctx context.Context, at Place, device *resourceapi.Device) record {
	subject := body.KeyOf(fmt.Sprintln(at.Node, at.Held) + body.EncodeDevice(device).WithTaints(nil).Key())
	if r, known := s.recall(at.Pool, device.Name); known && r.subject == subject {
		return r
	}

	input := sync.OnceValues(func() (cel.Device, error) { return celInput(s.driver, device) })
	r, form, outcomes := record{subject: subject}, shapeOf(device), make([]byte, len(s.rules))
	for i := range s.rules {
		rule := &s.rules[i]
		result, err := rule.try(ctx, s.driver, at, device, input)
		if outcomes[i] = byte(result); err == nil {
			continue
		}
		if rule.expression != nil {
			err = rule.expression.explain(err, s.driver, form)
		}
		if r.errs == nil {
			r.errs = map[int]error{}
		}
		r.errs[i] = err
	}
	r.kind = unique.Make(kind{form, string(outcomes)})
	if ctx.Err() == nil { // Or rules may have failed only because they were interrupted.
		s.remember(at.Pool, device.Name, r)
	}
	return r
}

func (r *Rule) try(ctx context.Context, driver string, at Place, device *resourceapi.Device, input func() (cel.Device, error)) (outcome, error) {
	switch {
	case !r.covers(at.Pool, at.Node) || r.Err != nil && at.Held:
		return elsewhere, nil
	case r.Err != nil:
		return failed, r.Err
	case !selects(r.Devices, device.Name):
		return otherDevice, nil
	case r.expression == nil:
		return matched, nil
	}
	converted, err := input()
	if err != nil {
		return failed, err
	}
	switch matches, err := r.expression.matches(ctx, converted); {
	case r.expression.failsForLack(ctx, driver, device, err):
		return lacking, nil
	case err != nil:
		return failed, err
	case matches:
		return matched, nil
	}
	return unmatched, nil
}

func (r *Rule) change(driver string, device *resourceapi.Device) {
	if r.Action == Taint {
		device.Taints = body.SetTaint(device.Taints, r.Taint.api())
		return
	}
	// With and without the driver's domain, it is the same attribute.
	hidden := keyOf(attributes, r.Attribute).in(driver)
	for name := range device.Attributes {
		if keyOf(attributes, string(name)).in(driver) == hidden {
			delete(device.Attributes, name)
		}
	}
}
