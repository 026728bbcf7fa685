package rules

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const clean = `version: v1
rules:
- name: first
  action: HideAttribute
  attribute: serial
- name: second
  match: device.attributes["d.example"].numa == 0
  action: Taint
  taint: {key: k, effect: NoSchedule}
`

func configMap(text string) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "cm"}, Data: map[string]string{DataKey: text}}
}

func parseText(text string) ([]Rule, error) {
	source := FromConfigMap(configMap(text))
	return source.Rules, source.Err
}

func TestRulesAsPeopleSaveThemReadLikeCleanOnes(t *testing.T) {
	want, err := parseText(clean)
	require.NoError(t, err)
	for _, text := range []string{
		strings.ReplaceAll(clean, "\n", "\r\n"), "\ufeff" + clean, "---\n" + clean + "---\n",
		"# rules\n\n" + strings.ReplaceAll(clean, "\n", " # note ! \n\n"),
		"---\n# Source: chart\n---\n" + clean, strings.TrimPrefix(clean, "version: v1\n") + "version: v1\n",
		strings.Replace(clean, "Taint", "tAINT", 1), "%TAG ! tag:example.com,2026:\n---\n" + clean,
	} {
		got, err := parseText(text)
		require.NoError(t, err, "%q", text)
		require.Len(t, got, 2)
		assert.Equal(t, want[1].Spec, got[1].Spec)
	}
}

func TestMistakesAreReportedByConfigMapNameAndPosition(t *testing.T) {
	edit := func(old, replacement string) string { return strings.Replace(clean, old, replacement, 1) }
	const second, match = `rule "second" at rules.yaml line 6: `, `device.attributes["d.example"].numa == 0`
	nested := "[1,2,3,4,5,6,7,8,9,10]"
	for text, want := range map[string]string{
		"rules: []":              `version must be "v1"`,
		"- name: r":              `must have the fields "version" and "rules"`,
		edit("rules", "rule"):    `unknown field "rule" in line 3; did you mean "rules"?`,
		edit("key: k", "kye: k"): second + `unknown field "kye" in line 9; did you mean "key"?`,
		clean + "  devices: []":  second + "devices: Required",
		edit(match, `quantity("1e-999999999").isInteger()`): `the quantity "1e-999999999" has an exponent`,
		edit("v1", "v2") + "novel: 1":                       `version must be "v1", not "v2"`,
		edit("  match", "\tmatch"):                          "rules.yaml: yaml: line",
		edit("match", "matches"):                            second + `unknown field "matches" in line 7; did you mean "match"?`,
		edit("== 0", "=="):                                  second + "match: Invalid value: compilation failed: ERROR: <input>:1:39",
		edit(match, "1"):                                    "must evaluate to bool",
		edit(match, `""`):                                   second + "match: Required",
		edit("Taint", "Tant"):                               second + "action: Unsupported",
		edit("NoSchedule", "No"):                            second + "taint.effect",
		edit("second", "first"):                             "name: Duplicate",
		clean + "  pools: ['[']":                            second + "pools[0]",
		clean + "  nodes: []":                               second + "nodes: Required",
		clean + "  nodes:\n  # - a":                         second + "nodes: Required",
		clean + "  attribute: x":                            second + "attribute: Forbidden",
		clean + "-\n":                                       "empty item",
		clean + "---\n" + clean:                             "more than one YAML document",
		clean + strings.Repeat("- {}\n", 255):               "the limit is 256",
		edit(match, strings.Repeat("1", 11e3)):              "longer than",
		edit(match, "'"+strings.Repeat(nested+".all(x, ", 7)+"true"+strings.Repeat(")", 7)+"'"): "too expensive",
	} {
		_, err := parseText(text)
		assert.ErrorContains(t, err, "ConfigMap ns/cm: ")
		assert.ErrorContains(t, err, want)
	}
}

func TestAValueOfTheWrongKindIsExplainedWithoutGoTypes(t *testing.T) {
	for rules, want := range map[string]string{
		"{name: r}":                    "line 2: found fields in place of a list, with - before each rule",
		"[r]":                          "found `r` in place of the fields of a rule",
		"[{name: r, nodes: gpu-a}]":    "nodes: must be a list: write [gpu-a]",
		"[{name: r, pools: {p: q}}]":   "found fields in place of a list of names",
		"[{name: r, taint: sick}]":     "found `sick` in place of the fields key and effect",
		"[{name: r, attribute: [a]}]":  "found a list in place of text",
		"[{name: r, disabled: maybe}]": "found `maybe` in place of true or false",
	} {
		_, err := parseText("version: v1\nrules: " + rules)
		assert.ErrorContains(t, err, want)
	}
}

func TestAConfigMapWithoutTheKey(t *testing.T) {
	assert.NoError(t, FromConfigMap(&corev1.ConfigMap{}).Err, "the key is commented out with its rules")
	assert.ErrorContains(t, FromConfigMap(&corev1.ConfigMap{Data: map[string]string{"rules.yml": clean}}).Err, `no key "rules.yaml", but has "rules.yml"`)
	assert.ErrorContains(t, FromConfigMap(&corev1.ConfigMap{BinaryData: map[string][]byte{DataKey: {0xff}}}).Err, "save it as UTF-8")
}

func TestAnExponentThatDoesNotHangLoads(t *testing.T) {
	_, err := parseText(`{version: v1, rules: [{name: r, action: Withhold, match: 'quantity("1e-99999").isInteger()'}]}`)
	assert.NoError(t, err)
}

func TestAFileWithoutContentHasNoRules(t *testing.T) {
	for _, text := range []string{"", "\n", "# version: v1\n# rules: []\n", "---\n", "\ufeff", "version: v1\nrules:\n# - name: r\n"} {
		rules, err := parseText(text)
		assert.NoError(t, err, "%q", text)
		assert.Empty(t, rules, "%q", text)
	}
}

func TestANegationThatYAMLDropsIsAnError(t *testing.T) {
	const head, term = "version: v1\nrules:\n- name: r\n  action: Withhold\n  match: ", "(device.attributes[device.driver].index == 0)"
	for _, text := range []string{
		head + "! " + term, head + "!\t" + term, head + "\n    ! " + term, head + "!\r\n    " + term, head + "&a ! " + term,
		head + "! '" + term + "'", head + "!" + term, head + "!has(device.attributes.x.y)", head + `!has(device.attributes["d.example"].y)`,
		"\ufeff{version: v1, rules: [{name: r, action: Withhold, match: ! true}]}",
		"version: v1\nrules:\n- {name: a, disabled: true, match: &m ! true}\n- {name: b, action: Withhold, match: *m}",
	} {
		_, err := parseText(text)
		assert.ErrorContains(t, err, "put the expression in single quotes", "%q", text)
	}
	for _, match := range []string{"'! " + term + "'", "|\n    ! " + term, "true && ! " + term, "!!str true", "! true\n  disabled: true"} {
		_, err := parseText(head + match)
		assert.NoError(t, err, "%q", match)
	}
}

func TestTooManyRulesAreRefusedBeforeTheyAreRead(t *testing.T) {
	list := func(n int) string {
		return "version: v1\nrules:\n" + strings.Repeat("- {name: r, action: Withhold, match: 'true', node: [n]}\n", n)
	}
	rules, err := parseText(list(2560))
	assert.Empty(t, rules)
	assert.EqualError(t, err, "ConfigMap ns/cm: rules.yaml: 2560 rules are too many: the limit is 256")

	_, err = parseText(list(256))
	require.ErrorContains(t, err, "and 246 more rules")
	assert.Less(t, len(err.Error()), 2000)
}

func TestAliasesCannotMultiplyAFile(t *testing.T) {
	first := "- {name: r, action: Withhold, match: 'true', nodes: &all [" + strings.Repeat("n,", 10000) + "]}\n"
	_, err := parseText("version: v1\nrules:\n" + first + strings.Repeat("- {nodes: *all}\n", 255))
	assert.ErrorContains(t, err, "excessive aliasing")
}

func BenchmarkRefuse2560Rules(b *testing.B) {
	text := "version: v1\nrules:\n" + strings.Repeat("- {name: r, action: Withhold, match: 'true', node: [n]}\n", 2560)
	for b.Loop() {
		_, err := parseText(text)
		require.Error(b, err)
	}
}

func TestAMistakeIsConfinedOnlyByLimitsThatCanBeRead(t *testing.T) {
	for fields, want := range map[string]string{
		"nodes: [a], match: '1 +'":         "[] [a]",
		"pools: [p], nodes: [a], acton: x": "[p] [a]",
		"nodes: [a], match: ! true":        "[] [a]",
		"nodes: [a], taint: 3":             "[] [a]",
		"nodes: a":                         "[] [a]",
		"pools: p*, nodes: 'a, b'":         "[p*] []",
		"nodes: A":                         "",
		"nodes: ''":                        "",
		"pools: [p], nodes: [a, '[']":      "[p] []",
		"nodes: [a, [b]]":                  "",
		"nodes: []":                        "",
		"node: [a]":                        "",
		"devices: [d], acton: x":           "",
		"nodes: [a], nodes: [b]":           "",
		"nodes: [a]}, {name: also-bad":     "",
	} {
		source := FromFile("f", "version: v1\nrules: [{name: r, action: Withhold, "+fields+"}]")
		require.Error(t, source.Err, fields)
		if assert.Equal(t, want != "", source.Confined, fields) && source.Confined {
			assert.Equal(t, want, fmt.Sprint(source.Rules[0].Pools, source.Rules[0].Nodes), fields)
		}
	}
}

func TestASecondKeyGetsAWarning(t *testing.T) {
	both := configMap(clean)
	both.Data["more-rules.yaml"] = clean
	source := FromConfigMap(both)
	require.NoError(t, source.Err)
	assert.Equal(t, []string{`the key "more-rules.yaml" is ignored: only rules.yaml is read`}, source.Warnings)
}
