package health

import (
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/slicekeeper/slicekeeper/internal/kube/conditionname"
	"github.com/slicekeeper/slicekeeper/internal/kube/eventname"
	"github.com/slicekeeper/slicekeeper/internal/kubectl/phrase"
)

// checkNodes follows checkPools, which takes stock.
func (c *checker) checkNodes() {
	if nodes := c.census.Nodes; nodes != nil {
		c.stock.share(nodes)
	}
	for key, condition := range c.conditions() {
		c.checkCondition(key, condition)
	}

	served, counted := sets.New[string](), false
	for _, key := range slices.SortedFunc(maps.Keys(c.stock.own), nodeKey.compare) {
		served.Insert(key.node)
		if c.query.Expect != nil && c.scope.Has(key.node) && c.asked(key) {
			c.checkCount(key, *c.query.Expect)
			counted = true
		}
	}
	if c.query.Expect != nil && !counted && len(c.report.Pools) > 0 {
		c.report.Complete = false
		c.report.Notes = append(c.report.Notes, "Not checked: --expect counts a node's own devices, and these pools have none")
	}
	for _, node := range c.scope.Chosen() {
		if !served.Has(node) {
			c.blame(keyOf(c.query.Driver, node), problem(NoPool, "the node has no pool of its own; does the driver run there?"))
		}
	}
}

// conditions yields those of the drivers and nodes that were asked for.
func (c *checker) conditions() iter.Seq2[nodeKey, corev1.NodeCondition] {
	return func(yield func(nodeKey, corev1.NodeCondition) bool) {
		if c.census.Nodes == nil {
			return
		}
		for _, name := range c.census.Nodes.Names() {
			for _, condition := range c.census.Nodes.Get(name).Status.Conditions {
				driver, _ := conditionname.Driver(condition.Type)
				asked := c.scope.Has(name) && (c.query.Driver == "" || strings.EqualFold(driver, c.query.Driver))
				if asked && !yield(keyOf(driver, name), condition) {
					return
				}
			}
		}
	}
}

func (c *checker) checkCondition(key nodeKey, condition corev1.NodeCondition) {
	said := fmt.Sprintf("%s is %s", condition.Type, condition.Status)
	if detail := strings.Trim(condition.Reason+": "+condition.Message, ": "); detail != "" {
		said += ": " + detail
	}
	switch {
	case c.report.Time.Sub(condition.LastHeartbeatTime.Time) > conditionname.StaleAfter:
		p := problem(StaleCondition, "the driver has stopped renewing its condition on Node %s; it last said that %s", key.node, said)
		p.Since = condition.LastHeartbeatTime.Time
		c.blame(key, p)
	case condition.Status == corev1.ConditionTrue:
	case condition.Reason == eventname.NoDevicesOnOffer && c.stock.own[key].allCordoned():
		// The driver does not know that this is planned.
	default:
		p := problem(DevicesNotReady, "on Node %s, %s", key.node, said)
		p.Since = condition.LastTransitionTime.Time
		c.blame(key, p)
	}
}

func (c *checker) checkCount(key nodeKey, expected int) {
	t := c.stock.own[key]
	found := t.offered + t.cordoned
	if t.broken || found == expected {
		return
	}
	text := fmt.Sprintf("node %s should have %s, and has %d on offer", key.node, phrase.Count(expected, "device"), t.offered)
	if t.cordoned > 0 {
		text += fmt.Sprintf(" and %d cordoned", t.cordoned)
	}
	if found > expected {
		c.blame(key, Problem{Cause: TooManyDevices, Message: text})
		return
	}
	if absent := expected - found - t.tainted; absent > 0 {
		text += fmt.Sprintf("; %d not published", absent)
	}
	if t.tainted > 0 {
		text += fmt.Sprintf("; %d tainted, as by %s", t.tainted, describeTaints(t.sample))
	}
	c.blame(key, Problem{Cause: TooFewDevices, Message: text})
}
