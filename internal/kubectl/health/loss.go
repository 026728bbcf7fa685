package health

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/slicekeeper/slicekeeper/internal/kubectl/census"
)

// loss is an Event that names devices which have left a node. No Event takes it back.
type loss struct {
	warning
	// away has the names that no pool of the node has been seen to have again.
	away sets.Set[string]
}

// namedDevices finds the list at the end of such an Event's message.
var namedDevices = regexp.MustCompile(`((?:\S+, )*\S+)(?: and \d+ more)?$`)

func lossOf(w warning) *loss {
	l := &loss{warning: w, away: sets.New[string]()}
	if match := namedDevices.FindStringSubmatch(w.message); match != nil {
		l.away.Insert(strings.Split(match[1], ", ")...)
	}
	return l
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

// checkLosses follows checkPools. Only the driver can tell whether its devices may come and go.
func (c *checker) checkLosses() {
	for _, key := range slices.SortedFunc(maps.Keys(c.warnings.losses), nodeKey.compare) {
		l := c.warnings.losses[key]
		switch {
		case len(l.away) == 0 || !c.scope.Has(key.node):
		case !l.normal:
			c.blame(key, l.problem())
		case len(c.query.Pools) == 0 || len(c.rows[key]) > 0:
			c.report.Notices = append(c.report.Notices, OtherProblem{Driver: key.driver, Node: key.node, Problem: l.problem()})
		}
	}
}
