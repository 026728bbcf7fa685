package resourceslice_test

import (
	"net/http"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
)

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// clientThrough returns a client without a rate limit, for tests that handle raw requests or replies.
func clientThrough(transport roundTripper) kubernetes.Interface {
	return kubernetes.NewForConfigOrDie(&rest.Config{
		Transport:     transport,
		QPS:           -1,
		ContentConfig: rest.ContentConfig{ContentType: runtime.ContentTypeJSON},
	})
}
