package kubectl

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"

	resourceapi "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/slicekeeper/slicekeeper/internal/kube/eventname"
	"github.com/slicekeeper/slicekeeper/internal/printable"
)

type poolsReport struct {
	// Total counts all pools, also those that are not listed.
	Total int              `json:"total"`
	Pools []poolReport     `json:"pools"`
	Rules []rulesComplaint `json:"rules"`
	// Notes say what could not be looked at.
	Notes []string `json:"notes"`
}

func listPools(ctx context.Context, c cluster, driver string, onlyProblems bool) (poolsReport, error) {
	r := poolsReport{Pools: []poolReport{}, Rules: []rulesComplaint{}, Notes: []string{}}
	// Claims come first, or a device that is published and allocated meanwhile would seem to be gone.
	used, claimsErr := c.usage(ctx)
	pools := map[poolID][]digest{}
	if err := c.eachSlice(ctx, driver, func(slice *resourceapi.ResourceSlice) {
		id := poolID{slice.Spec.Driver, slice.Spec.Pool.Name}
		pools[id] = append(pools[id], digestOf(slice))
	}); err != nil {
		return r, err
	}
	rules, rulesErr := c.taintRules(ctx)
	said, eventsErr := c.complaints(ctx, driver)
	for _, err := range []error{claimsErr, rulesErr, eventsErr} {
		if apierrors.IsForbidden(err) {
			r.Notes = append(r.Notes, "Not checked: "+err.Error())
		} else if err != nil {
			return r, err
		}
	}

	if len(rules.unread) > 0 {
		r.Notes = append(r.Notes, "Not checked: DeviceTaintRules that select by class or by CEL: "+some(rules.unread))
	}

	r.Rules = append(r.Rules, said.rules...)
	ids := sets.KeySet(pools).Union(sets.KeySet(used)).Union(sets.KeySet(said.pools))
	for _, id := range slices.SortedFunc(maps.Keys(ids), func(a, b poolID) int { return cmp.Or(cmp.Compare(a.driver, b.driver), cmp.Compare(a.name, b.name)) }) {
		if driver != "" && id.driver != driver {
			continue
		}
		pool := diagnose(id, pools[id], used, rules)
		pool.Problems = append(pool.Problems, said.pools[id]...)
		if r.Total++; len(pool.Problems) > 0 || !onlyProblems {
			r.Pools = append(r.Pools, pool)
		}
	}
	return r, nil
}

func (r poolsReport) failed() bool {
	return slices.ContainsFunc(r.Pools, func(pool poolReport) bool { return len(pool.Problems) > 0 }) ||
		slices.ContainsFunc(r.Rules, func(c rulesComplaint) bool { return c.Cause == eventname.RulesRejected })
}

func (r poolsReport) text() string {
	var out, details strings.Builder
	rows := []string{"DRIVER\tPOOL\tNODES\tSLICES\tOFFERED\tTAINTED\tIN USE\tSTATUS"}
	for _, pool := range r.Pools {
		var causes []string
		for _, p := range pool.Problems {
			causes = append(causes, p.Cause)
			fmt.Fprintf(&details, "%s/%s: %s: %s\n", printable.Line(pool.Driver), printable.Line(pool.Pool), printable.Line(p.Cause), printable.Line(p.Message))
		}
		rows = append(rows, fmt.Sprintf("%s\t%s\t%s\t%d/%d\t%d\t%d\t%s\t%s",
			printable.Line(pool.Driver), printable.Line(pool.Pool), cmp.Or(some(pool.Nodes), "<none>"), pool.Slices, pool.SlicesExpected,
			pool.Offered, pool.Tainted, orUnknown(pool.InUse), printable.Line(cmp.Or(strings.Join(slices.Compact(causes), ","), "OK"))))
	}
	for _, c := range r.Rules {
		fmt.Fprintf(&details, "%s: %s: %s\n", c.ConfigMap, printable.Line(c.Cause), printable.Line(c.Message))
	}
	for _, note := range r.Notes {
		fmt.Fprintln(&details, note)
	}

	switch {
	case r.Total == 0:
		out.WriteString("No pools found.\n")
	case len(r.Pools) == 0:
		fmt.Fprintf(&out, "No pool has a problem (%d checked).\n", r.Total)
	default:
		out.WriteString(table(rows))
	}
	if details.Len() > 0 {
		out.WriteString("\n" + details.String())
	}
	return out.String()
}

func table(rows []string) string {
	var out strings.Builder
	columns := tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0)
	// Writing to a strings.Builder cannot fail.
	_, _ = fmt.Fprintln(columns, strings.Join(rows, "\n"))
	_ = columns.Flush()
	return out.String()
}

func orUnknown(count *int) string {
	if count == nil {
		return "?"
	}
	return fmt.Sprint(*count)
}
