package filter

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slicekeeper/slicekeeper/internal/fixture"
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

func parseText(text string) ([]compiledRule, error) {
	return parse(&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "cm"}, Data: map[string]string{dataKey: text}})
}

func TestRulesAsPeopleSaveThemReadLikeCleanOnes(t *testing.T) {
	want, err := parseText(clean)
	require.NoError(t, err)
	for _, text := range []string{
		strings.ReplaceAll(clean, "\n", "\r\n"), "\ufeff" + clean, "---\n" + clean + "---\n",
		"# rules\n\n" + strings.ReplaceAll(clean, "\n", " # note\n\n"),
	} {
		got, err := parseText(text)
		require.NoError(t, err, "%q", text)
		require.Len(t, got, 2)
		assert.Equal(t, want[1].Rule, got[1].Rule)
	}
}

func TestMistakesAreReportedByConfigMapNameAndPosition(t *testing.T) {
	edit := func(old, replacement string) string { return strings.Replace(clean, old, replacement, 1) }
	const second, match = `rule "second" at rules.yaml line 6: `, `device.attributes["d.example"].numa == 0`
	nested := "[1,2,3,4,5,6,7,8,9,10]"
	for text, want := range map[string]string{
		"":                                     `version must be "v1"`,
		edit("v1", "v2") + "novel: 1":          `version must be "v1", not "v2"`,
		edit("  match", "\tmatch"):             "rules.yaml: yaml: line",
		edit("match", "matches"):               `rule "second" at line 7: field matches not found`,
		edit("== 0", "=="):                     second + "match: Invalid value: compilation failed: ERROR: <input>:1:39",
		edit(match, "1"):                       "must evaluate to bool",
		edit(match, `""`):                      second + "match: Required",
		edit("Taint", "taint"):                 second + "action: Unsupported",
		edit("NoSchedule", "No"):               second + "taint.effect",
		edit("second", "first"):                "name: Duplicate",
		clean + "  pools: ['[']":               second + "pools[0]",
		clean + "  nodes: []":                  second + "nodes: Required",
		clean + "  nodes:\n  # - a":            second + "nodes: Required",
		clean + "  attribute: x":               second + "attribute: Forbidden",
		clean + "-\n":                          "empty item",
		clean + "---\n" + clean:                "more than one YAML document",
		clean + strings.Repeat("- {}\n", 255):  "the limit is 256",
		edit(match, strings.Repeat("1", 11e3)): "longer than",
		edit(match, "'"+strings.Repeat(nested+".all(x, ", 7)+"true"+strings.Repeat(")", 7)+"'"): "too expensive",
	} {
		_, err := parseText(text)
		assert.ErrorContains(t, err, "ConfigMap ns/cm: ")
		assert.ErrorContains(t, err, want)
	}
	_, err := parse(&corev1.ConfigMap{Data: map[string]string{"rules.yml": clean}})
	assert.ErrorContains(t, err, `no key "rules.yaml"`)
}

func TestWhatRulesDoToADevice(t *testing.T) {
	const attributes = `device.attributes["d.example"]`
	withhold := func(match string) Rule { return Rule{Name: "r", Match: match, Action: ActionWithhold} }
	limited := func(pools, nodes []string) Rule {
		return Rule{Name: "r", Match: "true", Action: ActionWithhold, Pools: pools, Nodes: nodes}
	}
	taint := Rule{Name: "r", Match: attributes + `.serial == "sn-d"`, Action: ActionTaint, Taint: &Taint{Key: "k", Effect: "NoExecute"}}
	const untouched, withheld = "[firmware model numa peers serial shared] 0", `withheld by rule "r" from test`

	for name, test := range map[string]struct {
		rules []Rule
		want  string
	}{
		"attribute":                  {[]Rule{withhold(attributes + `.firmware.isLessThan(semver("2.0.0"))`)}, withheld},
		"capacity":                   {[]Rule{withhold(`device.capacity["d.example"].memory.isLessThan(quantity("1Ti"))`)}, withheld},
		"list":                       {[]Rule{withhold("2 in " + attributes + ".peers")}, withheld},
		"no match":                   {[]Rule{withhold(attributes + ".numa == 1")}, untouched},
		"missing attribute":          {[]Rule{withhold(attributes + ".absent == 1")}, untouched},
		"missing attribute, negated": {[]Rule{withhold(attributes + ".absent != 1")}, untouched},
		"missing domain":             {[]Rule{withhold(`device.attributes["other.example"].numa == 0`)}, untouched},
		"missing capacity":           {[]Rule{withhold(`device.capacity["d.example"].absent.isLessThan(quantity("1"))`)}, untouched},
		"asking for absence":         {[]Rule{withhold("!has(" + attributes + ".absent)")}, withheld},
		"any other failure":          {[]Rule{withhold(attributes + ".model > 1")}, `rule "r" from test failed: no such overload`},
		"this pool and node":         {[]Rule{limited([]string{"x", "rack-*"}, []string{"node"})}, withheld},
		"a star crosses slashes":     {[]Rule{limited([]string{"*"}, nil)}, withheld},
		"another pool":               {[]Rule{limited([]string{"x"}, nil)}, untouched},
		"another node":               {[]Rule{limited(nil, []string{"x"})}, untouched},
		"hidden but still seen":      {[]Rule{{Name: "a", Action: ActionHideAttribute, Attribute: "d.example/serial"}, taint}, "[firmware model numa peers shared] 1"},
	} {
		rules, err := compileAll(test.rules, "test", strconv.Itoa)
		require.NoError(t, err, name)
		device := fixture.Device("d")
		device.Attributes["peers"] = resourceapi.DeviceAttribute{IntValues: []int64{1, 2}}
		got, err := ruleSet{driver: "d.example", node: "node", rules: merge(rules)}.apply(t.Context(), "rack-1/a", &device)
		if err != nil {
			got = err.Error()
		} else if got == "" {
			got = fmt.Sprint(slices.Sorted(maps.Keys(device.Attributes)), len(device.Taints))
		}
		assert.Contains(t, got, test.want, name)
	}
}
