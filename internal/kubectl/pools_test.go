package kubectl

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestADeviceTaintRuleThatSelectsByClassDoesNotTaintEverything(t *testing.T) {
	lists := map[string]string{
		"/apis/resource.k8s.io/v1/resourceslices": `{"spec": {"driver": "d.example", "nodeName": "a",
			"pool": {"name": "p", "resourceSliceCount": 1}, "devices": [{"name": "x"}, {"name": "y"}, {"name": "z"}]}}`,
		"/apis/resource.k8s.io/v1alpha3/devicetaintrules": `
			{"metadata": {"name": "name"}, "spec": {"deviceSelector": {"device": "x"}, "taint": {"effect": "NoSchedule"}}},
			{"metadata": {"name": "class"}, "spec": {"deviceSelector": {"deviceClassName": "c"}, "taint": {"effect": "NoSchedule"}}},
			{"metadata": {"name": "cel"}, "spec": {"deviceSelector": {"selectors": [{"cel": {"expression": "false"}}]}, "taint": {"effect": "NoSchedule"}}}`,
		"/apis/resource.k8s.io/v1/resourceclaims": "",
		"/api/v1/events": "",
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		items, served := lists[r.URL.Path]
		if !served {
			http.NotFound(w, r)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, `{"items": [`+items+`]}`)
	}))
	defer server.Close()

	output, status := execute(t, "", "pools", "--kubeconfig", os.DevNull, "--server", server.URL)
	assert.Zero(t, status)
	assert.Contains(t, strings.Join(strings.Fields(output), " "), "d.example p a 1/1 2 1 0 OK")
	assert.Contains(t, output, "Not checked: DeviceTaintRules that select by class or by CEL: class, cel")
}
