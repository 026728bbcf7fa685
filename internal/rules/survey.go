package rules

import (
	"fmt"
	"maps"
	"slices"
	"sync"
	"unique"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/slicekeeper/slicekeeper/internal/pool/body"
)

// Survey applies rules, and remembers what each did to each device, so that
// telling about them takes no second run. It is safe for concurrent use.
type Survey struct {
	driver string
	rules  []Rule

	mu    sync.Mutex
	pools map[string]map[string]record
	// named has the devices of which only the name is known.
	named []namedDevice
	// findings is nil if a record has changed since they were worked out.
	findings []Finding
}

// kind is what many devices have in common.
type kind struct {
	shape shape
	// outcomes has a byte for each rule.
	outcomes string
}

type record struct {
	// subject stands for all that the rules can see of the device.
	subject body.Key
	kind    unique.Handle[kind]
	// errs is by the index of the rule.
	errs map[int]error
}

// Finding is what a rule does. It must not be changed.
type Finding struct {
	*Rule
	// Covered counts the devices in its pools and on its nodes.
	Covered int
	// Matches holds the names of devices, by pool.
	Matches map[string][]string
	// Untried holds, by pool, the devices from [Survey.AddByName] that only its match could rule out.
	Untried map[string][]string
	// Empties lists the pools of which it withholds every device, and
	// HelpsEmpty those of which it takes several rules to do that.
	Empties, HelpsEmpty []string
	// Failed counts the devices on which it fails, and Failure is the error for the first.
	Failed   int
	Failure  error
	Problems []Problem
}

// NewSurvey merges sources, of which later ones take precedence.
func NewSurvey(driver string, sources ...Source) *Survey {
	return &Survey{driver: driver, rules: merge(sources), pools: map[string]map[string]record{}}
}

func (s *Survey) recall(pool, device string) (record, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	r, known := s.pools[pool][device]
	return r, known
}

func (s *Survey) remember(pool, device string, r record) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.pools[pool] == nil {
		s.pools[pool] = map[string]record{}
	}
	if s.pools[pool][device].kind != r.kind {
		s.findings = nil
	}
	s.pools[pool][device] = r
}

// Keep forgets all but some devices of a pool, and reports whether the rules have seen each of those.
func (s *Survey) Keep(pool string, devices sets.Set[string]) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	records := s.pools[pool]
	for name := range records {
		if !devices.Has(name) {
			delete(records, name)
			s.findings = nil
		}
	}
	if len(records) == 0 {
		delete(s.pools, pool)
	}
	return len(records) == len(devices)
}

// Findings returns one for each rule that is not overridden or disabled, sorted by name.
func (s *Survey) Findings() []Finding {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.findings != nil {
		return s.findings
	}
	s.findings = make([]Finding, len(s.rules))
	for i := range s.rules {
		s.findings[i] = Finding{Rule: &s.rules[i], Matches: map[string][]string{}, Untried: map[string][]string{}}
	}
	kinds, named := sets.New[unique.Handle[kind]](), make([][]string, len(s.rules))
	for _, pool := range slices.Sorted(maps.Keys(s.pools)) {
		records := s.pools[pool]
		for _, device := range slices.Sorted(maps.Keys(records)) {
			r := records[device]
			kinds.Insert(r.kind)
			for i, result := range []byte(r.kind.Value().outcomes) {
				s.findings[i].count(pool, device, outcome(result), r.errs[i])
				if outcome(result) > otherDevice && s.rules[i].Devices != nil {
					named[i] = append(named[i], device)
				}
			}
		}
		noteEmptied(s.findings, pool, len(records))
	}
	for i := range s.findings {
		f := &s.findings[i]
		named[i] = append(named[i], f.countByName(s.named)...)
		f.Problems = slices.Concat(f.problems, f.absentDevices(named[i]), evidenceFor(i, s.driver, kinds).judge(f.Rule))
	}
	return s.findings
}

// noteEmptied blames the rules that leave a pool none of its devices.
func noteEmptied(findings []Finding, pool string, devices int) {
	var whole, partial []*Finding
	withheld := sets.New[string]()
	for i := range findings {
		switch f := &findings[i]; {
		case f.Action != Withhold || len(f.Matches[pool]) == 0:
		case len(f.Matches[pool]) == devices:
			whole = append(whole, f)
		default:
			partial = append(partial, f)
			withheld.Insert(f.Matches[pool]...)
		}
	}
	for _, f := range whole {
		f.Empties = append(f.Empties, pool)
	}
	if len(whole) == 0 && len(withheld) == devices {
		for _, f := range partial {
			f.HelpsEmpty = append(f.HelpsEmpty, pool)
		}
	}
}

// Emptying returns the warnings about pools that the rule leaves no device.
func (f *Finding) Emptying() (warnings []string) {
	warn := func(pools []string, suffix string) {
		if len(pools) > 1 {
			suffix = fmt.Sprintf(" and of %d more%s", len(pools)-1, suffix)
		}
		if len(pools) > 0 {
			warnings = append(warnings, fmt.Sprintf("withholds every device of pool %q%s", pools[0], suffix))
		}
	}
	warn(f.Empties, "")
	warn(f.HelpsEmpty, ", together with other rules")
	return warnings
}

func (f *Finding) count(pool, device string, result outcome, err error) {
	if result != elsewhere {
		f.Covered++
	}
	switch result {
	case matched:
		f.Matches[pool] = append(f.Matches[pool], device)
	case failed:
		if f.Failed++; f.Failure == nil {
			f.Failure = err
		}
	}
}
