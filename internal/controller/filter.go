package controller

import (
	"cmp"
	"context"
	"maps"
	"sync"

	"github.com/slicekeeper/slicekeeper/internal/controller/filtering"
	"github.com/slicekeeper/slicekeeper/internal/controller/status"
	"github.com/slicekeeper/slicekeeper/internal/rules/rulebook"
)

// RuleReport tells what the rules of package filter do.
func (c *Controller) RuleReport() rulebook.Report {
	if c.book == nil {
		return rulebook.Report{}
	}
	_, pools := c.board.Snapshot()
	maps.DeleteFunc(pools, func(_ string, pool status.Pool) bool { return pool.Removed })
	return c.book.Report(maps.Keys(pools))
}

func (c *Controller) runFilter(ctx context.Context, loaded func()) {
	if c.config.Filter == nil {
		loaded()
		return
	}
	var wg sync.WaitGroup
	defer wg.Wait()
	wg.Go(func() { c.book.LogWarnings(ctx, c.RuleReport) })
	c.config.Filter(rulebook.NewContext(ctx, c.book), func(rules *filtering.Rules, err error) {
		defer c.config.Hooks.Changed()
		noRules := cmp.Or(err, errNoRules)
		if rules != nil {
			noRules = nil
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		loaded() // Under the lock, so that no turn sees one without the other.
		c.book.Adopt()
		c.commitLocked(c.desired.SetRules(rules, noRules), false)
		c.board.Update(func(conditions *status.Conditions) { conditions.Filter, conditions.NoRules = err, noRules })
		c.board.Report("Loading filter rules failed", status.FilterProblem(err))
	})
}
