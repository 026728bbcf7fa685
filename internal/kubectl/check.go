package kubectl

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	resourceapi "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/slicekeeper/slicekeeper/internal/rules"
)

const blindSpot = "Only what is published was tried. This check cannot see devices that are already withheld, or attributes that are already hidden."

type rulesReport struct {
	Source string `json:"source"`
	Driver string `json:"driver"`
	// Errors and Warnings are about no single rule.
	Errors   []string     `json:"errors"`
	Warnings []string     `json:"warnings"`
	Rules    []ruleReport `json:"rules"`
	Notes    []string     `json:"notes"`
}

type ruleReport struct {
	Name    string `json:"name"`
	Action  string `json:"action"`
	Matches int    `json:"matches"`
	// InUse counts the matches that are allocated. It is nil if the claims could not be read.
	InUse *int `json:"inUse"`
	// Devices holds the matches by pool.
	Devices  map[string][]string `json:"devices"`
	Errors   []string            `json:"errors"`
	Warnings []string            `json:"warnings"`
}

// checkRules opens the devices only if there are rules to try.
func checkRules(ctx context.Context, source rules.Source, driver string, open func() (published, error)) (rulesReport, error) {
	r := rulesReport{Source: source.Name, Driver: driver, Errors: []string{}, Warnings: append([]string{}, source.Warnings...), Rules: []ruleReport{}, Notes: []string{}}
	if source.Err != nil {
		r.Errors = append(r.Errors, source.Err.Error())
	}
	if source.Rules = slices.DeleteFunc(slices.Clone(source.Rules), func(rule rules.Rule) bool { return rule.Err != nil || rule.Disabled }); len(source.Rules) == 0 {
		return r, nil
	}
	devices, err := open()
	var trials map[string]*trial
	if err == nil {
		trials, err = tryRules(ctx, source, driver, devices)
	}
	if err == nil {
		r.Driver, err = chooseDriver(slices.Sorted(maps.Keys(trials)), driver, source)
	}
	if err != nil {
		return r, errors.Join(source.Err, err)
	}

	r.Notes = append(r.Notes, blindSpot)
	used, err := devices.usage(ctx)
	if apierrors.IsForbidden(err) || errors.Is(err, errNoClaims) {
		r.Notes = append(r.Notes, "What is in use is not known: "+err.Error())
	} else if err != nil {
		return r, err
	}
	t := trials[r.Driver]
	pools, nodes := slices.Collect(maps.Keys(t.newest)), t.nodes.Delete("").UnsortedList()
	for _, finding := range t.Findings() {
		r.Rules = append(r.Rules, reportOn(finding, finding.AbsentPlaces(pools, nodes), r.Driver, used))
	}
	return r, nil
}

// trial is the rules on one driver's devices.
type trial struct {
	*rules.Survey
	// newest holds the generation of each pool.
	newest map[string]int64
	nodes  sets.Set[string]
}

// tryRules applies rules to the newest generation of each pool, and returns a trial for each driver.
func tryRules(ctx context.Context, source rules.Source, driver string, devices published) (map[string]*trial, error) {
	trials := map[string]*trial{}
	return trials, devices.eachSlice(ctx, driver, func(slice *resourceapi.ResourceSlice) {
		spec, pool := &slice.Spec, slice.Spec.Pool
		if trials[spec.Driver] == nil {
			trials[spec.Driver] = &trial{rules.NewSurvey(spec.Driver, source), map[string]int64{}, sets.New[string]()}
		}
		t := trials[spec.Driver]
		if pool.Generation < t.newest[pool.Name] {
			return
		} else if pool.Generation > t.newest[pool.Name] {
			t.Keep(pool.Name, nil)
		}
		t.newest[pool.Name] = pool.Generation
		t.nodes.Insert(ptr.Deref(spec.NodeName, ""))
		for i := range spec.Devices {
			node := ptr.Deref(cmp.Or(spec.Devices[i].NodeName, spec.NodeName), "")
			t.nodes.Insert(node)
			_, _ = t.Apply(ctx, rules.Place{Pool: pool.Name, Node: node}, &spec.Devices[i]) // The survey keeps the result.
		}
	})
}

// chooseDriver takes the only one there is, or the only one that the rules name.
func chooseDriver(drivers []string, asked string, source rules.Source) (string, error) {
	named := slices.DeleteFunc(slices.Clone(drivers), func(driver string) bool {
		return !slices.ContainsFunc(source.Rules, func(rule rules.Rule) bool {
			return strings.Contains(strings.ReplaceAll(rule.Match, "'", `"`), `"`+driver+`"`)
		})
	})
	switch {
	case len(drivers) == 0 && asked != "":
		return "", fmt.Errorf("the driver %s has no ResourceSlices to try the rules on", asked)
	case len(drivers) == 0:
		return "", errors.New("there are no ResourceSlices to try the rules on")
	case len(drivers) == 1:
		return drivers[0], nil
	case len(named) == 1:
		return named[0], nil
	}
	return "", fmt.Errorf("say with --driver which driver the rules are for: %s", some(drivers))
}

func reportOn(f rules.Finding, absentPlaces []string, driver string, used usage) ruleReport {
	r, inUse := ruleReport{Name: f.Name, Action: f.Action, Devices: f.Matches, Errors: []string{}, Warnings: []string{}}, 0
	for pool, devices := range f.Matches {
		for _, device := range devices {
			if r.Matches++; used[poolID{driver, pool}][device] != "" {
				inUse++
			}
		}
	}
	if used != nil {
		r.InUse = &inUse
	}

	for _, p := range f.Problems {
		if p.Certain {
			r.Errors = append(r.Errors, p.Text)
		} else {
			r.Warnings = append(r.Warnings, p.Text)
		}
	}
	if f.Failed > 0 {
		r.Errors = append(r.Errors, fmt.Sprintf("fails on %d of the devices, which would be withheld: %v", f.Failed, f.Failure))
	}
	r.Warnings = append(r.Warnings, absentPlaces...)
	if f.Covered == 0 && len(f.Problems)+len(absentPlaces) == 0 {
		r.Warnings = append(r.Warnings, "no published device is in its pools and on its nodes")
	}
	r.Warnings = append(r.Warnings, f.Emptying()...)
	if inUse > 0 && f.Taint != nil && f.Taint.Effect == resourceapi.DeviceTaintEffectNoExecute {
		r.Warnings = append(r.Warnings, "evicts the pods that use its matches, unless their claims tolerate the taint")
	}
	return r
}

func (r rulesReport) failed() bool {
	return len(r.Errors) > 0 || slices.ContainsFunc(r.Rules, func(rule ruleReport) bool { return len(rule.Errors) > 0 })
}

func (r rulesReport) text() string {
	var details strings.Builder
	list := func(subject string, errs, warnings []string) {
		for _, text := range errs {
			fmt.Fprintf(&details, "error: %s%s\n", subject, text)
		}
		for _, text := range warnings {
			fmt.Fprintf(&details, "warning: %s%s\n", subject, text)
		}
	}
	list("", r.Errors, r.Warnings)
	rows := []string{"RULE\tACTION\tMATCHES\tIN USE\tDEVICES"}
	for _, rule := range r.Rules {
		var devices []string
		for _, pool := range slices.Sorted(maps.Keys(rule.Devices)) {
			for _, device := range rule.Devices[pool] {
				devices = append(devices, pool+"/"+device)
			}
		}
		rows = append(rows, fmt.Sprintf("%s\t%s\t%d\t%s\t%s", rule.Name, rule.Action, rule.Matches, orUnknown(rule.InUse), cmp.Or(some(devices), "<none>")))
		list(fmt.Sprintf("rule %q: ", rule.Name), rule.Errors, rule.Warnings)
	}
	for _, note := range r.Notes {
		fmt.Fprintln(&details, note)
	}

	switch {
	case len(r.Rules) > 0:
		return table(rows) + "\n" + details.String()
	case len(r.Errors) == 0:
		return r.Source + " has no rules to try.\n" + details.String()
	}
	return details.String()
}
