package health

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/slicekeeper/slicekeeper/internal/kube/eventname"
	"github.com/slicekeeper/slicekeeper/internal/kubectl/census"
)

// loss is a driver's word that devices have left a node. It is no problem, since some drivers' devices come and go.
type loss struct {
	Problem
	// away has the names that no pool of the node has been seen to have again.
	away sets.Set[string]
}

// lostDevices finds their names in the message of an Event or of a condition.
var lostDevices = regexp.MustCompile(`no longer (?:finds|found:) ((?:\S+, )*[\w./-]*\w)`)

func newLoss(p Problem) *loss {
	l := &loss{Problem: p, away: sets.New[string]()}
	if match := lostDevices.FindStringSubmatch(p.Message); match != nil {
		l.away.Insert(strings.Split(match[1], ", ")...)
	}
	return l
}

// gatherLosses adds those in true conditions, which outlast the Events. A false one is a problem already.
func (c *checker) gatherLosses() {
	c.losses = map[nodeKey]*loss{}
	for _, w := range c.warnings.left {
		c.losses[keyOf(w.pool.Driver, w.node())] = newLoss(w.problem())
	}
	for node, condition := range c.conditions() {
		if c.losses[node] == nil && condition.Status == corev1.ConditionTrue && lostDevices.MatchString(condition.Message) {
			c.losses[node] = newLoss(problem(eventname.DevicesLeft, "%s (condition of Node %s)", condition.Message, node.node))
		}
	}
}

// strikeOff forgets the devices that a pool has again, or that are away on purpose.
func (l *loss) strikeOff(pool *census.Pool) {
	back := pool.CordonedUnpublished()
	// A device with this taint is published only because a claim has it.
	missing := strings.ToLower(pool.ID.Driver) + "/missing"
	for _, d := range pool.Devices {
		if d.Cordoned() || !slices.ContainsFunc(d.Taints, func(t census.Taint) bool { return t.Key == missing }) {
			back.Insert(d.Name)
		}
	}
	for name := range back {
		l.away.Delete(name, pool.ID.Name+"/"+name)
	}
}

// checkLosses follows checkPools.
func (c *checker) checkLosses() {
	for _, key := range slices.SortedFunc(maps.Keys(c.losses), nodeKey.compare) {
		l := c.losses[key]
		if len(l.away) > 0 && c.scope.Has(key.node) && c.asked(key) {
			c.report.Notices = append(c.report.Notices, OtherProblem{Driver: key.driver, Node: key.node, Problem: l.Problem})
		}
	}
}
