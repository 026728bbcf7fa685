// Package rulecheck tries filter rules on the devices of a cluster, before they are applied.
package rulecheck

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	resourceapi "k8s.io/api/resource/v1"

	"github.com/slicekeeper/slicekeeper/internal/kubectl/census"
	"github.com/slicekeeper/slicekeeper/internal/kubectl/phrase"
	"github.com/slicekeeper/slicekeeper/internal/kubectl/source"
	"github.com/slicekeeper/slicekeeper/internal/rules"
)

const blindSpot = "Only what is published or allocated was tried. " +
	"This check cannot see other devices that are already withheld, or attributes that are already hidden."

// Check tries layers of rules, of which later ones take precedence. It opens the
// cluster only if there are rules to try. The driver may be empty if it can be guessed.
func Check(ctx context.Context, layers []rules.Source, driver string, open func() (source.Source, error)) (*Report, error) {
	r := &Report{Driver: driver, Errors: []string{}, Warnings: []string{}, Rules: []Rule{}, Notes: []string{}}
	var names []string
	var mistakes []error
	for _, layer := range layers {
		names = append(names, layer.Name)
		r.Warnings = append(r.Warnings, layer.Warnings...)
		if layer.Err != nil {
			mistakes = append(mistakes, layer.Err)
			r.Errors = append(r.Errors, layer.Err.Error())
		}
	}
	r.Source = strings.Join(names, ", ")

	layers = disableBroken(layers)
	var inForce []*rules.Rule
	for _, finding := range rules.NewSurvey(driver, layers...).Findings() {
		inForce = append(inForce, finding.Rule)
	}
	if len(inForce) == 0 {
		return r, nil
	}
	from, err := open()
	if err == nil {
		err = r.try(ctx, from, layers, inForce)
	}
	if err != nil {
		return nil, errors.Join(append(mistakes, err)...)
	}
	return r, nil
}

// disableBroken lets the other rules be tried, but not one that a broken rule is meant to replace.
func disableBroken(layers []rules.Source) []rules.Source {
	layers = slices.Clone(layers)
	for i := range layers {
		layers[i].Rules = slices.Clone(layers[i].Rules)
		for j := range layers[i].Rules {
			rule := &layers[i].Rules[j]
			rule.Disabled = rule.Disabled || rule.Err != nil
		}
	}
	return layers
}

func (r *Report) try(ctx context.Context, from source.Source, layers []rules.Source, inForce []*rules.Rule) error {
	r.Notes = append(r.Notes, blindSpot)
	classes, err := r.readClasses(ctx, from, inForce)
	if err != nil {
		return err
	}
	usage, err := census.ReadUsage(ctx, from, r.Driver)
	if source.IsUnavailable(err) {
		r.Notes = append(r.Notes, "What is in use is not known: "+err.Error())
	} else if err != nil {
		return err
	}

	trials := map[string]*trial{}
	if r.Driver != "" && len(usage) > 0 { // Its claims may be all that is left of it.
		trials[r.Driver] = newTrial(r.Driver, layers, classes)
	}
	err = from.Slices(ctx, r.Driver, func(slice *resourceapi.ResourceSlice) {
		driver := slice.Spec.Driver
		if trials[driver] == nil {
			trials[driver] = newTrial(driver, layers, classes)
		}
		trials[driver].try(ctx, &slice.Spec)
	})
	if err != nil {
		return err
	}
	if r.Driver, err = chooseDriver(slices.Sorted(maps.Keys(trials)), r.Driver, inForce); err != nil {
		return err
	}

	t := trials[r.Driver]
	t.addUnpublished(r.Driver, usage)
	for _, finding := range t.survey.Findings() {
		r.add(finding, t, usage)
	}
	return nil
}

// readClasses reads them only for a rule that hides an attribute.
func (r *Report) readClasses(ctx context.Context, from source.Source, inForce []*rules.Rule) ([]rules.Class, error) {
	if !slices.ContainsFunc(inForce, func(rule *rules.Rule) bool { return rule.Action == rules.HideAttribute }) {
		return nil, nil
	}
	const unknown = "whether a DeviceClass reads a hidden attribute is not known: "
	var classes []rules.Class
	err := from.Classes(ctx, func(class *resourceapi.DeviceClass) {
		compiled, err := rules.CompileClass(class)
		if err != nil {
			r.Warnings = append(r.Warnings, unknown+err.Error())
			return
		}
		classes = append(classes, compiled)
	})
	if source.IsUnavailable(err) {
		r.Warnings = append(r.Warnings, unknown+err.Error())
		return nil, nil
	}
	return classes, err
}

// chooseDriver takes the only one there is, or the only one that the rules name.
func chooseDriver(drivers []string, asked string, inForce []*rules.Rule) (string, error) {
	named := slices.DeleteFunc(slices.Clone(drivers), func(driver string) bool {
		return !slices.ContainsFunc(inForce, func(rule *rules.Rule) bool {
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
	return "", fmt.Errorf("say with --driver which driver the rules are for: %s", phrase.Some(drivers))
}
