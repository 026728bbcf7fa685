package health

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// maxSources is far above the 16 taints that a device can have.
const maxSources = 256

const sourceSyntax = "must be 1 to 63 letters, digits, '-', '_' or '.', with a letter or digit at each end"

// Source is nodeplugin.HealthSource, which explains the fields.
type Source struct {
	Name            string
	TaintKey        string
	EndsWithProcess bool
	Timeout         time.Duration
}

// Sources is those that a driver declares. Without any, it may report as it likes.
type Sources []Source

// Validate checks the declarations.
func (s Sources) Validate(path *field.Path) (errs field.ErrorList) {
	if len(s) > maxSources {
		return field.ErrorList{field.TooMany(path, len(s), maxSources)}
	}
	for i, source := range s {
		at := path.Index(i)
		if !isSource(source.Name) {
			errs = append(errs, field.Invalid(at.Child("Name"), source.Name, sourceSyntax))
		}
		if _, duplicate := s[:i].find(source.Name); duplicate {
			errs = append(errs, field.Duplicate(at.Child("Name"), source.Name))
		}
		if problems := content.IsLabelKey(source.TaintKey); source.TaintKey != "" && len(problems) > 0 {
			errs = append(errs, field.Invalid(at.Child("TaintKey"), source.TaintKey, problems[0]))
		}
		if source.Timeout < 0 {
			errs = append(errs, field.Invalid(at.Child("Timeout"), source.Timeout.String(), "must not be negative"))
		}
	}
	return errs
}

func (s Sources) find(name string) (_ Source, declared bool) {
	i := slices.IndexFunc(s, func(source Source) bool { return source.Name == name })
	if i < 0 {
		return Source{}, false
	}
	return s[i], true
}

// saves reports whether the entries of a source outlast the process.
func (s Sources) saves(name string) bool {
	source, declared := s.find(name)
	return len(s) == 0 || declared && !source.EndsWithProcess
}

// rekeyed gives saved entries the taint keys that their sources have in this release.
func (s Sources) rekeyed(l Ledger) Ledger {
	if len(s) == 0 {
		return l
	}
	l.Entries = slices.Clone(l.Entries)
	for i, entry := range l.Entries {
		if source, declared := s.find(entry.Source); declared {
			l.Entries[i].TaintKey = source.TaintKey
		}
	}
	return l
}
