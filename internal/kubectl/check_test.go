package kubectl

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	resourceapi "k8s.io/api/resource/v1"

	"github.com/slicekeeper/slicekeeper/internal/testcluster/fixture"
)

const (
	savedFile = "testdata/saved.yaml"
	blindSpot = "Only what is published or allocated was tried. " +
		"This check cannot see other devices that are already withheld, or attributes that are already hidden."
	index = `device.attributes["gpu.example.com"].index`
)

func check(t *testing.T, rules string, args ...string) (output string, status int) {
	return execute(t, rules, append([]string{"rules", "check", "-f", "-", "--slices", savedFile}, args...)...)
}

func withhold(match string) string {
	return "version: v1\nrules:\n- name: r\n  action: Withhold\n  match: " + match + "\n"
}

func TestACheckShowsMatchesAndWhatIsInUse(t *testing.T) {
	rules := withhold(index + " == 1")
	configMap := "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: c}\ndata:\n  rules.yaml: |\n    " + strings.ReplaceAll(rules, "\n", "\n    ")
	for _, text := range []string{
		rules, configMap, "\ufeff" + strings.ReplaceAll(configMap, "\n", "\r\n"),
		"---\n# Source: chart\n---\nkind: Role\n---\nkind: ConfigMap\ndata: {other: x}\n---\n" + configMap,
	} {
		output, status := check(t, text)
		assert.Zero(t, status)
		assert.Equal(t, `RULE  ACTION    MATCHES  IN USE  DEVICES
r     Withhold  2        1       gpu-a/gpu-1, gpu-b/gpu-1

warning: rule "r": withholds every device of pool "gpu-b"
`+blindSpot+"\n", output)
	}

	output, _ := check(t, rules, "-o", "json")
	assert.JSONEq(t, `{"source": "-", "driver": "gpu.example.com", "errors": [], "warnings": [], "notes": ["`+blindSpot+`"], "rules": [{
		"name": "r", "source": "-", "action": "Withhold", "matches": 2, "inUse": 1, "devices": {"gpu-a": ["gpu-1"], "gpu-b": ["gpu-1"]},
		"errors": [], "warnings": ["withholds every device of pool \"gpu-b\""]}]}`, output)
}

func TestACheckFailsOnlyOnAnError(t *testing.T) {
	for _, test := range []struct {
		rules, want string
		status      int
	}{
		{withhold(`device.attributes["gpu.example.com"].idnex == 1`), `error: rule "r": no device has "idnex"; did you mean "index"?`, 1},
		{withhold(index + ` == "1"`), `error: rule "r": index is an int, compared with a string`, 1},
		{withhold(index + ` > "1"`), `fails on 3 of the devices, which would be withheld: no such overload: index is an int`, 1},
		{withhold("! (" + index + " == 0)"), "single quotes", 1},
		{withhold(index+" == 0") + "  nodes: [GPU-A]", `"GPU-A" can match no node`, 1},
		{withhold(index+" == 0") + "- {name: broken}", "r     Withhold  1 ", 1},
		{withhold("'true'"), "say with --driver which driver the rules are for: gpu.example.com, net.example.com", 1},
		{withhold(`'{0: true}[` + index + `]'`), "fails on 2 of the devices, which would be withheld: no such key: 1", 1},
		{"kind: Role", "must have one ConfigMap with the key rules.yaml, and has 0", 1},
		{"\xff\xfe#\x00", "is not UTF-8", 1},
		{strings.Repeat(" ", 4<<20+1), "the limit is 4 MiB", 1},

		{"# nothing yet\n", "has no rules to try", 0},
		{withhold(index+" == 0") + "  nodes: [gpu-a]\n  pools: [gpu-b]", `warning: rule "r": no published device is in its pools and on its nodes`, 0},
		{withhold(index+" == 0") + "  nodes: [gpu-a, gup-b]", `warning: rule "r": nothing is published for a node called "gup-b"`, 0},
		{withhold(index+" == 0") + "  pools: [gpu-*, fabric]", `warning: rule "r": no published pool is called "fabric"`, 0},
		{withhold(`device.attributes["gpu.example.com"].hidden == 1`), `warning: rule "r": no device has "hidden"`, 0},
		{strings.Replace(withhold(index+" == 1"), "Withhold", "Taint", 1) + "  taint: {key: k, effect: NoExecute}", "evicts the pods", 0},
	} {
		output, status := check(t, test.rules)
		assert.Contains(t, output, test.want)
		assert.Equal(t, test.status, status, output)
	}
}

func TestABadSavedFileGetsAnErrorThatSaysWhy(t *testing.T) {
	content, err := os.ReadFile(savedFile)
	require.NoError(t, err)
	text, path := string(content), filepath.Join(t.TempDir(), "saved.yaml")
	for text, want := range map[string]string{
		strings.TrimSuffix(text, "kind: List\n"):           "has no ResourceSlices",
		strings.Replace(text, "80Gi", `"1e-999999999"`, 1): `ResourceSlice in line 12: a quantity has an exponent`,
		strings.Replace(text, "80Gi", "80GB", 1):           `ResourceSlice in line 12: quantities must match`,
		strings.Replace(text, "ResourceClaim", "Other", 1): "What is in use is not known",
	} {
		require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
		output, _ := check(t, withhold(index+" == 0"), "--slices", path)
		assert.Contains(t, output, want)
	}
}

func TestStrictFailsOnAWarning(t *testing.T) {
	_, status := check(t, withhold(index+" == 0"), "--strict")
	assert.Zero(t, status)
	_, status = check(t, withhold(index+" == 0")+"  nodes: [gup-a]", "--strict")
	assert.Equal(t, 1, status)
}

func TestStrictFailsIfTheHarmOfARuleCouldNotBeChecked(t *testing.T) {
	path := bareDump(t, slice("a", 1, 1, fixture.Device("x"), fixture.Device("y")))
	for rule, want := range map[string]string{
		"action: Taint, taint: {key: k, effect: NoExecute}":  `warning: rule "r": evicts any pods that use its matches`,
		"action: HideAttribute, attribute: model":            "warning: whether a DeviceClass reads a hidden attribute is not known",
		"action: Taint, taint: {key: k, effect: NoSchedule}": "",
	} {
		output, status := check(t, "version: v1\nrules: [{name: r, devices: [x], "+rule+"}]", "--strict", "--slices", path)
		assert.Contains(t, output, want)
		assert.Equal(t, want != "", status == 1, output)
	}
}

func TestALaterFileOverridesAnEarlierOne(t *testing.T) {
	path := filepath.Join(t.TempDir(), "later.yaml")
	for later, want := range map[string]string{
		withhold(index + " == 0"):                             "r Withhold 1 0 gpu-a/gpu-0 " + path,
		"version: v1\nrules: [{name: r, disabled: true}]":     "has no rules to try",
		"version: v1\nrules: [{name: other, disabled: true}]": "r Withhold 2 1 gpu-a/gpu-1, gpu-b/gpu-1 -",
	} {
		require.NoError(t, os.WriteFile(path, []byte(later), 0o600))
		output, status := check(t, withhold(index+" == 1"), "-f", path, "-o", "wide")
		assert.Zero(t, status)
		assert.Contains(t, words(output), want)
	}
}

func TestWhatAClaimHasCountsAlthoughItIsNotPublished(t *testing.T) {
	path := dump(t, slice("a", 1, 1, x), claim("c", "withheld"))
	const evict = "action: Taint, taint: {key: k, effect: NoExecute}"
	for rule, want := range map[string]string{
		"nodes: [a], devices: [withheld], " + evict:                     `r Taint 1 1 p/withheld warning: rule "r": evicts the pods that use its matches`,
		"match: 'device.attributes[device.driver].numa == 1', " + evict: `r Taint 0 1 <none> warning: rule "r": evicts the pods of any of these`,
		"devices: [x], " + evict:                                        "r Taint 1 0 p/x Only",
		"devices: [withheld], action: Withhold":                         "r Withhold 1 1 p/withheld Only",
	} {
		output, status := execute(t, "version: v1\nrules: [{name: r, "+rule+"}]", "rules", "check", "-", "--slices", path)
		assert.Zero(t, status)
		assert.Contains(t, words(output), want)
	}
}

func TestHidingWhatAClassReadsGetsAWarning(t *testing.T) {
	const a, hide = `device.attributes["d.example"]`, "version: v1\nrules: [{name: r, action: HideAttribute, attribute: d.example/model}]"
	for _, test := range []struct {
		selector, want string
		device         resourceapi.Device
	}{
		{a + `.model == "other"`, "leaves the pods of that class Pending on all nodes", x},
		{`cel.bind(d, ` + a + `, d["model"] != "")`, "Pending on all nodes", x},
		{a + `.model != ""`, "Pending on all nodes", resourceapi.Device{Name: "hidden-already"}},
		{"has(" + a + ".model)", "the class would lose devices", x},
		{`device.driver == "other" && ` + a + `.model == ""`, "", x},
		{a + `.serial != "model"`, "", x},
	} {
		class := &resourceapi.DeviceClass{}
		class.Name = "gpus"
		class.Spec.Selectors = []resourceapi.DeviceSelector{{CEL: &resourceapi.CELDeviceSelector{Expression: test.selector}}}
		output, _ := execute(t, hide, "rules", "check", "-", "--slices", dump(t, slice("a", 1, 1, test.device), class))
		assert.Equal(t, test.want != "", strings.Contains(output, `DeviceClass "gpus" reads`), test.selector)
		assert.Contains(t, output, test.want)
	}
	output, _ := execute(t, hide, "rules", "check", "-", "--slices", dump(t, slice("a", 1, 1, x)))
	assert.Contains(t, output, "whether a DeviceClass reads a hidden attribute is not known")
}

func TestNoEscapeGetsThroughAnError(t *testing.T) {
	hostile := resourceapi.Device{Name: "x", Attributes: map[resourceapi.QualifiedName]resourceapi.DeviceAttribute{"model": {StringValue: new("(\x1b[2J\nforged")}}}
	path := dump(t, slice("a", 1, 1, hostile))
	for _, rules := range []string{
		withhold(`"\e[31mtrue\nforged"`),
		withhold(`'"x".matches(device.attributes[device.driver].model)'`),
		withhold("'true'") + `  "\e[2J\nforged": 1`,
	} {
		output, status := execute(t, rules, "rules", "check", "-", "--slices", path)
		assert.Equal(t, 1, status)
		assert.NotContains(t, output, "\x1b")
		assert.NotContains(t, output, "\nforged")
	}
}
