package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"k8s.io/klog/v2"
)

// health collects what readiness depends on.
type health struct {
	mu sync.Mutex
	// check is nil while the driver starts.
	check   func(*http.Request) error
	scanErr error
}

func (h *health) setCheck(check func(*http.Request) error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.check = check
}

func (h *health) setScanErr(err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.scanErr = err
}

func (h *health) ready(r *http.Request) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.check == nil {
		return errors.New("starting")
	}
	return errors.Join(h.scanErr, h.check(r))
}

func serve(ctx context.Context, address string, h *health, registry *prometheus.Registry) (stop func(), err error) {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	// Liveness does not depend on the API server: a restart would not bring it back.
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, r *http.Request) {
		if err := h.ready(r); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		_, _ = fmt.Fprintln(w, "ok")
	})

	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return nil, fmt.Errorf("-listen: %w", err)
	}
	klog.FromContext(ctx).Info("Serving HTTP", "address", listener.Addr().String())
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second}
	go func() {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			klog.FromContext(ctx).Error(err, "Serving HTTP failed")
		}
	}()
	return func() { _ = server.Close() }, nil
}
