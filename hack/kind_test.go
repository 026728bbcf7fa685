//go:build unix

// Package hack tests the scripts in this directory.
package hack

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// standIn replaces docker, go and make. It notes its call, and acts on one that
// contains the text in FAIL or in TERMINATE.
const standIn = `#!/bin/sh
call="$(basename "$0") $*"
echo "$call" >>"$CALLS"
case $call in *"${TERMINATE:-no call}"*) kill -TERM $PPID ;; esac
case $call in *"${FAIL:-no call}"*) exit 7 ;; esac
`

// step finds what a call is for.
var step = regexp.MustCompile(`docker info|docker build|image/widgets|cmd/workload$|create cluster|load docker-image|realnode|test-integration|export logs|delete cluster`)

// outcome is what a run of kind.sh did.
type outcome struct {
	status       int
	output       string
	calls, steps []string
	// leftovers are the entries of its temporary directory.
	leftovers []os.DirEntry
}

// runKind runs the script in a directory, with nothing of the test's environment but the PATH.
func runKind(t *testing.T, dir string, env ...string) outcome {
	t.Helper()
	commands, temp, calls := t.TempDir(), t.TempDir(), filepath.Join(t.TempDir(), "calls")
	require.NoError(t, os.WriteFile(calls, nil, 0o600))
	for _, name := range []string{"docker", "go", "make"} {
		require.NoError(t, os.WriteFile(filepath.Join(commands, name), []byte(standIn), 0o700))
	}
	script, err := filepath.Abs("kind.sh")
	require.NoError(t, err)
	// This also tells go test that a cached result depends on the script.
	require.FileExists(t, script)

	command := exec.CommandContext(t.Context(), script)
	command.Dir = dir
	command.Env = slices.Concat(env, []string{"PATH=" + commands + ":" + os.Getenv("PATH"), "PWD=" + dir, "TMPDIR=" + temp, "CALLS=" + calls})
	output, err := command.CombinedOutput()
	require.NotNil(t, command.ProcessState, "%v", err)

	result := outcome{status: command.ProcessState.ExitCode(), output: string(output)}
	text, err := os.ReadFile(calls)
	require.NoError(t, err)
	for line := range strings.Lines(string(text)) {
		call := strings.TrimSpace(line)
		result.calls, result.steps = append(result.calls, call), append(result.steps, step.FindString(call))
	}
	result.leftovers, err = os.ReadDir(temp)
	require.NoError(t, err)
	return result
}

// call returns the first call for a step.
func (o outcome) call(t *testing.T, name string) string {
	t.Helper()
	require.Contains(t, o.steps, name)
	return o.calls[slices.Index(o.steps, name)]
}

func TestKindExportsLogsOfAFailedClusterAndThenDeletesIt(t *testing.T) {
	all := []string{"docker info", "docker build", "image/widgets", "docker build", "cmd/workload", "docker build", "create cluster", "load docker-image", "realnode", "test-integration"}
	upTo := func(last string, then ...string) []string {
		return slices.Concat(all[:slices.Index(all, last)+1], then)
	}
	for _, test := range []struct {
		env    string
		status int
		steps  []string
	}{
		{"FAIL=", 0, upTo("test-integration", "delete cluster")},
		{"FAIL=docker info", 1, upTo("docker info")},
		{"FAIL=docker build", 7, upTo("docker build")},
		{"FAIL=create cluster", 7, upTo("create cluster", "export logs", "delete cluster")},
		{"FAIL=realnode", 7, upTo("realnode", "export logs", "delete cluster")},
		{"FAIL=test-integration", 7, upTo("test-integration", "export logs", "delete cluster")},
		// No call of kind works, not even the export.
		{"FAIL=tool kind", 7, upTo("create cluster", "export logs", "delete cluster")},
		{"TERMINATE=realnode", 143, upTo("realnode", "export logs", "delete cluster")},
		{"KIND_CONFIG=missing.yaml", 1, nil},
	} {
		t.Run(test.env, func(t *testing.T) {
			run := runKind(t, t.TempDir(), test.env)
			assert.Equal(t, test.status, run.status, run.output)
			assert.Equal(t, test.steps, run.steps)
			assert.Empty(t, run.leftovers)
		})
	}
}

func TestKindKeepsTheClusterOnRequest(t *testing.T) {
	for fail, status := range map[string]int{"": 0, "realnode": 7} {
		run := runKind(t, t.TempDir(), "KEEP=1", "FAIL="+fail)
		assert.Equal(t, status, run.status)
		assert.NotContains(t, run.steps, "delete cluster")
		assert.Equal(t, status != 0, slices.Contains(run.steps, "export logs"))
		require.Len(t, run.leftovers, 1)
		assert.Contains(t, run.output, run.leftovers[0].Name()+"/kubeconfig")
		assert.Regexp(t, `kind delete cluster --name slicekeeper-\d+`, run.output)
	}
}

func TestKindTakesAnImageAndPathsOfTheCaller(t *testing.T) {
	dir := t.TempDir()
	assert.Regexp(t, `--config /.*/test/integration/kind.yaml --retain`, runKind(t, dir).call(t, "create cluster"))

	require.NoError(t, os.WriteFile(filepath.Join(dir, "one node.yaml"), nil, 0o600))
	run := runKind(t, dir, "KIND_IMAGE=node:dev", "KIND_CONFIG=one node.yaml", "KIND_LOGS=logs", "FAIL=realnode")
	assert.Contains(t, run.call(t, "create cluster"), "--config "+dir+"/one node.yaml --image node:dev")
	assert.Contains(t, run.call(t, "export logs"), "export logs "+dir+"/logs/slicekeeper-")
}
