// Package probe answers the kubelet's HTTP probes.
package probe

import (
	"fmt"
	"net/http"
)

// Handler answers 200, or 503 with the error of the check.
func Handler(check func() error) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if err := check(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		_, _ = fmt.Fprintln(w, "ok")
	})
}
