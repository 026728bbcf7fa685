package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"k8s.io/klog/v2"

	"github.com/slicekeeper/slicekeeper/statusz"
)

// serve answers HTTP requests until ctx ends.
func (d *driver) serve(ctx context.Context, live, ready http.Handler) error {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", d.metrics)
	mux.Handle("GET /healthz", live)
	mux.HandleFunc("GET /statusz", d.describe)
	mux.Handle("GET /readyz", ready)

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

func (d *driver) describe(w http.ResponseWriter, r *http.Request) {
	if controller := d.controller.Load(); controller != nil {
		statusz.Handler(controller).ServeHTTP(w, r)
	} else {
		http.Error(w, "this replica is still starting, or does not lead; ask the one that holds the lease", http.StatusServiceUnavailable)
	}
}
