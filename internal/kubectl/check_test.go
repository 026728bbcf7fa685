package kubectl

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	savedFile = "testdata/saved.yaml"
	index     = `device.attributes["gpu.example.com"].index`
)

func execute(t *testing.T, stdin string, args ...string) (output string, status int) {
	var out strings.Builder
	status = Run(t.Context(), "v1.2.3", args, Streams{In: strings.NewReader(stdin), Out: &out, Err: &out})
	return out.String(), status
}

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
		"name": "r", "action": "Withhold", "matches": 2, "inUse": 1, "devices": {"gpu-a": ["gpu-1"], "gpu-b": ["gpu-1"]},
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
		{"kind: Role", "must have one ConfigMap with the key rules.yaml, and has 0", 1},
		{"\xff\xfe#\x00", "is not UTF-8", 1},
		{strings.Repeat(" ", maxRulesFile+1), "the limit is 4 MiB", 1},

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
		strings.Replace(text, "80Gi", `"1e-999999999"`, 1): `ResourceSlice in line 12: the quantity "1e-999999999" has an exponent`,
		strings.Replace(text, "80Gi", "80GB", 1):           `ResourceSlice in line 12: "80GB" is not a quantity`,
		strings.Replace(text, "ResourceClaim", "Other", 1): "What is in use is not known",
	} {
		require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
		output, _ := check(t, withhold(index+" == 0"), "--slices", path)
		assert.Contains(t, output, want)
	}
}

func TestASavedFileIsReadOnlyAsFarAsRulesSeeIt(t *testing.T) {
	content, err := os.ReadFile(savedFile)
	require.NoError(t, err)
	path := filepath.Join(t.TempDir(), "saved.yaml")
	for old, replacement := range map[string]string{
		"name: gpu-0,": `name: gpu-0, taints: [{key: commit, value: "12e4567890", effect: None}],`,
		"value: 80Gi":  `value: 80Gi, requestPolicy: {validValues: ["1e-999999999"]}`,
	} {
		require.NoError(t, os.WriteFile(path, []byte(strings.Replace(string(content), old, replacement, 1)), 0o600))
		output, status := check(t, withhold(`device.capacity["gpu.example.com"].memory == quantity("80Gi")`), "--slices", path)
		assert.Zero(t, status)
		assert.Contains(t, output, "gpu-a/gpu-0")
	}
}

func TestTheCommandLineExplainsItself(t *testing.T) {
	for args, want := range map[string]string{
		"pool":                        `unknown command "pool"`,
		"pools -o xml":                "--output must be one of",
		"pools --nope":                "unknown flag: --nope",
		"pools -f x":                  "unknown shorthand flag",
		"pools --kubeconfig absent":   "load kubeconfig",
		"rules check":                 "needs -f FILE",
		"rules check -f absent":       "open absent",
		"rules check -f - --slices -": "only one of",
		"rules check -f - --problems": "unknown flag",
	} {
		output, status := execute(t, "", strings.Fields(args)...)
		assert.Contains(t, output, want)
		assert.Equal(t, 1, status, args)
	}
	for _, args := range []string{"", "help", "pools --help"} {
		output, status := execute(t, "", strings.Fields(args)...)
		assert.Zero(t, status)
		for _, flag := range []string{"--context", "--kubeconfig", "-s, --server", "--as ", "--token", "--request-timeout", "--proxy-url"} {
			assert.Contains(t, output, flag)
		}
	}
}
