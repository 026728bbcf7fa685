package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"slices"
	"time"

	"k8s.io/klog/v2"
)

// serve answers HTTP requests until ctx ends.
func (d *driver) serve(ctx context.Context, live, ready http.Handler) error {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", d.metrics)
	mux.Handle("GET /healthz", live)
	mux.HandleFunc("GET /statusz", d.describe)
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, r *http.Request) {
		if err := d.scanErr.Load(); err != nil && *err != nil {
			http.Error(w, (*err).Error(), http.StatusServiceUnavailable)
			return
		}
		ready.ServeHTTP(w, r)
	})

	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", d.listen)
	if err != nil {
		return fmt.Errorf("-listen: %w", err)
	}
	klog.FromContext(ctx).Info("Serving HTTP", "address", listener.Addr().String())
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second}
	context.AfterFunc(ctx, func() { _ = server.Close() })
	go func() {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			klog.FromContext(ctx).Error(err, "Serving HTTP failed")
		}
	}()
	return nil
}

// describe tells an administrator which devices are held back, and why.
func (d *driver) describe(w http.ResponseWriter, _ *http.Request) {
	controller := d.controller.Load()
	if controller == nil {
		_, _ = fmt.Fprintln(w, "not publishing")
		return
	}
	status := controller.Status()
	if err := errors.Join(status.Err, status.FilterErr); err != nil {
		_, _ = fmt.Fprintln(w, err)
	}
	for _, name := range slices.Sorted(maps.Keys(status.Pools)) {
		pool := status.Pools[name]
		_, _ = fmt.Fprintf(w, "%s: %s, %d of %d devices\n", name, pool.State, pool.DevicesPublished, pool.DevicesWanted)
		if pool.Err != nil {
			_, _ = fmt.Fprintf(w, "  %v\n", pool.Err)
		}
		for _, omission := range pool.Omitted {
			_, _ = fmt.Fprintf(w, "  %s: %s\n", omission.Device, omission.Reason)
		}
	}
}
