package health

import (
	"context"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/slicekeeper/slicekeeper/internal/kube/eventname"
	"github.com/slicekeeper/slicekeeper/internal/kubectl/census"
	"github.com/slicekeeper/slicekeeper/internal/kubectl/source"
)

// Query says what to check. The zero value is everything.
type Query struct {
	Driver string
	// Pools are names, with or without "DRIVER/" before them.
	Pools []string
	// Node and Selector choose nodes, each of which must have a pool. Selector may be nil.
	Node     string
	Selector labels.Selector
	// Expect is how many devices each node has, or nil.
	Expect *int
	// NeedPool makes it a problem to find no pool, as Driver does.
	NeedPool     bool
	OnlyProblems bool
}

func (q Query) names(id census.PoolID) bool {
	return len(q.Pools) == 0 || slices.ContainsFunc(q.Pools, id.Is)
}

// checker builds one report.
type checker struct {
	query    Query
	census   *census.Census
	scope    *census.Scope
	warnings warnings
	losses   map[nodeKey]*loss
	stock    *stock
	report   *Report
	// rows has the positions in the report of each node's own pools.
	rows map[nodeKey][]int
}

// Check reads a cluster, and judges it.
func Check(ctx context.Context, from source.Source, q Query) (*Report, error) {
	taken, err := census.Take(ctx, from, q.Driver)
	if err != nil {
		return nil, err
	}
	scope, err := taken.Scope(q.Node, q.Selector)
	if err != nil {
		return nil, err
	}
	said, err := readWarnings(ctx, from, q.Driver, taken.Nodes)
	if err := taken.Excuse(err); err != nil {
		return nil, err
	}

	c := &checker{query: q, census: taken, scope: scope, warnings: said, stock: newStock(), rows: map[nodeKey][]int{}}
	c.report = &Report{
		Pools:    []Pool{},
		Problems: []OtherProblem{},
		Notices:  []OtherProblem{},
		Rules:    append([]RulesProblem{}, said.rules...),
		Complete: len(taken.Unchecked) == 0,
		Notes:    append([]string{}, taken.Unchecked...),
		Time:     from.Now().Truncate(time.Second),
	}
	c.gatherLosses()
	c.checkPools()
	c.checkNodes()
	c.checkOwners()
	c.checkLosses()
	c.checkAbsence()

	c.report.Total = len(c.report.Pools)
	if q.OnlyProblems {
		c.report.Pools = slices.DeleteFunc(c.report.Pools, func(pool Pool) bool { return len(pool.Problems) == 0 })
	}
	return c.report, nil
}

func (c *checker) checkPools() {
	// A pool that was refused has no slice, and is known only from its Event.
	ids := slices.AppendSeq(c.census.Pools(), maps.Keys(c.warnings.byPool))
	slices.SortFunc(ids, census.PoolID.Compare)
	for _, id := range slices.Compact(ids) {
		pool := c.census.Pool(id)
		c.stock.add(pool, c.query.names(id))
		for _, reach := range pool.Reaches {
			if l := c.losses[keyOf(id.Driver, reach.Node)]; l != nil {
				l.strikeOff(pool)
			}
		}
		said := standing(c.warnings.byPool[id], pool)
		known := len(pool.Reaches)+len(pool.Unpublished)+len(said) > 0
		inScope := c.scope.HasPool(pool) || slices.ContainsFunc(said, func(w warning) bool { return c.scope.Has(w.node()) })
		if !known || !inScope || !c.query.names(id) {
			continue
		}
		for _, reach := range pool.Reaches {
			if reach.Node != "" {
				key := keyOf(id.Driver, reach.Node)
				c.rows[key] = append(c.rows[key], len(c.report.Pools))
			}
		}
		c.report.Pools = append(c.report.Pools, judge(pool, said, c.census.KnowsUsage()))
	}
}

// asked reports whether the query's pool names, if it has any, take in a node.
func (c *checker) asked(key nodeKey) bool { return len(c.query.Pools) == 0 || c.stock.own[key].named }

// blame puts a node's problem on its own pools, so that none of them reads as OK.
func (c *checker) blame(key nodeKey, p Problem) {
	for _, row := range c.rows[key] {
		c.report.Pools[row].Problems = append(c.report.Pools[row].Problems, p)
	}
	if len(c.rows[key]) == 0 && c.asked(key) {
		c.report.Problems = append(c.report.Problems, OtherProblem{Driver: key.driver, Node: key.node, Problem: p})
	}
}

// checkOwners reports the warnings that are about no single pool.
func (c *checker) checkOwners() {
	for _, w := range c.warnings.general {
		key := keyOf(w.pool.Driver, w.node())
		excused := w.reason == eventname.NoDevicesOnOffer && c.stock.own[key].sound()
		if c.scope.Has(key.node) && !excused {
			c.blame(key, w.problem())
		}
	}
}

// checkAbsence reports what was asked for, and is not there.
func (c *checker) checkAbsence() {
	q, r := c.query, c.report
	add := func(p Problem) { r.Problems = append(r.Problems, OtherProblem{Driver: q.Driver, Problem: p}) }
	for _, name := range q.Pools {
		found := slices.ContainsFunc(r.Pools, func(p Pool) bool { return census.PoolID{Driver: p.Driver, Name: p.Pool}.Is(name) })
		if !found {
			add(problem(NoPool, "there is no pool called %q", name))
		}
	}
	if err := c.scope.Err(); err != nil {
		add(problem(NoNode, "%v", err))
	}
	if len(r.Pools)+len(r.Problems) > 0 {
		return
	}
	if q.Driver != "" {
		add(problem(NoPool, "the driver has published no pool; is its name right, and does it run?"))
	} else if q.NeedPool || q.Expect != nil {
		add(problem(NoPool, "no driver has published a pool"))
	}
}
