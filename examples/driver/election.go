package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"time"

	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"

	"github.com/slicekeeper/slicekeeper/resourceslice"
)

const renewDeadline = 10 * time.Second

// runCentral publishes for as long as this replica leads.
func (d *driver) runCentral(ctx context.Context) error {
	d.options.PoolNames = d.pools
	if err := resourceslice.Validate(d.options, resourceslice.DriverResources{}); err != nil {
		return fmt.Errorf("-pools: %w", err)
	}
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	f, err := d.startFabric(ctx, fail)
	if err != nil {
		return err
	}
	host, err := os.Hostname()
	if err != nil {
		return fmt.Errorf("name this replica: %w", err)
	}
	// The lock gets its own client, so that publishing cannot starve it.
	lock, err := resourcelock.NewFromKubeconfig(resourcelock.LeasesResourceLock, d.namespace, d.lease,
		resourcelock.ResourceLockConfig{Identity: host + "_" + string(uuid.NewUUID())}, d.config, renewDeadline)
	if err != nil {
		return fmt.Errorf("create lease client: %w", err)
	}
	elected := make(chan context.Context, 1)
	elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Lock: lock, LeaseDuration: 15 * time.Second, RenewDeadline: renewDeadline, RetryPeriod: 2 * time.Second, ReleaseOnCancel: true,
		Callbacks: leaderelection.LeaderCallbacks{
			OnStartedLeading: func(leading context.Context) { elected <- leading },
			OnStoppedLeading: func() {},
		},
	})
	if err != nil {
		return fmt.Errorf("set up leader election: %w", err)
	}

	// The election outlives ctx, so that the lease is released only after the last write.
	election, resign := context.WithCancel(context.WithoutCancel(ctx))
	resigned := make(chan struct{})
	go func() {
		defer close(resigned)
		elector.Run(election)
	}()
	defer func() {
		resign()
		<-resigned
	}()

	// Liveness does not depend on the API server: a restart would not bring it back.
	live := http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})
	if err := d.serve(ctx, live, d.centralReadiness(f, elector)); err != nil {
		return err
	}
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case leading := <-elected:
		ctx, cancel := context.WithCancelCause(ctx)
		defer cancel(nil)
		defer context.AfterFunc(leading, func() { cancel(errors.New("lost the lease")) })()
		return d.lead(ctx, f)
	}
}

// centralReadiness passes a leader that publishes, and a replica that could take over.
func (d *driver) centralReadiness(f *fabric, elector *leaderelection.LeaderElector) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		controller, err := d.controller.Load(), f.check()
		switch {
		case err != nil:
		case elector.GetLeader() == "":
			err = errors.New("no leader is known: may this replica use the lease?")
		case controller == nil:
			_, err = scan(d.flags)
		default:
			controller.ReadinessHandler().ServeHTTP(w, r)
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		}
	}
}
