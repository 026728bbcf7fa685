package rules

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	corev1 "k8s.io/api/core/v1"

	"github.com/slicekeeper/slicekeeper/internal/rules/yamldoc"
)

const (
	// DataKey is where a ConfigMap has its rules.
	DataKey       = "rules.yaml"
	formatVersion = "v1"
	quoteIt       = "YAML takes a leading ! for a tag and drops it, so put the expression in single quotes"
)

// document leaves rules as nodes: they know their line, and a mistake in one
// does not keep the others from being read.
type document struct {
	Version string               `yaml:"version"`
	Rules   []yaml.Node          `yaml:"rules"`
	Unknown map[string]yaml.Node `yaml:",inline"`
}

// FromConfigMap reads the rules in a ConfigMap.
func FromConfigMap(configMap *corev1.ConfigMap) Source {
	name := "ConfigMap " + strings.TrimPrefix(configMap.Namespace+"/"+configMap.Name, "/")
	keys := slices.AppendSeq(slices.Collect(maps.Keys(configMap.Data)), maps.Keys(configMap.BinaryData))
	slices.Sort(keys)
	text, ok := configMap.Data[DataKey]
	switch {
	// No key at all is what is left when the rules are commented out together with theirs.
	case ok || len(keys) == 0:
	case slices.Contains(keys, DataKey):
		return rejected(name, fmt.Errorf("%s is in binaryData: save it as UTF-8, and put it in data", DataKey))
	default:
		return rejected(name, fmt.Errorf("data has no key %q, but has %q", DataKey, keys[0]))
	}
	s := parse(name, DataKey+" ", text)
	for _, key := range keys {
		if key != DataKey && len(s.Warnings) < maxListed {
			s.Warnings = append(s.Warnings, fmt.Sprintf("the key %q is ignored: only %s is read", key, DataKey))
		}
	}
	return s
}

// FromFile reads rules that are not yet in a ConfigMap.
func FromFile(name, text string) Source { return parse(name, "", text) }

var (
	// leadingTag is an unquoted expression that begins with a negation.
	leadingTag = regexp.MustCompile(`match:\s+!`)
	// bareTag is the one tag that the parser drops without a trace. A directive has to stay as it is.
	bareTag = regexp.MustCompile(`(?m)^%TAG\s.*|!\s`)
)

// parse reads a source. Key says where in it the text is, ending in a space.
func parse(name, key, text string) Source {
	doc, err := readDocument(text)
	if err != nil {
		if key != "" {
			err = fmt.Errorf("%s: %w", DataKey, err)
		}
		return rejected(name, err)
	}
	// With a name, such a tag stays in the tree, and nothing else changes shape.
	tagged := doc
	if bareTag.MatchString(text) {
		if tagged, err = readDocument(bareTag.ReplaceAllStringFunc(text, nameTag)); err != nil || len(tagged.Rules) != len(doc.Rules) {
			return rejected(name, errors.New(quoteIt))
		}
	}

	s := Source{Name: name}
	for i := range doc.Rules {
		spec, err := readRule(&doc.Rules[i])
		inverted, cut := matchTag(&tagged.Rules[i])
		if err == nil && inverted && !spec.Disabled {
			err = errors.New("match: " + quoteIt)
		}
		rule := s.add(spec, fmt.Sprintf("%sline %d", key, doc.Rules[i].Line), err)
		rule.problems = append(rule.problems, negatedLimits(&tagged.Rules[i])...)
		switch {
		case cut && rule.Err != nil:
			rule.Err = fmt.Errorf("%w; %s", rule.Err, quoteIt)
		case cut:
			rule.problems = append(rule.problems, Problem{Text: "the start of match is lost: " + quoteIt, Certain: true})
		}
	}
	return s.concluded()
}

const negationTag = "!not"

func nameTag(found string) string {
	if space, isTag := strings.CutPrefix(found, "!"); isTag {
		return negationTag + space
	}
	return found
}

// matchTag tells what YAML has taken from the start of a rule's match: just the
// negation, or a whole term such as !has(x).
func matchTag(rule *yaml.Node) (inverted, cut bool) {
	var written struct{ Match yaml.Node }
	_ = rule.Decode(&written) // readRule reports what is wrong.
	match := cmp.Or(written.Match.Alias, &written.Match)
	inverted = match.Tag == negationTag
	return inverted, !inverted && lostStart(match)
}

// lostStart reports whether a value begins with a ! that is not meant as one of YAML's own tags.
func lostStart(node *yaml.Node) bool {
	return node.Style&yaml.TaggedStyle != 0 && !strings.HasPrefix(node.ShortTag(), "!!")
}

// limit is one of a rule's lists of names, as it is written.
type limit struct {
	field string
	node  *yaml.Node
}

// limitsOf has the order of [Spec.patternLists].
func limitsOf(rule *yaml.Node) []limit {
	var written struct{ Pools, Nodes, Devices yaml.Node }
	_ = rule.Decode(&written) // readRule reports what is wrong.
	return []limit{{"pools", &written.Pools}, {"nodes", &written.Nodes}, {"devices", &written.Devices}}
}

// negatedLimits finds the lists that try to exclude a name, and so include it.
func negatedLimits(rule *yaml.Node) (problems []Problem) {
	for _, l := range limitsOf(rule) {
		if list := cmp.Or(l.node.Alias, l.node); lostStart(list) || slices.ContainsFunc(list.Content, lostStart) {
			problems = append(problems, Problem{Text: l.field + " cannot exclude a name: YAML drops the !", Certain: true})
		}
	}
	return problems
}

func readDocument(text string) (document, error) {
	roots, err := yamldoc.Split(text)
	switch {
	case err != nil && leadingTag.MatchString(text):
		return document{}, fmt.Errorf("%w; %s", err, quoteIt)
	case err != nil || len(roots) == 0:
		return document{}, err
	case len(roots) > 1:
		return document{}, errors.New("has more than one YAML document; put all rules in one list")
	case roots[0].Kind != yaml.MappingNode:
		return document{}, fmt.Errorf(`line %d: must have the fields "version" and "rules"`, roots[0].Line)
	}

	var doc document
	if err := roots[0].Decode(&doc); err != nil {
		return document{}, complaints(err)
	}
	switch {
	case doc.Version != formatVersion:
		return document{}, fmt.Errorf("version must be %q, not %q", formatVersion, doc.Version)
	case slices.ContainsFunc(doc.Rules, func(rule yaml.Node) bool { return rule.ShortTag() == "!!null" }):
		return document{}, errors.New("the list of rules has an empty item")
	}
	if err := cmp.Or(checkCount(len(doc.Rules)), unknownFields(doc.Unknown, "version", "rules")); err != nil {
		return document{}, err
	}
	// The decoder bounds what aliases expand to, but only within one call.
	var all struct{ Rules []Spec }
	err = roots[0].Decode(&all)
	if _, aboutOneRule := errors.AsType[*yaml.TypeError](err); aboutOneRule {
		err = nil
	}
	return doc, err
}

// readRule returns as much of a rule as it can, even with an error.
func readRule(node *yaml.Node) (Spec, error) {
	var spec Spec
	err := complaints(node.Decode(&spec))
	lists := []*[]string{&spec.Pools, &spec.Nodes, &spec.Devices}
	for i, l := range limitsOf(node) {
		switch list := lists[i]; {
		case l.node.IsZero():
		case l.node.ShortTag() == "!!null":
			// All items are commented out. As an absent list, it would widen the rule to everything.
			*list = []string{}
		case l.node.Kind == yaml.ScalarNode:
			err = fmt.Errorf("%s: must be a list: write [%s]", l.field, l.node.Value)
			// One name without its brackets still says what the rule is meant for.
			if *list = []string{l.node.Value}; spec.patternLists()[i].hopeless() != nil {
				*list = nil
			}
		case l.node.Decode(new([]string)) != nil:
			// The rule is rejected, and a part of the list would confine it too narrowly.
			*list = nil
		}
	}

	err = cmp.Or(err, unknownFields(spec.Unknown, "name", "disabled", "match", "pools", "nodes", "devices", "action", "taint", "attribute"))
	if spec.Taint != nil {
		err = cmp.Or(err, unknownFields(spec.Taint.Unknown, "key", "value", "effect"))
	}
	return spec, err
}

func unknownFields(fields map[string]yaml.Node, known ...string) error {
	if len(fields) == 0 {
		return nil
	}
	name := slices.Min(slices.Collect(maps.Keys(fields)))
	return fmt.Errorf("unknown field %q in line %d%s", name, fields[name].Line, didYouMean(name, known))
}

// plainWords replaces the decoder's names for YAML's types and for ours.
var plainWords = strings.NewReplacer(
	"cannot unmarshal", "found", "!!map", "fields", "!!seq", "a list", "!!str ", "", "!!int ", "", "!!float ", "", "!!bool ", "",
	"into []yaml.Node", "in place of a list, with - before each rule",
	"into []string", "in place of a list of names",
	"into rules.Spec", "in place of the fields of a rule",
	"into rules.TaintSpec", "in place of the fields key and effect",
	"into string", "in place of text",
	"into v1.DeviceTaintEffect", "in place of one effect",
	"into bool", "in place of true or false",
)

// complaints puts the first few of the decoder's into one line.
func complaints(err error) error {
	if all, ok := errors.AsType[*yaml.TypeError](err); ok {
		return errors.New(plainWords.Replace(strings.Join(all.Errors[:min(len(all.Errors), maxListed)], "; ")))
	}
	return err
}
