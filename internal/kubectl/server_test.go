package kubectl

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
)

const (
	slicesPath = "/apis/resource.k8s.io/v1/resourceslices"
	oneSlice   = `{"spec": {"driver": "d.example", "nodeName": "a",
		"pool": {"name": "p", "resourceSliceCount": 1}, "devices": [{"name": "x"}, {"name": "y"}, {"name": "z"}]}}`
)

// lists answers with the items for each path. It has the Node "a", and no DeviceTaintRules unless they are given.
func lists(items map[string]string) http.HandlerFunc {
	items["/api/v1/nodes"] = `{"metadata": {"name": "a"}}`
	items["/api/v1/events"] = ""
	items["/apis/resource.k8s.io/v1/resourceclaims"] = ""
	return func(w http.ResponseWriter, r *http.Request) {
		list, served := items[r.URL.Path]
		if !served {
			http.NotFound(w, r)
			return
		}
		var header string
		if strings.HasSuffix(r.URL.Path, "devicetaintrules") {
			header = `"apiVersion": "resource.k8s.io/v1alpha3", "kind": "DeviceTaintRuleList", `
		}
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, "{"+header+`"items": [`+list+`]}`)
	}
}

func executeOn(t *testing.T, handler http.HandlerFunc, args ...string) (output string, status int) {
	server := httptest.NewServer(handler)
	defer server.Close()
	return execute(t, "", append([]string{args[0], "--kubeconfig", os.DevNull, "--server", server.URL}, args[1:]...)...)
}

func TestADeviceTaintRuleThatSelectsByClassDoesNotTaintEverything(t *testing.T) {
	output, status := executeOn(t, lists(map[string]string{
		slicesPath: oneSlice,
		"/apis/resource.k8s.io/v1alpha3/devicetaintrules": `
			{"metadata": {"name": "name"}, "spec": {"deviceSelector": {"device": "x"}, "taint": {"effect": "NoSchedule"}}},
			{"metadata": {"name": "class"}, "spec": {"deviceSelector": {"deviceClassName": "c"}, "taint": {"effect": "NoSchedule"}}},
			{"metadata": {"name": "cel"}, "spec": {"deviceSelector": {"selectors": [{"cel": {"expression": "false"}}]}, "taint": {"effect": "NoSchedule"}}}`,
	}), "pools")
	assert.Zero(t, status)
	assert.Contains(t, words(output), "d.example p a 1/1 2 1 0 2 Unknown")
	assert.Contains(t, output, "Not checked: DeviceTaintRules that select by class or by CEL: class, cel")
}

func TestWithoutDeviceTaintRulesOnlyMaintenanceFails(t *testing.T) {
	server := lists(map[string]string{slicesPath: oneSlice})
	output, status := executeOn(t, server, "pools", "--strict")
	assert.Zero(t, status, output)
	for _, command := range []string{"cordon", "drain", "uncordon"} {
		output, status := executeOn(t, server, command, "a/x", "--dry-run")
		assert.Equal(t, 1, status)
		assert.Contains(t, output, "the cluster serves no DeviceTaintRules")
	}
}

func TestWaitOutlastsErrorsAndAnEmptyCluster(t *testing.T) {
	stages := []http.HandlerFunc{http.NotFound, lists(map[string]string{slicesPath: ""}), lists(map[string]string{slicesPath: oneSlice})}
	var looks atomic.Int32
	output, status := executeOn(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/apis/resource.k8s.io/v1/resourceclaims" { // Each look begins with it.
			looks.Add(1)
		}
		stages[looks.Load()-1](w, r)
	}, "pools", "--wait")
	assert.Zero(t, status)
	assert.Contains(t, words(output), "d.example p a 1/1 3 0 0 3 OK")

	output, status = executeOn(t, stages[1], "pools", "--wait", "--timeout", "50ms")
	assert.Equal(t, 1, status)
	assert.Contains(t, output, "has not passed within 50ms")
}

func TestCompletionOffersNamesFromTheCluster(t *testing.T) {
	for args, want := range map[string]string{
		"cordon a/":        "a/x\na/y\na/z\n:4\n",
		"devices a":        "a\n:4\n",
		"pools p":          "p\n:4\n",
		"pools --driver d": "d.example\n:4\n",
	} {
		output, _ := executeOn(t, lists(map[string]string{slicesPath: oneSlice}), append([]string{"__complete"}, strings.Fields(args)...)...)
		assert.True(t, strings.HasPrefix(output, want), output)
	}
}
