package main

import (
	"context"
	"fmt"
	"os"
	"sync/atomic"
	"time"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/dynamic-resource-allocation/kubeletplugin"

	"github.com/slicekeeper/slicekeeper/internal/testcluster/fixture"
	"github.com/slicekeeper/slicekeeper/nodeplugin"
	"github.com/slicekeeper/slicekeeper/resourceslice"
)

const pluginDevices = 10_000

// plugin measures what a kubelet plugin with all its features adds to a bare controller.
func (b *bench) plugin() {
	node, filter := b.node("node"), &countingFilter{}
	options := func() resourceslice.Options {
		t := b.trial(0)
		return resourceslice.Options{DriverName: t.driver, KubeClient: t.Client, Owner: node, Filter: filter}
	}
	dir := must(os.MkdirTemp("", "bench"))
	defer func() { check(os.RemoveAll(dir)) }()

	var bare *resourceslice.Controller
	bareHeap := b.publishedHeap(func() *resourceslice.Controller {
		bare = must(resourceslice.StartController(b.ctx, options()))
		return bare
	})
	defer bare.Stop()
	var plugin *nodeplugin.Plugin
	pluginHeap := b.publishedHeap(func() *resourceslice.Controller {
		config := nodeplugin.Config{DeviceHealth: true, KeepPreparedDevices: true, SingleWriter: true}
		plugin = must(config.Start(b.ctx, idleDriver{}, options(),
			kubeletplugin.RegistrarDirectoryPath(dir), kubeletplugin.PluginDataDirectoryPath(dir), kubeletplugin.RollingUpdate("pod")))
		return plugin.Controller
	})
	defer plugin.Stop()

	device := fmt.Sprint("d-", pluginDevices/2)
	setTaint := func(i int) {
		taint := fixture.Unhealthy
		taint.Value = fmt.Sprint(i)
		check(bare.SetDeviceTaint("p", device, taint))
		check(bare.Wait(b.ctx))
	}
	report := func(i int) {
		check(plugin.ReportHealth(nodeplugin.HealthReport{
			Pool: "p", Devices: []string{device}, Source: "xid", State: nodeplugin.HealthStateUnhealthy, TaintValue: fmt.Sprint(i),
		}))
		check(plugin.Controller.Wait(b.ctx))
	}
	calls := func(change func(int)) string {
		filter.calls.Store(0)
		change(0)
		return fmt.Sprint(filter.calls.Load())
	}

	header("Among 10,000 devices", "A plugin, with ReportHealth", "A controller, with SetDeviceTaint", "Comparison")
	row("Calls of the filter for one taint", calls(report), calls(setTaint), "")
	reportCPU, taintCPU := meanCPU(100, report), meanCPU(100, setTaint)
	row("CPU for one taint", figure(reportCPU, " ms"), figure(taintCPU, " ms"), fmt.Sprintf("%.2f times", reportCPU/taintCPU))
	row("Heap", figure(pluginHeap, " MiB"), figure(bareHeap, " MiB"), fmt.Sprintf("%+.2f MiB", pluginHeap-bareHeap))
}

// publishedHeap returns the heap that is left once a new controller has published its devices.
func (b *bench) publishedHeap(start func() *resourceslice.Controller) float64 {
	before, c := heap(), start()
	check(c.UpdateInventory("p", resourceslice.Inventory{Devices: fixture.Devices("d", pluginDevices)}))
	// A plugin's controller stands by, and so does not wait, until its first election is over.
	for c.Status().StandBy {
		time.Sleep(10 * time.Millisecond)
	}
	check(c.Wait(b.ctx))
	time.Sleep(time.Second)
	return heap() - before
}

// countingFilter lets every device pass.
type countingFilter struct{ calls atomic.Int64 }

func (f *countingFilter) Run(ctx context.Context, update func(resourceslice.FilterFunc, error)) {
	update(func(context.Context, string, *resourceapi.Device) (string, error) {
		f.calls.Add(1)
		return "", nil
	}, nil)
	<-ctx.Done()
}

// idleDriver is never called by a kubelet.
type idleDriver struct{ kubeletplugin.DRAPlugin }

func (idleDriver) HandleError(_ context.Context, err error, _ string) { check(err) }
