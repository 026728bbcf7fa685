package rulebook

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"
)

// logInterval merges the passes over many pools into one look at the warnings.
const logInterval = time.Second

// Report is what the rules do. It must not be changed.
type Report struct{ Sources []Source }

// Source is resourceslice.RuleSource, which explains the fields.
type Source struct {
	Name      string
	ConfigMap *corev1.ObjectReference
	Err       error
	Warnings  []string
	Rules     []Rule
}

// Rule is resourceslice.RuleStatus, and the warnings about pools that the rule leaves no device.
type Rule struct {
	Name, Action string
	Matches      map[string][]string
	Emptying     []string
}

// Warnings returns those of all sources, and one for each rule that empties a pool.
func (r Report) Warnings() (warnings []string) {
	for _, source := range r.Sources {
		for _, warning := range source.Warnings {
			warnings = append(warnings, source.Name+": "+warning)
		}
		for _, rule := range source.Rules {
			for _, warning := range rule.Emptying {
				warnings = append(warnings, fmt.Sprintf("%s: rule %q: %s", source.Name, rule.Name, warning))
			}
		}
	}
	return warnings
}

// LogWarnings logs each warning when it appears, until ctx ends.
func (b *Book) LogWarnings(ctx context.Context, report func() Report) {
	var logged []string
	for {
		select {
		case <-ctx.Done():
			return
		case <-b.changed:
		}
		warnings := report().Warnings()
		for _, warning := range warnings {
			if !slices.Contains(logged, warning) {
				klog.FromContext(ctx).Info("Filter rules may not do what was meant", "warning", warning)
			}
		}
		logged = warnings
		select {
		case <-ctx.Done():
		case <-time.After(logInterval):
		}
	}
}
