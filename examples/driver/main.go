// Command driver is a small, complete DRA driver built on slicekeeper.
//
// With -mode=node it is a kubelet plugin that publishes a node's devices and
// prepares claims. With -mode=central it publishes network-attached pools under
// the same driver name.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"net/http"
	"os"
	"os/signal"
	"sync/atomic"
	"syscall"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"

	"github.com/slicekeeper/slicekeeper/filter"
	"github.com/slicekeeper/slicekeeper/metrics"
	"github.com/slicekeeper/slicekeeper/resourceslice"
)

// defaultRules apply unless an administrator overrides them by name.
var defaultRules = []filter.Rule{{Name: "hide-mac-address", Action: filter.ActionHideAttribute, Attribute: "macAddress"}}

// driver is what both modes share.
type driver struct {
	*flags
	config *rest.Config
	client kubernetes.Interface
	// options lacks only the owner.
	options resourceslice.Options
	metrics http.Handler
	// controller is nil in a replica that stands by.
	controller atomic.Pointer[resourceslice.Controller]
}

func main() {
	f, err := parseFlags(flag.CommandLine, os.Args[1:])
	if err == nil {
		ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
		if err = run(ctx, f); ctx.Err() != nil && errors.Is(err, context.Cause(ctx)) {
			err = nil
		}
		stop()
	}
	klog.Flush()
	if err != nil {
		fmt.Fprintln(os.Stderr, "Error:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, f *flags) error {
	if f.check {
		return check(f, os.Stdout)
	}

	config, err := clientcmd.BuildConfigFromFlags("", f.kubeconfig)
	if err != nil {
		return fmt.Errorf("load client configuration: %w", err)
	}
	config.QPS, config.Burst = float32(f.qps), f.burst
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return fmt.Errorf("create client: %w", err)
	}

	filterOptions := filter.Options{DriverName: f.driverName, NodeName: f.nodeName, Defaults: defaultRules, KubeClient: client}
	if len(f.filterNamespaces) > 0 {
		filterOptions.Namespaces, filterOptions.ConfigMapName = f.filterNamespaces, f.filterConfigMap
	}
	rules, err := filter.New(filterOptions)
	if err != nil {
		return fmt.Errorf("set up filter: %w", err)
	}

	collector, registry := metrics.NewCollector(), prometheus.NewRegistry()
	registry.MustRegister(collector)
	name := f.mode
	if f.mode == modeCentral {
		// Under one name, a shard that leads would hide one that does not from the alerts.
		name = f.lease
	}
	d := &driver{
		flags: f, config: config, client: client, metrics: promhttp.HandlerFor(registry, promhttp.HandlerOpts{}),
		options: resourceslice.Options{DriverName: f.driverName, KubeClient: client, Filter: rules, Hooks: collector.Hooks(name)},
	}
	if f.mode == modeCentral {
		return d.runCentral(ctx)
	}
	return d.runNode(ctx)
}
