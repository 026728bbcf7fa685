package rules

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"
)

const labelAlphabet = "abcdefghijklmnopqrstuvwxyz0123456789-"

// patternList is one of the fields that limit a rule by name.
type patternList struct {
	// noun is the singular of the field's name, and alphabet what such a name is made of.
	noun, alphabet string
	patterns       []string
}

func (s Spec) patternLists() []patternList {
	return []patternList{{"pool", labelAlphabet + "./", s.Pools}, {"node", labelAlphabet + ".", s.Nodes}, {"device", labelAlphabet, s.Devices}}
}

func (l patternList) validate() field.ErrorList {
	at := field.NewPath(l.noun + "s")
	if l.patterns != nil && len(l.patterns) == 0 {
		return field.ErrorList{field.Required(at, "an empty list could mean all or none: name one, or leave the list out")}
	}
	var errs field.ErrorList
	for i, pattern := range l.patterns {
		if malformed(pattern) {
			errs = append(errs, field.Invalid(at.Index(i), pattern, "must be a name or a pattern such as rack-*"))
		}
	}
	return errs
}

func malformed(pattern string) bool {
	_, err := path.Match(pattern, "")
	return err != nil || pattern == ""
}

// readable returns the patterns if all are well formed, and otherwise no limit.
func readable(patterns []string) []string {
	if slices.ContainsFunc(patterns, malformed) {
		return nil
	}
	return patterns
}

// atom is a part of a pattern that stands for one character, or a star.
var atom = regexp.MustCompile(`\[(\\.|[^\]\\])*\]|\\.|.`)

// hopeless finds the patterns that ask for a character which no name has.
func (l patternList) hopeless() (problems []Problem) {
	foreign := func(atom string) bool {
		return !strings.Contains(l.alphabet, atom) && !strings.ContainsFunc(l.alphabet, func(c rune) bool { return fits(atom, string(c)) })
	}
	for _, pattern := range l.patterns {
		atoms := atom.FindAllString(pattern, -1)
		i := slices.IndexFunc(atoms, foreign)
		if i < 0 || len(problems) == maxListed {
			continue
		}
		cure := fmt.Sprintf("no name has %q", atoms[i])
		if strings.ContainsAny(pattern, ", ") {
			cure = "make each name an item of the list"
		} else if pattern != strings.ToLower(pattern) {
			cure = "names are in lower case"
		}
		problems = append(problems, Problem{Text: fmt.Sprintf("%q can match no %s: %s", pattern, l.noun, cure), Certain: true})
	}
	return problems
}

// selects reports whether a name is within the limit that patterns set.
func selects(patterns []string, name string) bool {
	return len(patterns) == 0 || name != "" && slices.ContainsFunc(patterns, func(pattern string) bool { return fits(pattern, name) })
}

func fits(pattern, name string) bool {
	// To path.Match a slash is special. No name has a space.
	matched, _ := path.Match(strings.ReplaceAll(pattern, "/", " "), strings.ReplaceAll(name, "/", " "))
	return matched
}
