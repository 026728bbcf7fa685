package main

import (
	"errors"
	"flag"
	"fmt"
	"strings"
	"time"

	"k8s.io/dynamic-resource-allocation/kubeletplugin"
	"k8s.io/klog/v2"
)

const (
	modeNode    = "node"
	modeCentral = "central"
)

type flags struct {
	mode, driverName, listen string
	check                    bool

	kubeconfig string
	qps        float64
	burst      int

	inventory, sysfs string
	scanInterval     time.Duration
	filterNamespaces []string
	filterConfigMap  string

	nodeName, podUID                 string
	registrarDir, pluginsDir, cdiDir string
	registrationTimeout              time.Duration

	namespace, lease, ownerClass, rackLabel string
	pools                                   []string
}

func parseFlags(set *flag.FlagSet, args []string) (*flags, error) {
	f := &flags{}
	list := func(target *[]string) func(string) error {
		return func(value string) error {
			*target = strings.FieldsFunc(value, func(r rune) bool { return r == ',' || r == ' ' })
			return nil
		}
	}
	klog.InitFlags(set)
	set.StringVar(&f.mode, "mode", modeNode, "node: run as a kubelet plugin. central: publish network-attached pools.")
	set.StringVar(&f.driverName, "driver-name", "devices.example.com", "Name of the DRA driver.")
	set.StringVar(&f.listen, "listen", "127.0.0.1:8080", "Address for /healthz, /readyz, /statusz and /metrics.")
	set.BoolVar(&f.check, "check", false, "Print the devices as JSON and exit, without a cluster.")

	set.StringVar(&f.kubeconfig, "kubeconfig", "", "Path of a kubeconfig file. The default is the pod's service account.")
	set.Float64Var(&f.qps, "kube-api-qps", 50, "Requests a second to the API server.")
	set.IntVar(&f.burst, "kube-api-burst", 100, "Burst of requests to the API server.")

	set.StringVar(&f.inventory, "inventory", "", "YAML file with the devices. The default, in node mode, is this machine's CPUs and network interfaces.")
	set.StringVar(&f.sysfs, "sysfs", "/sys", "Where the machine's sysfs is mounted.")
	set.DurationVar(&f.scanInterval, "scan-interval", 2*time.Second, "How often to look for changed devices.")
	set.Func("filter-namespaces", "Comma-separated namespaces to read filter rules from. Later ones take precedence.", list(&f.filterNamespaces))
	set.StringVar(&f.filterConfigMap, "filter-configmap", "device-rules", "Name of the ConfigMap with filter rules.")

	set.StringVar(&f.nodeName, "node-name", "", "Node mode: name of this node. Required.")
	set.StringVar(&f.podUID, "pod-uid", "", "Node mode: UID of this pod, which lets it overlap with its successor.")
	set.StringVar(&f.registrarDir, "registrar-dir", kubeletplugin.KubeletRegistryDir, "Node mode: where the kubelet looks for plugins.")
	set.DurationVar(&f.registrationTimeout, "registration-timeout", 0, "Node mode: how long the kubelet gets to register the plugin. The default publishes without a kubelet.")
	set.StringVar(&f.pluginsDir, "plugins-dir", kubeletplugin.KubeletPluginsDir, "Node mode: where plugins keep their sockets.")
	set.StringVar(&f.cdiDir, "cdi-dir", "/var/run/cdi", "Node mode: where the container runtime looks for CDI specs.")

	set.StringVar(&f.namespace, "namespace", "", "Central mode: namespace of the lease. Required.")
	set.StringVar(&f.lease, "lease", "central", "Central mode: name of the lease. Each shard needs its own, and the right to it.")
	set.StringVar(&f.ownerClass, "owner-class", "fabric.devices.example.com", "Central mode: the DeviceClass that owns the slices.")
	set.StringVar(&f.rackLabel, "rack-label", "", "Central mode: publish a pool fabric/<value> for each value of this node label. The default is one pool, fabric, for all nodes.")
	set.Func("pools", "Central mode: comma-separated pools of this shard. The default is all.", list(&f.pools))

	if err := set.Parse(args); err != nil {
		return nil, err
	}
	switch {
	case set.NArg() > 0:
		return nil, fmt.Errorf("unexpected argument %q", set.Arg(0))
	case f.mode != modeNode && f.mode != modeCentral:
		return nil, fmt.Errorf("-mode must be %s or %s, not %q", modeNode, modeCentral, f.mode)
	case f.scanInterval <= 0:
		return nil, errors.New("-scan-interval must be positive")
	case f.check:
	case f.mode == modeNode && f.nodeName == "":
		return nil, errors.New("node mode needs -node-name")
	case f.mode == modeCentral && (f.namespace == "" || f.inventory == ""):
		return nil, errors.New("central mode needs -namespace and -inventory")
	}
	return f, nil
}
