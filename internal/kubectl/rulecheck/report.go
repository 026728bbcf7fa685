package rulecheck

import (
	"fmt"
	"maps"
	"slices"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/slicekeeper/slicekeeper/internal/kubectl/census"
	"github.com/slicekeeper/slicekeeper/internal/kubectl/phrase"
	"github.com/slicekeeper/slicekeeper/internal/rules"
)

// Report is what [Check] finds.
type Report struct {
	// Source has the names of all sources, joined by commas.
	Source string `json:"source"`
	Driver string `json:"driver"`
	// Errors and Warnings are about no single rule.
	Errors   []string `json:"errors"`
	Warnings []string `json:"warnings"`
	Rules    []Rule   `json:"rules"`
	Notes    []string `json:"notes"`
}

// Rule is what one rule would do.
type Rule struct {
	Name    string `json:"name"`
	Source  string `json:"source"`
	Action  string `json:"action"`
	Matches int    `json:"matches"`
	// InUse counts the allocated devices that it matches or may match. It is nil if the claims could not be read.
	InUse *int `json:"inUse"`
	// Devices holds the matches by pool.
	Devices  map[string][]string `json:"devices"`
	Errors   []string            `json:"errors"`
	Warnings []string            `json:"warnings"`
}

// HasErrors reports whether a rule is certainly wrong.
func (r *Report) HasErrors() bool {
	return len(r.Errors) > 0 || slices.ContainsFunc(r.Rules, func(rule Rule) bool { return len(rule.Errors) > 0 })
}

// HasWarnings reports whether one may be.
func (r *Report) HasWarnings() bool {
	return len(r.Warnings) > 0 || slices.ContainsFunc(r.Rules, func(rule Rule) bool { return len(rule.Warnings) > 0 })
}

// Qualified returns POOL/DEVICE for each of some devices, sorted by pool.
func Qualified(byPool map[string][]string) []string {
	var names []string
	for _, pool := range slices.Sorted(maps.Keys(byPool)) {
		for _, device := range byPool[pool] {
			names = append(names, pool+"/"+device)
		}
	}
	return names
}

// add reports on one rule. Usage may be nil.
func (r *Report) add(f rules.Finding, t *trial, usage census.Usage) {
	rule := Rule{Name: f.Name, Source: f.Source, Action: f.Action, Devices: f.Matches, Errors: []string{}, Warnings: []string{}}
	warn := func(texts ...string) { rule.Warnings = append(rule.Warnings, texts...) }
	for _, p := range f.Problems {
		if p.Certain {
			rule.Errors = append(rule.Errors, p.Text)
		} else {
			warn(p.Text)
		}
	}
	if f.Failed > 0 {
		rule.Errors = append(rule.Errors, fmt.Sprintf("fails on %d of the devices, which would be withheld: %v", f.Failed, f.Failure))
	}
	absent := f.AbsentPlaces(slices.Collect(maps.Keys(t.pools)), t.nodes.UnsortedList())
	warn(absent...)
	if f.Covered == 0 && len(f.Problems)+len(absent) == 0 {
		warn("no published device is in its pools and on its nodes")
	}
	warn(f.Emptying()...)
	warn(sets.List(t.harm[f.Name])...)

	var inUse int
	for pool, devices := range f.Matches {
		rule.Matches += len(devices)
		for _, device := range devices {
			if usage[census.PoolID{Driver: r.Driver, Name: pool}][device].InUse() {
				inUse++
			}
		}
	}
	evicts := f.Taint != nil && f.Taint.Effect == resourceapi.DeviceTaintEffectNoExecute
	if evicts && inUse > 0 {
		warn("evicts the pods that use its matches, unless their claims tolerate the taint")
	} else if evicts && usage == nil && rule.Matches > 0 {
		warn("evicts any pods that use its matches, and the claims could not be read")
	}
	if untried := Qualified(f.Untried); len(untried) > 0 {
		inUse += len(untried)
		doubt := "allocated but not published, so the match could not be tried: " + phrase.Some(untried)
		if evicts {
			warn("evicts the pods of any of these that it matches; they are " + doubt)
		} else {
			r.Notes = append(r.Notes, fmt.Sprintf("For rule %q, IN USE includes devices that are %s", f.Name, doubt))
		}
	}
	if usage != nil {
		rule.InUse = &inUse
	}
	r.Rules = append(r.Rules, rule)
}
