package filter

import (
	"context"
	"errors"
	"fmt"
	"slices"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/slicekeeper/slicekeeper/internal/rules"
	"github.com/slicekeeper/slicekeeper/internal/rules/rulebook"
	"github.com/slicekeeper/slicekeeper/resourceslice"
)

// edition is the rules of all sources at one time. It implements rulebook.Edition.
type edition struct {
	node string
	// sources begins with the defaults.
	sources []source
	// survey is nil while a source is missing: with only the others, a device that
	// it withholds would be on offer.
	survey *rules.Survey
}

func (f *filter) newEdition(configMaps []source) edition {
	e := edition{node: f.options.NodeName, sources: slices.Concat([]source{{inForce: &f.defaults, newest: f.defaults}}, configMaps)}
	var lists []rules.Source
	for _, s := range e.sources {
		if s.inForce == nil {
			return e
		}
		lists = append(lists, *s.inForce)
	}
	e.survey = rules.NewSurvey(f.options.DriverName, lists...)
	return e
}

func (e edition) err() error {
	var errs []error
	for _, s := range e.sources {
		errs = append(errs, s.err())
	}
	return errors.Join(errs...)
}

func (e edition) filterFunc() resourceslice.FilterFunc {
	if e.survey == nil {
		return nil
	}
	return func(ctx context.Context, pool string, device *resourceapi.Device) (string, error) {
		return e.survey.Apply(ctx, rules.Place{Pool: pool, Node: ptr.Deref(device.NodeName, e.node), Held: rulebook.IsHeld(ctx)}, device)
	}
}

func (e edition) Holds(pool string) error {
	if e.survey == nil {
		return nil
	}
	return e.survey.Holds(pool, e.node)
}

func (e edition) Keep(pool string, devices sets.Set[string]) bool {
	return e.survey == nil || e.survey.Keep(pool, devices)
}

func (e edition) Report() (report rulebook.Report) {
	var findings []rules.Finding
	if e.survey != nil {
		findings = e.survey.Findings()
	}
	for i, s := range e.sources {
		if s.newest.Name == "" {
			continue
		}
		told := rulebook.Source{Name: s.newest.Name, ConfigMap: s.object, Err: s.newest.Err, Warnings: slices.Clone(s.newest.Warnings)}
		for _, f := range findings {
			if f.Source != told.Name || f.Err != nil {
				continue
			}
			told.Rules = append(told.Rules, rulebook.Rule{Name: f.Name, Action: f.Action, Matches: f.Matches, Emptying: f.Emptying()})
			for _, problem := range f.Problems {
				// The defaults are for all hardware that the driver knows, not just for this.
				if i > 0 || problem.Certain {
					told.Warnings = append(told.Warnings, fmt.Sprintf("rule %q: %s", f.Name, problem.Text))
				}
			}
		}
		report.Sources = append(report.Sources, told)
	}
	return report
}
