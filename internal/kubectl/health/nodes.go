package health

import (
	"fmt"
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
		for _, name := range nodes.Names() {
			if c.scope.Has(name) {
				c.checkConditions(nodes.Get(name))
			}
		}
	}

	served := sets.New[string]()
	for _, key := range slices.SortedFunc(maps.Keys(c.stock.own), nodeKey.compare) {
		served.Insert(key.node)
		if c.query.Expect != nil && c.scope.Has(key.node) {
			c.checkCount(key, *c.query.Expect)
		}
	}
	for _, node := range c.scope.Chosen() {
		if !served.Has(node) {
			c.blame(keyOf(c.query.Driver, node), problem(NoPool, "the node has no pool of its own; does the driver run there?"))
		}
	}
}

func (c *checker) checkConditions(node *corev1.Node) {
	for _, condition := range node.Status.Conditions {
		driver, _ := conditionname.Driver(condition.Type)
		if c.query.Driver != "" && !strings.EqualFold(driver, c.query.Driver) {
			continue
		}
		key := keyOf(driver, node.Name)
		said := fmt.Sprintf("%s is %s", condition.Type, condition.Status)
		if detail := strings.Trim(condition.Reason+": "+condition.Message, ": "); detail != "" {
			said += ": " + detail
		}

		switch {
		case c.report.Time.Sub(condition.LastHeartbeatTime.Time) > conditionname.StaleAfter:
			p := problem(StaleCondition, "the driver has stopped renewing its condition on Node %s; it last said that %s", node.Name, said)
			p.Since = condition.LastHeartbeatTime.Time
			c.blame(key, p)
		case condition.Status == corev1.ConditionTrue:
		case condition.Reason == eventname.NoDevicesOnOffer && c.stock.own[key].allCordoned():
			// The driver does not know that this is planned.
		default:
			p := problem(DevicesNotReady, "%s (condition of Node %s)", said, node.Name)
			p.Since = condition.LastTransitionTime.Time
			c.blame(key, p)
		}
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
