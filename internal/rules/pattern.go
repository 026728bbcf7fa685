package rules

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"
)

const (
	labelAlphabet = "abcdefghijklmnopqrstuvwxyz0123456789-"
	ownItems      = "make each name an item of the list"
)

// patternList is one of the fields that limit a rule by name.
type patternList struct {
	// noun is the singular of the field's name, and alphabet what such a name is made of.
	noun, alphabet string
	patterns       []string
}

func (s Spec) patternLists() []patternList {
	return []patternList{s.poolList(), s.nodeList(), s.deviceList()}
}

func (s Spec) poolList() patternList   { return patternList{"pool", labelAlphabet + "./", s.Pools} }
func (s Spec) nodeList() patternList   { return patternList{"node", labelAlphabet + ".", s.Nodes} }
func (s Spec) deviceList() patternList { return patternList{"device", labelAlphabet, s.Devices} }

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

// wellFormed is what names of all kinds have in common.
var wellFormed = regexp.MustCompile(`^[a-z0-9]+((-+|[./])[a-z0-9]+)*$`)

// hopeless finds the patterns that cannot do what they seem to.
func (l patternList) hopeless() (problems []Problem) {
	for _, pattern := range l.patterns {
		if len(problems) == maxListed {
			break
		}
		if cure := l.cure(pattern); cure != "" {
			problems = append(problems, Problem{Text: fmt.Sprintf("%q can match no %s: %s", pattern, l.noun, cure), Certain: true})
		} else if strings.Contains(pattern, "[!") {
			problems = append(problems, Problem{Text: fmt.Sprintf("%q matches what it seems to exclude: write [^ for [!", pattern), Certain: true})
		}
	}
	return problems
}

// cure returns nothing if some name fits a pattern.
func (l patternList) cure(pattern string) string {
	if strings.Contains(pattern, " ") {
		return ownItems
	}
	// Letters and digits come first in the alphabet, so if any name fits, this one does.
	var example []byte
	for _, atom := range atom.FindAllString(pattern, -1) {
		i := strings.Index(l.alphabet, atom)
		if i < 0 {
			i = strings.IndexFunc(l.alphabet, func(c rune) bool { return fits(atom, string(c)) })
		}
		switch {
		case i >= 0:
			example = append(example, l.alphabet[i])
		case strings.Contains(pattern, ","):
			return ownItems
		case pattern != strings.ToLower(pattern):
			return "names are in lower case"
		default:
			return fmt.Sprintf("no name has %q", atom)
		}
	}
	if !wellFormed.Match(example) {
		return "each part of a name begins and ends with a letter or digit, and * alone stands for any text"
	}
	return ""
}

// unused returns the patterns that could fit a name, but fit none of these.
func (l patternList) unused(names []string) (patterns []string) {
	for _, pattern := range l.patterns {
		if len(patterns) < maxListed && !slices.ContainsFunc(names, func(name string) bool { return fits(pattern, name) }) && l.cure(pattern) == "" {
			patterns = append(patterns, pattern)
		}
	}
	return patterns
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
