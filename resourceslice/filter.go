package resourceslice

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"

	"github.com/slicekeeper/slicekeeper/internal/controller"
	"github.com/slicekeeper/slicekeeper/internal/controller/filtering"
)

// Filter supplies rules that decide what is published, and that may change.
type Filter interface {
	// Run calls update whenever the rules change or fail to load, until ctx
	// ends. The controller writes nothing before the first call.
	//
	// An error together with rules is only reported. While the rules are nil,
	// all pools are treated like invalid ones, with the error as the reason.
	Run(ctx context.Context, update func(rules FilterFunc, err error))
}

// FilterFunc decides about one device. It may change the attributes and taints
// of the device, which is a copy. A reason that is not empty withholds the
// device and appears in the status. An error does the same, and degrades the
// pool with a [FilterError]. The changes count even then, since a device that is
// withheld may stay published; see [Omission].
//
// It is called concurrently. Its answer is kept until the device changes or
// update is called again, so it must depend on nothing else.
type FilterFunc func(ctx context.Context, pool string, device *resourceapi.Device) (reason string, err error)

// RuleSource is a list of rules of package filter: the driver's defaults, or a ConfigMap.
type RuleSource struct {
	Name string
	// ConfigMap is the newest version. It is nil for the defaults.
	ConfigMap *corev1.ObjectReference
	// Err is why that version was rejected.
	Err error
	// Warnings are signs that the source does not do what was meant.
	Warnings []string
	// Rules are those in force, sorted by name.
	Rules []RuleStatus
}

// RuleStatus is what one rule does to a controller's devices.
type RuleStatus struct {
	Name, Action string
	// Matches holds the names of the devices that it matches, by pool.
	Matches map[string][]string
}

// Rules tells what the rules of package filter do, without a request. While new
// rules have yet to see all pools, it tells of those before them. For any other
// [Filter] it returns nothing.
func (c *Controller) Rules() []RuleSource {
	var sources []RuleSource
	for _, s := range c.core().RuleReport().Sources {
		source := RuleSource{Name: s.Name, ConfigMap: s.ConfigMap.DeepCopy(), Err: s.Err, Warnings: slices.Clone(s.Warnings)}
		for _, rule := range s.Rules {
			matches := make(map[string][]string, len(rule.Matches))
			for pool, devices := range rule.Matches {
				matches[pool] = slices.Clone(devices)
			}
			source.Rules = append(source.Rules, RuleStatus{Name: rule.Name, Action: rule.Action, Matches: matches})
		}
		sources = append(sources, source)
	}
	return sources
}

// forCore returns nil for nil.
func forCore(filter Filter) controller.Filter {
	if filter == nil {
		return nil
	}
	return func(ctx context.Context, update func(*filtering.Rules, error)) {
		filter.Run(ctx, func(rules FilterFunc, err error) {
			if rules == nil {
				update(nil, err)
			} else {
				update(&filtering.Rules{Decide: rules}, err)
			}
		})
	}
}
