// Command minimal is a DRA driver for imaginary widgets.
package main

import (
	"context"
	"flag"
	"log"
	"net/http"
	"os"
	"os/signal"
	"syscall"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/dynamic-resource-allocation/kubeletplugin"
)

func main() {
	d := &driver{}
	flag.StringVar(&d.node, "node-name", "", "Name of this node. Required.")
	flag.StringVar(&d.bus, "bus", "/bus", "Where the widgets are.")
	flag.StringVar(&d.cdiDir, "cdi-dir", "/var/run/cdi", "Where the container runtime looks for CDI specs.")
	flag.StringVar(&d.registrarDir, "registrar-dir", kubeletplugin.KubeletRegistryDir, "Where the kubelet looks for plugins.")
	flag.StringVar(&d.dataDir, "data-dir", kubeletplugin.KubeletPluginsDir+"/"+driverName, "Where the plugin has its socket and state.")
	kubeconfig := flag.String("kubeconfig", "", "Path of a kubeconfig file. The default is the pod's service account.")
	listen := flag.String("listen", "127.0.0.1:8080", "Address for the probes.")
	flag.Parse()

	config, err := clientcmd.BuildConfigFromFlags("", *kubeconfig)
	if err != nil {
		log.Fatal(err)
	}
	http.Handle("/healthz", d.probes.LivenessHandler())
	http.Handle("/readyz", d.probes.ReadinessHandler())
	go func() { log.Fatal(http.ListenAndServe(*listen, nil)) }()

	ctx, _ := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	if err := d.run(ctx, kubernetes.NewForConfigOrDie(config)); ctx.Err() == nil {
		log.Fatal(err)
	}
}
