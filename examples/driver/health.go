package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"k8s.io/klog/v2"

	"github.com/slicekeeper/slicekeeper/resourceslice"
)

// health collects what readiness depends on.
type health struct {
	mu sync.Mutex
	// check is what the mode needs besides publishing. It is nil while the driver starts.
	check func() error
	// controller is nil in a replica that stands by.
	controller *resourceslice.Controller
	scanErr    error
}

func (h *health) set(controller *resourceslice.Controller, check func() error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.controller, h.check = controller, check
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
	if h.controller == nil || onlyDegraded(h.controller.Status()) {
		return errors.Join(h.scanErr, h.check())
	}
	return errors.Join(h.scanErr, h.check(), h.controller.Ready(r))
}

// onlyDegraded reports whether all that can be published is. That has to count
// as ready, or one node with a withheld device would stall a rolling update.
func onlyDegraded(status resourceslice.Status) bool {
	degraded := false
	for _, pool := range status.Pools {
		if pool.State == resourceslice.StatePending || pool.State == resourceslice.StateFailed {
			return false
		}
		degraded = degraded || pool.State == resourceslice.StateDegraded
	}
	return degraded && status.Err == nil
}

// describe tells an administrator which devices are held back, and why.
func (h *health) describe() string {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.controller == nil {
		return "not publishing\n"
	}
	var text strings.Builder
	status := h.controller.Status()
	if err := errors.Join(status.Err, status.FilterErr); err != nil {
		fmt.Fprintln(&text, err)
	}
	for _, name := range slices.Sorted(maps.Keys(status.Pools)) {
		pool := status.Pools[name]
		fmt.Fprintf(&text, "%s: %s, %d of %d devices\n", name, pool.State, pool.DevicesPublished, pool.DevicesWanted)
		if pool.Err != nil {
			fmt.Fprintf(&text, "  %v\n", pool.Err)
		}
		for _, omission := range pool.Omitted {
			fmt.Fprintf(&text, "  %s: %s\n", omission.Device, omission.Reason)
		}
	}
	return text.String()
}

func serve(ctx context.Context, address string, h *health, registry *prometheus.Registry) (stop func(), err error) {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	// Liveness does not depend on the API server: a restart would not bring it back.
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /statusz", func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprint(w, h.describe()) })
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
