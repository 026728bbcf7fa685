package nodecondition

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/slicekeeper/slicekeeper/internal/controller"
	"github.com/slicekeeper/slicekeeper/internal/rules/rulebook"
)

// The reasons of the condition. It is true only for the first.
const (
	devicesOnOffer   = "DevicesOnOffer"
	notRegistered    = "NotRegistered"
	scanFailed       = "ScanFailed"
	notPublished     = "NotPublished"
	noDevicesOnOffer = "NoDevicesOnOffer"
)

const (
	// maxMessage keeps the Node small, which many watch. The cause and the rules have their shares of it.
	maxMessage, maxCause, maxRules = 1024, 300, 200
	// patience is how long a state that usually passes is not believed.
	patience = 30 * time.Second
)

// verdict is what the condition should say.
type verdict struct {
	reason, message string
	// passing is set if the cause is part of any start or brief outage.
	passing bool
}

func (v verdict) ready() bool { return v.reason == devicesOnOffer }

// judge sums up a status, and the versions of the rules.
func judge(s controller.Status, rules string) verdict {
	v, cause := verdict{reason: devicesOnOffer}, error(nil)
	switch {
	case s.Unregistered != nil:
		v.reason, v.passing, cause = notRegistered, s.Withdrawn == nil, s.Unregistered
	case s.Scan != nil:
		v.reason, cause = scanFailed, s.Scan
	case s.Health() != nil:
		v.reason, v.passing, cause = notPublished, true, s.Health()
	case !s.Submitted:
		v.reason, v.passing, cause = notPublished, true, errors.New("the driver has not submitted anything yet")
	case !s.Stored():
		v.reason, cause = notPublished, firstUnstored(s)
	case !s.HasUsable():
		v.reason = noDevicesOnOffer
	}

	var before, after string
	if cause != nil {
		before = cut(strings.ReplaceAll(cause.Error(), "\n", "; "), maxCause) + ". "
	}
	if rules != "" {
		after = ". " + cut(rules, maxRules)
	}
	v.message = before + cut(s.Offer().String(), maxMessage-len(before)-len(after)) + after
	return v
}

func firstUnstored(s controller.Status) error {
	for _, name := range slices.Sorted(maps.Keys(s.Pools)) {
		if pool := s.Pools[name]; !pool.State.Stored() {
			return cmp.Or(pool.Err, fmt.Errorf("pool %q is pending", name))
		}
	}
	return nil
}

func cut(text string, limit int) string {
	if len(text) > limit {
		text = text[:limit-len("...")] + "..."
	}
	return strings.ToValidUTF8(text, "")
}

// ruleVersions remembers, by ConfigMap, the version that was last accepted. It stays in force while a newer one is rejected.
type ruleVersions map[string]string

func (r ruleVersions) describe(report rulebook.Report) string {
	var texts []string
	for _, source := range report.Sources {
		if source.ConfigMap == nil {
			continue
		}
		if source.Err == nil {
			r[source.Name] = source.ConfigMap.ResourceVersion
		}
		text := fmt.Sprintf("%s version %s", source.Name, cmp.Or(r[source.Name], "none"))
		if source.Err != nil {
			text += fmt.Sprintf(" (%s has a mistake)", source.ConfigMap.ResourceVersion)
		}
		texts = append(texts, text)
	}
	if len(texts) == 0 {
		return ""
	}
	return "Rules in force: " + strings.Join(texts, ", ")
}
