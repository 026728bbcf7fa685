package kubectl

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestOutputFormats(t *testing.T) {
	path := dump(t, node("a"), slice("a", 1, 1, x, tainted("y", "\x1b[2J\u009b")))
	for args, want := range map[string]string{
		"pools -o name":                                   "d.example/p\n",
		"pools --no-headers":                              "d.example  p  a  1/1  1  1  0  1  OK\n",
		"pools --no-headers -o wide":                      "d.example  p  a  1/1  1  1  0  1  OK  2  0  1\n",
		"pools -o jsonpath={.pools[*].free}":              "1",
		"pools -o go-template={{.total}}":                 "1",
		"-o name --driver d.example devices":              "a/x\na/y\n",
		"devices -o jsonpath={.devices[1].taints[0].key}": `\u001b[2J\u009b`,
	} {
		output, status := execute(t, "", append(strings.Fields(args), "-f", path)...)
		assert.Zero(t, status, args)
		assert.Equal(t, want, output, args)
	}
	output, _ := execute(t, "", "pools", "-o", "yaml", "-f", path)
	assert.Contains(t, output, "\n  slicesExpected: 1\n")
}

func TestAScriptGetsOnlyRows(t *testing.T) {
	var out, errOut strings.Builder
	args := []string{"pools", "--no-headers", "-f", dump(t, node("a"), slice("a", 1, 2, x))}
	assert.Equal(t, 1, Run(t.Context(), "", args, Streams{Out: &out, Err: &errOut}))
	assert.Equal(t, "d.example p a 1/2 0 0 0 0 Incomplete", words(out.String()))
	assert.Contains(t, errOut.String(), "should have 2 slices")
}

func TestTheCommandLineExplainsItself(t *testing.T) {
	for args, want := range map[string]string{
		"pool":                        `unknown command "pool"`,
		"pools -o xml":                "--output must be one of",
		"pools -o jsonpath={":         "error parsing jsonpath",
		"pools --nope":                "unknown flag: --nope",
		"pools -l a=b=c":              "--selector",
		"pools --expect -1":           "cannot be negative",
		"pools --wait -f x":           "needs a cluster",
		"pools":                       "load kubeconfig",
		"devices a --node b":          "either as an argument",
		"cordon gpu-0":                "must be NODE/DEVICE",
		"drain a/b --dry-run=yes":     "must be none, client or server",
		"rules":                       `"rules check"`,
		"rules check":                 "needs -f FILE",
		"rules check -f absent":       "open absent",
		"rules check -f - --slices -": "only one of",
		"rules check -f - --problems": "unknown flag",
	} {
		output, status := execute(t, "", append(strings.Fields(args), "--kubeconfig", "absent")...)
		assert.Contains(t, output, want)
		assert.Equal(t, 1, status, args)
	}
	for _, args := range []string{"", "help", "pools --help"} {
		output, status := execute(t, "", strings.Fields(args)...)
		assert.Zero(t, status)
		for _, flag := range []string{"--context", "--kubeconfig", "-s, --server", "--as ", "--token", "--request-timeout", "--proxy-url", "--username"} {
			assert.Contains(t, output, flag)
		}
	}
	output, _ := execute(t, "", "version")
	assert.Equal(t, "kubectl-slicekeeper v1.2.3\n", output)
}
