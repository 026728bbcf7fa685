package events

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/slicekeeper/slicekeeper/internal/kube/eventname"
	"github.com/slicekeeper/slicekeeper/resourceslice"
)

const (
	// maxNamed bounds the devices of one rule in a message.
	maxNamed = 3
	// maxSuspicions bounds the warnings about one source, since each costs every node a request.
	maxSuspicions = 5
)

// topic is what an Event is about. A newer one on the same topic replaces it.
type topic struct {
	// pool is empty for rules.
	pool string
	// configMap is the zero value for an Event on the owner.
	configMap corev1.ObjectReference
	// detail tells the Events about rules on one object apart.
	detail string
}

// shared reports whether every controller of the driver may have the same to say.
func (t topic) shared() bool { return t.configMap.Name != "" }

// notice is the content of an Event.
type notice struct {
	warning         bool
	reason, message string
}

// poolNotice says how a pool is, given what was said last. The zero value is nothing new.
func poolNotice(name string, pool resourceslice.PoolStatus, last notice) notice {
	_, conflict := errors.AsType[*resourceslice.ConflictError](pool.Err)
	_, rival := errors.AsType[*resourceslice.RivalError](pool.Err)
	switch {
	case conflict || rival:
		return notice{true, eventname.PoolContested, pool.Err.Error()}
	case pool.State == resourceslice.StatePending:
		return notice{}
	case pool.State == resourceslice.StateFailed:
		return notice{true, eventname.PoolRefused, aboutPool(name, pool.Err)}
	case pool.State == resourceslice.StateDegraded:
		return notice{true, eventname.PoolDegraded, aboutPool(name, pool.Err)}
	case pool.DevicesWanted == 0:
		return notice{false, eventname.PoolEmptied, fmt.Sprintf("pool %q is empty: the driver has found no devices", name)}
	case len(pool.Omitted) >= pool.DevicesWanted:
		first := pool.Omitted[0]
		return notice{true, eventname.PoolEmptied, fmt.Sprintf("pool %q has none of its %d devices on offer; %s: %s", name, pool.DevicesWanted, first.Device, first.Reason)}
	case last.warning || last.reason == eventname.PoolEmptied:
		return notice{false, eventname.PoolRecovered, fmt.Sprintf("pool %q is published again", name)}
	case last.reason == "" || last.reason == eventname.PoolRemoved:
		// This ends what an earlier process has said, since a restart is how many problems are mended.
		return notice{false, eventname.PoolPublished, fmt.Sprintf("pool %q is published", name)}
	}
	return last
}

// aboutPool names the pool, which a reason that holds for all pools does not.
func aboutPool(name string, err error) string {
	text, subject := fmt.Sprint(err), fmt.Sprintf("pool %q", name)
	if strings.HasPrefix(text, subject) {
		return text
	}
	return subject + ": " + text
}

// ruleNotices says how the rules are. Applied tells whether any have matched before.
func ruleNotices(sources []resourceslice.RuleSource, applied bool) map[topic]notice {
	notices := map[topic]notice{}
	var effects []string
	for _, source := range sources {
		var about topic
		if source.ConfigMap != nil {
			about.configMap = *source.ConfigMap
			// They are not in force while another ConfigMap has never loaded.
			notices[about] = notice{false, eventname.RulesAccepted, "the rules have loaded"}
			for _, rule := range source.Rules {
				if len(rule.Matches) > 0 {
					effects = append(effects, effect(rule))
				}
			}
		}
		if source.Err != nil {
			notices[about] = notice{true, eventname.RulesRejected, source.Err.Error()}
			continue // The warnings are about the last good rules, not about this version.
		}
		for _, warning := range source.Warnings[:min(len(source.Warnings), maxSuspicions)] {
			about.detail = warning
			notices[about] = notice{true, eventname.RulesSuspect, warning}
		}
	}
	// A node that an edit does not concern has nothing to say about it.
	if len(effects) > 0 {
		notices[appliedTopic] = notice{false, eventname.RulesApplied, strings.Join(effects, "; ")}
	} else if applied {
		notices[appliedTopic] = notice{false, eventname.RulesApplied, "no rule from a ConfigMap matches a device"}
	}
	return notices
}

var appliedTopic = topic{detail: eventname.RulesApplied}

func effect(rule resourceslice.RuleStatus) string {
	var devices []string
	for _, pool := range slices.Sorted(maps.Keys(rule.Matches)) {
		devices = append(devices, rule.Matches[pool]...)
	}
	text := fmt.Sprintf("rule %q (%s) matches %s", rule.Name, rule.Action, strings.Join(devices[:min(len(devices), maxNamed)], ", "))
	if len(devices) > maxNamed {
		text += fmt.Sprintf(" and %d more", len(devices)-maxNamed)
	}
	return text
}
