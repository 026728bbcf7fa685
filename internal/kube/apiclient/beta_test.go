package apiclient

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/slicekeeper/slicekeeper/internal/kube/listwatch"
)

// hangsUp serves one API version, and breaks every connection to that.
type hangsUp struct{ version string }

func (h hangsUp) RoundTrip(r *http.Request) (*http.Response, error) {
	if strings.Contains(r.URL.Path, "/"+h.version+"/") {
		return nil, io.EOF
	}
	return &http.Response{StatusCode: http.StatusNotFound, Body: http.NoBody}, nil
}

func TestAWatchThatNeverOpensIsAnErrorInEveryVersion(t *testing.T) {
	for _, version := range []string{"v1", "v1beta2", "v1beta1"} {
		t.Run(version, func(t *testing.T) {
			client := New(kubernetes.NewForConfigOrDie(&rest.Config{Transport: hangsUp{version}}), 1)
			err := listwatch.WatchError(client.Watch(t.Context(), metav1.ListOptions{}))
			assert.ErrorContains(t, err, "before the watch was open")
		})
	}
}
