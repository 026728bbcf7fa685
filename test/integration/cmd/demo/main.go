// Command demo shows the example driver at work on a real control plane.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"text/tabwriter"
	"time"

	"github.com/go-logr/logr"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/klog/v2"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/slicekeeper/slicekeeper/internal/testcluster/fixture"
	"github.com/slicekeeper/slicekeeper/test/integration/judge"
	"github.com/slicekeeper/slicekeeper/test/integration/stage"
)

func main() {
	keep := flag.Bool("keep", false, "Stay up at the end, until interrupted.")
	flag.Parse()
	klog.SetLogger(logr.Discard())
	ctrllog.SetLogger(logr.Discard())

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, *keep)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "Error:", err)
		os.Exit(1)
	}
}

// demo is the state that the chapters share.
type demo struct {
	*stage.Stage
	gpuNode *stage.Kubelet
}

func run(ctx context.Context, keep bool) (err error) {
	fmt.Println("Starting etcd, kube-apiserver, kube-scheduler and kube-controller-manager")
	s, err := stage.New(ctx)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.Close()) }()

	d := &demo{Stage: s}
	chapters := []func(context.Context) error{d.publish, d.claim, d.fallSick, d.withhold, d.restartKubelet, d.inspect, d.maintain}
	for _, chapter := range chapters {
		fmt.Println()
		if err := chapter(ctx); err != nil {
			return err
		}
	}
	if keep {
		fmt.Printf("\nThe cluster stays up until you press Ctrl-C. Try:\n  export KUBECONFIG=%s\n  kubectl get resourceslices\n  go run ./cmd/kubectl-slicekeeper pools\n", s.Kubeconfig)
		<-ctx.Done()
	}
	fmt.Println("\nCleaning up")
	return nil
}

func (d *demo) publish(ctx context.Context) error {
	fmt.Println("1. Two kubelet plugins and a central controller publish their devices")
	hostNode, err := d.AddNode(ctx, "node-a", "rack-1")
	if err != nil {
		return err
	}
	if d.gpuNode, err = d.AddNode(ctx, "node-b", "rack-1"); err != nil {
		return err
	}
	gpus, err := d.mountGPUs()
	if err != nil {
		return err
	}
	a, errA := d.StartPlugin(ctx, hostNode, "")
	b, errB := d.StartPlugin(ctx, d.gpuNode, gpus)
	_, errCentral := d.StartCentral(ctx, hostNode)
	if err := errors.Join(errA, errB, errCentral); err != nil {
		return err
	}
	if err := errors.Join(a.AwaitReady(ctx), b.AwaitReady(ctx), d.AwaitPool(ctx, "fabric/rack-1", judge.Pool.Complete)); err != nil {
		return err
	}
	return d.printPools(ctx)
}

func (d *demo) mountGPUs(sick ...string) (string, error) {
	text, err := stage.GPUInventory(sick...)
	if err != nil {
		return "", err
	}
	return d.Mount("gpus.yaml", text)
}

func (d *demo) printPools(ctx context.Context) error {
	pools, err := d.Pools(ctx)
	if err != nil {
		return err
	}
	rows := []string{"   POOL\tOWNER\tGENERATION\tSLICES\tDEVICES"}
	for _, name := range slices.Sorted(maps.Keys(pools)) {
		pool := pools[name]
		devices := fixture.Names(pool.Devices())
		rows = append(rows, fmt.Sprintf("   %s\t%s\t%d\t%d\t%d: %s ... %s",
			name, pool[0].OwnerReferences[0].Kind, pool.Generation(), len(pool), len(devices), devices[0], devices[len(devices)-1]))
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	_, err = fmt.Fprintln(table, strings.Join(rows, "\n"))
	return errors.Join(err, table.Flush())
}

func (d *demo) claim(ctx context.Context) error {
	fmt.Println("2. A pod claims half of GPU 0 and a fabric link")
	return d.runPod(ctx, "first", "gpu-0-half-0", stage.GPU(0, "half"), stage.Request("fabric"))
}

func (d *demo) runPod(ctx context.Context, name, expected string, requests ...resourceapi.DeviceRequest) error {
	workload, err := stage.Submit(ctx, d.Client, name, requests...)
	if err != nil {
		return err
	}
	pod, err := workload.Await(ctx, stage.Scheduled)
	if err != nil {
		return err
	}
	env, err := d.gpuNode.Prepare(ctx, pod)
	if err != nil {
		return err
	}
	fmt.Printf("   Scheduled to %s and prepared, with\n     %s\n", pod.Spec.NodeName, strings.Join(env, "\n     "))
	if !slices.ContainsFunc(env, func(variable string) bool { return strings.HasSuffix(variable, "/"+expected) }) {
		return fmt.Errorf("the pod should have got %s", expected)
	}
	return nil
}

func (d *demo) fallSick(ctx context.Context) error {
	fmt.Println("3. gpu-1-half-0 overheats, and then a pod claims half of GPU 1")
	writes := 0
	monitor, err := judge.Watch(d.Client, stage.Driver, func(judge.Event, func(string) judge.Pool) { writes++ })
	if err != nil {
		return err
	}
	if _, err = d.mountGPUs("gpu-1-half-0"); err == nil {
		err = errors.Join(d.AwaitPool(ctx, "node-b", stage.Tainted("gpu-1-half-0")), monitor.CatchUp(ctx))
	}
	monitor.Stop()
	if err != nil {
		return err
	}
	fmt.Printf("   Writes to taint it: %d\n", writes)
	time.Sleep(time.Second) // Nothing tells when the scheduler's watch has the taint too.
	return d.runPod(ctx, "second", "gpu-1-half-1", stage.GPU(1, "half"))
}

func (d *demo) restartKubelet(ctx context.Context) error {
	fmt.Println("5. The kubelet of node-b restarts, and deletes its node's slices")
	pools, err := d.Pools(ctx)
	if err != nil {
		return err
	}
	var first time.Time
	deleted, repaired := 0, make(chan time.Duration, 1)
	monitor, err := judge.Watch(d.Client, stage.Driver, func(e judge.Event, _ func(string) judge.Pool) {
		if e.Type == watch.Deleted {
			if deleted++; deleted == 1 {
				first = time.Now()
			}
		} else if deleted == len(pools["node-b"]) && e.Pool.Complete() && len(repaired) == 0 {
			repaired <- time.Since(first)
		}
	})
	if err != nil {
		return err
	}
	defer monitor.Stop()

	d.gpuNode.Stop()
	if err := d.gpuNode.Start(ctx); err != nil {
		return err
	}
	if err := stage.Await(ctx, "the repair", func(context.Context) (bool, error) { return len(repaired) > 0, nil }); err != nil {
		return err
	}
	fmt.Printf("   All %d slices are back %d ms after the first was deleted\n", len(pools["node-b"]), (<-repaired).Milliseconds())
	return d.printPools(ctx)
}
