package rules

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/slicekeeper/slicekeeper/internal/testcluster/fixture"
)

const a = `device.attributes["d.example"]`

func TestWhatRulesDoToADevice(t *testing.T) {
	withhold := func(match string) Spec { return Spec{Name: "r", Match: match, Action: Withhold} }
	limited := func(pools, nodes []string) Spec {
		return Spec{Name: "r", Match: "true", Action: Withhold, Pools: pools, Nodes: nodes}
	}
	taint := Spec{Name: "r", Match: a + `.serial == "sn-d"`, Action: Taint, Taint: &TaintSpec{Key: "k", Effect: "NoExecute"}}
	const untouched, withheld = "[firmware model numa peers serial shared] 0", `withheld by rule "r" from test`

	for name, test := range map[string]struct {
		rules []Spec
		want  string
	}{
		"attribute":                              {[]Spec{withhold(a + `.firmware.isLessThan(semver("2.0.0"))`)}, withheld},
		"capacity":                               {[]Spec{withhold(`device.capacity["d.example"].memory.isLessThan(quantity("1Ti"))`)}, withheld},
		"list":                                   {[]Spec{withhold("2 in " + a + ".peers")}, withheld},
		"no match":                               {[]Spec{withhold(a + ".numa == 1")}, untouched},
		"missing attribute":                      {[]Spec{withhold(a + ".absent == 1")}, untouched},
		"missing attribute, negated":             {[]Spec{withhold(a + ".absent != 1")}, untouched},
		"missing domain":                         {[]Spec{withhold(`device.attributes["other.example"].numa == 0`)}, untouched},
		"missing capacity":                       {[]Spec{withhold(`device.capacity["d.example"].absent.isLessThan(quantity("1"))`)}, untouched},
		"asking for absence":                     {[]Spec{withhold("!has(" + a + ".absent)")}, withheld},
		"any other failure":                      {[]Spec{withhold(a + ".model > 1")}, `rule "r" from test failed: no such overload: model is a string, compared with an int`},
		"a failed call":                          {[]Spec{withhold(a + `.numa.startsWith("0")`)}, ": numa is an int"},
		"a key missing from its own map":         {[]Spec{withhold(`{"x": true}[` + a + ".model]")}, "failed: no such key: model-a"},
		"and from a bound one":                   {[]Spec{withhold(`cel.bind(m, {"x": 1}, m.numa == ` + a + ".numa)")}, "failed: no such key: numa"},
		"and from a query":                       {[]Spec{withhold(`url("https://a/?b=c").getQuery()["x"] == ["c"]`)}, "failed: no such key: x"},
		"a missing attribute as that key":        {[]Spec{withhold(`{"x": true}[` + a + ".absent]")}, untouched},
		"a missing attribute that its map names": {[]Spec{withhold(a + `[{"model-a": "absent"}[` + a + ".model]] == 1")}, untouched},
		"a missing attribute in a loop":          {[]Spec{withhold(`["x", "y"].exists(k, ` + a + "[k] == 1)")}, untouched},
		"an escape in an error":                  {[]Spec{withhold(`{"x": true}["\x1b[2J\n"]`)}, `no such key: \u001b[2J `},
		"by name":                                {[]Spec{{Name: "r", Devices: []string{"x", "d"}, Action: Withhold}}, withheld},
		"by another name":                        {[]Spec{{Name: "r", Devices: []string{"d-*"}, Action: Withhold}}, untouched},
		"by name and match":                      {[]Spec{{Name: "r", Devices: []string{"d"}, Match: "false", Action: Withhold}}, untouched},
		"this pool and node":                     {[]Spec{limited([]string{"x", "rack-*"}, []string{"node"})}, withheld},
		"a star crosses slashes":                 {[]Spec{limited([]string{"*"}, nil)}, withheld},
		"another pool":                           {[]Spec{limited([]string{"x"}, nil)}, untouched},
		"another node":                           {[]Spec{limited(nil, []string{"x"})}, untouched},
		"hidden but still seen":                  {[]Spec{{Name: "a", Action: HideAttribute, Attribute: "d.example/serial"}, taint}, "[firmware model numa peers shared] 1"},
	} {
		source := Compile("test", "rules", test.rules)
		require.NoError(t, source.Err, name)
		device := fixture.Device("d")
		device.Attributes["peers"] = resourceapi.DeviceAttribute{IntValues: []int64{1, 2}}
		got, err := NewSurvey("d.example", source).Apply(t.Context(), Place{Pool: "rack-1/a", Node: "node"}, &device)
		if err != nil {
			got = err.Error()
		} else if got == "" {
			got = fmt.Sprint(slices.Sorted(maps.Keys(device.Attributes)), len(device.Taints))
		}
		assert.Contains(t, got, test.want, name)
	}
}

// survey tries one rule on the devices d-0 and d-1 of pool p on node n. Only the first has "spare".
func survey(t *testing.T, rule string) *Survey {
	source := FromFile("f", "version: v1\nrules:\n- name: r\n  "+rule)
	require.NoError(t, source.Err, rule)
	s, devices := NewSurvey("d.example", source), fixture.Devices("d", 2)
	fixture.SetString(&devices[0], "spare", "yes")
	for i := range devices {
		devices[i].Attributes["index"] = resourceapi.DeviceAttribute{IntValue: new(int64(i))}
		devices[i].Attributes["peers"] = resourceapi.DeviceAttribute{IntValues: []int64{1, 2}}
		_, _ = s.Apply(t.Context(), Place{Pool: "p", Node: "n"}, &devices[i]) // The findings have any error.
	}
	return s
}

func TestRulesThatDoNotDoWhatWasMeantAreFound(t *testing.T) {
	match := func(expression string) string { return "action: Withhold\n  match: '" + expression + "'" }
	certain := func(text string) []Problem { return []Problem{{Text: text, Certain: true}} }
	const parts = "each part of a name begins and ends with a letter or digit, and * alone stands for any text"
	mismatch, typo := certain("index is an int, compared with a string"), certain(`no device has "idnex"; did you mean "index"?`)
	for _, test := range []struct {
		rule string
		want []Problem
	}{
		{match(a + `.index == "1"`), mismatch},
		{match(a + `.index != "1"`), mismatch},
		{match(`"1" == device.attributes[device.driver]["index"]`), mismatch},
		{match(a + `.index in ["1", "2"]`), mismatch},
		{match(a + `.?index.orValue("") == "1"`), mismatch},
		{match(`cel.bind(x, ` + a + `, x.index == "1")`), mismatch},
		{match(`["1"].exists(i, ` + a + `.index == i)`), mismatch},
		{match(a + `.firmware == "1.2.3"`), certain("firmware is a version, compared with a string")},
		{match(a + `.shared == "false"`), certain("shared is a bool, compared with a string")},
		{match(a + `.model == semver("1.0.0")`), certain("model is a string, compared with a version")},
		{match(a + `.index == quantity("1")`), certain("index is an int, compared with a quantity")},
		{match(a + `.index == [1]`), certain("index is an int, compared with a list of ints")},
		{match(a + `.index.includes("1")`), mismatch},
		{match(a + `.peers == 1`), certain("peers is a list of ints, compared with an int")},
		{match(a + `.peers != ["1"]`), certain("peers is a list of ints, compared with a list of strings")},
		{match(`!` + a + `.peers.includes("1")`), certain("each item of peers is an int, compared with a string")},
		{match(`[1] in ` + a + `.peers`), certain("each item of peers is an int, compared with a list of ints")},
		{match(`"1" in ` + a + `.peers`), certain("each item of peers is an int, compared with a string")},
		{match(a + `.idnex == 1 || ` + a + `.idnex == 2`), typo},
		{match(`!has(` + a + `.idnex)`), typo},
		{match(`!("idnex" in ` + a + `)`), typo},
		{match(a + `.memory == 1`), certain(`no device has "memory"; did you mean device.capacity["d.example"].memory?`)},
		{match(`device.attributes["d.exmaple"].index == 1`), certain(`no device has "d.exmaple/index"; did you mean ` + a + `.index?`)},
		{match(a + `.colour == 1`), []Problem{{Text: `no device has "colour"`}}},
		{"action: HideAttribute\n  attribute: Serial", certain(`no device has "Serial"; did you mean "serial"?`)},
		{"action: HideAttribute\n  attribute: serial\n  match: !has(x)", certain("the start of match is lost: " + quoteIt)},
		{match("true") + "\n  nodes: [GPU-A]", certain(`"GPU-A" can match no node: names are in lower case`)},
		{match("true") + "\n  nodes:\n  - gpu-a, gpu-b", certain(`"gpu-a, gpu-b" can match no node: make each name an item of the list`)},
		{match("true") + "\n  pools: ['rack_*']", certain(`"rack_*" can match no pool: no name has "_"`)},
		{match("true") + "\n  nodes: ['n[A-C]']", certain(`"n[A-C]" can match no node: names are in lower case`)},
		{match("true") + "\n  pools: [p q]", certain(`"p q" can match no pool: make each name an item of the list`)},
		{match("true") + "\n  nodes: [gpu-.*]", certain(`"gpu-.*" can match no node: ` + parts)},
		{match("true") + "\n  pools: [fabric/]", certain(`"fabric/" can match no pool: ` + parts)},
		{match("true") + "\n  nodes: ['[!n]']", certain(`"[!n]" matches what it seems to exclude: write [^ for [!`)},
		{match("true") + "\n  nodes:\n  - ! n", certain("nodes cannot exclude a name: YAML drops the !")},
		{match("true") + "\n  pools: ! [p]", certain("pools cannot exclude a name: YAML drops the !")},
		{"action: Withhold\n  devices: [!d-0, d-1]", certain("devices cannot exclude a name: YAML drops the !")},
		{"action: Withhold\n  devices: [D-0]", certain(`"D-0" can match no device: names are in lower case`)},
		{"action: Withhold\n  devices: [d-0, d-9]", []Problem{{Text: `no device is called "d-9"`}}},

		{match(a + `.index == 1 || ` + a + `.index < 1.5`), nil},
		{match(a + `.spare == "yes"`), nil},
		{match(a + `.peers.includes(1) && 2 in ` + a + `.peers && ` + a + `.peers == [1, 2] && ` + a + `.index.includes(1)`), nil},
		{match(`has(` + a + `.index) == true`), nil},
		{match(`has(` + a + `.colour) && ` + a + `.colour == 1`), nil},
		{match(a + `.model == "other" && ` + a + `.colour == 1`), nil},
		{match(`[{"index": "1"}].exists(device, device.index == "1")`), nil},
		{match(a+`.idnex == 1`) + "\n  nodes: [other]", nil},
		{match("true") + "\n  pools: ['a/b.[0-9]?-*', '[^x]', '*', 'a--[0,1]', !!str 1]", nil},
		{match(`"colour" in ` + a), nil},
	} {
		assert.Equal(t, test.want, survey(t, test.rule).Findings()[0].Problems, test.rule)
	}
}

func TestFindingsFollowThePool(t *testing.T) {
	s := survey(t, "action: Withhold\n  devices: [d-0]")
	assert.Equal(t, map[string][]string{"p": {"d-0"}}, s.Findings()[0].Matches)
	assert.Empty(t, s.Findings()[0].Empties)

	assert.True(t, s.Keep("p", sets.New("d-0")))
	assert.Equal(t, []string{"p"}, s.Findings()[0].Empties)

	assert.False(t, s.Keep("p", sets.New("unseen")))
	assert.Empty(t, s.Findings()[0].Matches)
}

func TestOnlyAChangeThatRulesCanSeeIsMatchedAgain(t *testing.T) {
	s := NewSurvey("d.example", FromFile("f", `{version: v1, rules: [{name: r, action: Withhold, match: '`+a+`.model == "bad"'}]}`))
	device := fixture.Device("d")
	withheld := func() bool {
		reason, err := s.Apply(t.Context(), Place{Pool: "p"}, device.DeepCopy())
		require.NoError(t, err)
		return reason != ""
	}
	assert.False(t, withheld())
	fixture.SetString(&device, "model", "bad")
	assert.True(t, withheld())

	s.rules[0].Devices = []string{"another"} // So that a second match would show.
	device.Taints = []resourceapi.DeviceTaint{fixture.Unhealthy}
	assert.True(t, withheld())
}

func TestABrokenRuleFailsOnTheDevicesThatItIsMeantFor(t *testing.T) {
	s := NewSurvey("d.example", FromFile("f", `{version: v1, rules: [
  {name: r, action: Withhold, match: "true", nodes: [b]}, {name: r, action: Withhold, match: "true", nodes: [a]}]}`))
	apply := func(node string) string {
		return fmt.Sprint(s.Apply(t.Context(), Place{Pool: "p", Node: node}, new(fixture.Device("d"))))
	}
	assert.Contains(t, apply("a"), "name: Duplicate")
	assert.Contains(t, apply("b"), "withheld by rule")
	assert.Equal(t, "<nil>", apply("c"))
}
