package main

import (
	"fmt"
	"runtime"
	"runtime/metrics"
	"time"

	resourceapi "k8s.io/api/resource/v1"

	"github.com/slicekeeper/slicekeeper/filter"
	"github.com/slicekeeper/slicekeeper/internal/testcluster/fixture"
	"github.com/slicekeeper/slicekeeper/resourceslice"
	"github.com/slicekeeper/slicekeeper/test/integration/judge"
)

// changes measures small changes to large inventories, each beside its yardstick.
func (b *bench) changes() {
	header("Work", "slicekeeper", "Compared with", "That takes", "Ratio")
	compare := func(work string, ours float64, yardstick string, theirs float64) {
		row(work, figure(ours, " ms"), yardstick, figure(theirs, " ms"), fmt.Sprintf("%.2f", ours/theirs))
	}
	compare("CPU for one taint among 10,000 devices", b.taintCPU(10_000, 0), "100 devices", b.taintCPU(100, 0))
	compare("The same among 5,000, with 250 rules", b.taintCPU(5000, 250), "No rules", b.taintCPU(5000, 0))
	for _, call := range []string{"SetDeviceTaint", "ClearDeviceTaint"} {
		compare("10,000 calls of "+call, b.taintCalls(10_000, call), "1,000 calls", b.taintCalls(1000, call))
	}
	resubmit, encode := b.resubmitCPU()
	compare("CPU to resubmit 10,000 devices with one changed", resubmit, "Encoding them once", encode)

	fmt.Println()
	header("Allocation for", "10,000 devices", "1,000 devices", "Ratio")
	large, small := b.badNewsForAll(10_000), b.badNewsForAll(1000)
	compareSizes := func(work string, large, small float64) {
		row(work, figure(large, " MiB"), figure(small, " MiB"), fmt.Sprintf("%.1f", large/small))
	}
	compareSizes("Tainting every device", large.tainting, small.tainting)
	compareSizes("Removing the pool", large.removal, small.removal)

	fmt.Println()
	header("An inventory with a reserve of 2,048 devices", "Writes", "Writes that leave it unusable")
	b.reserve()

	fmt.Println()
	header("Publishing 100,000 devices", "The caller's copy", "Peak live heap above that", "Peak heap above that, with garbage")
	b.peakMemory()
}

// inventory publishes one, under rules that match nothing.
func (b *bench) inventory(inventory resourceslice.Inventory, ruleCount int) (c *resourceslice.Controller, t *trial, done func()) {
	t = b.trial(0)
	options := resourceslice.Options{DriverName: t.driver, KubeClient: t.Client}
	if ruleCount > 0 {
		rules := make([]filter.Rule, ruleCount)
		for i := range rules {
			rules[i] = filter.Rule{Name: fmt.Sprint("r", i), Action: filter.ActionWithhold, Match: fmt.Sprintf("device.attributes[device.driver].numa == %d", 1+i)}
		}
		options.Filter = must(filter.New(filter.Options{DriverName: t.driver, Defaults: rules}))
	}
	c = must(resourceslice.StartController(b.ctx, options))
	inventory.AllNodes = true
	check(c.UpdateInventory("p", inventory))
	check(c.Wait(b.ctx))
	return c, t, func() {
		check(c.Withdraw(b.ctx))
		c.Stop()
	}
}

// meanCPU returns the median, over some rounds, of the mean CPU time of a change.
func meanCPU(changes int, change func(i int)) float64 {
	round := 0
	return median(5, func() time.Duration {
		runtime.GC()
		return cpu(func() {
			for range changes {
				round++
				change(round)
			}
		}) / time.Duration(changes)
	})
}

// taintCPU lasts from the call until the taint is stored, in a slice of 50 to 64 devices.
func (b *bench) taintCPU(devices, rules int) float64 {
	c, _, done := b.inventory(resourceslice.Inventory{Devices: fixture.Devices("d", devices)}, rules)
	defer done()
	return meanCPU(100, func(i int) {
		taint := fixture.Unhealthy
		taint.Value = fmt.Sprint(i)
		check(c.SetDeviceTaint("p", fmt.Sprint("d-", devices/2), taint))
		check(c.Wait(b.ctx))
	})
}

// taintCalls times the calls on a running controller, one for each device.
func (b *bench) taintCalls(count int, call string) float64 {
	devices := fixture.Devices("d", count)
	devices[0].Taints = []resourceapi.DeviceTaint{fixture.Failed}
	c, _, done := b.inventory(resourceslice.Inventory{Devices: devices}, 0)
	defer done()
	timed := map[string]time.Duration{}
	return median(5, func() time.Duration {
		for _, step := range []string{"SetDeviceTaint", "ClearDeviceTaint"} {
			started := time.Now()
			for i := range devices {
				if step == "SetDeviceTaint" {
					check(c.SetDeviceTaint("p", devices[i].Name, fixture.Unhealthy))
				} else {
					check(c.ClearDeviceTaint("p", devices[i].Name, fixture.Unhealthy.Key))
				}
			}
			timed[step] = time.Since(started)
			check(c.Wait(b.ctx))
		}
		return timed[call]
	})
}

// allocations is in MiB, from a submission until it is stored.
type allocations struct{ tainting, removal float64 }

// badNewsForAll taints all devices of an inventory in one submission, and then removes it.
func (b *bench) badNewsForAll(count int) allocations {
	inventory := resourceslice.Inventory{AllNodes: true, Devices: fixture.Devices("d", count)}
	c, _, done := b.inventory(inventory, 0)
	defer done()
	for i := range inventory.Devices {
		inventory.Devices[i].Taints = []resourceapi.DeviceTaint{fixture.Unhealthy}
	}
	// The pauses give the watch's events to the change that has caused them.
	time.Sleep(time.Second)
	settle := func() {
		check(c.Wait(b.ctx))
		time.Sleep(time.Second)
	}
	return allocations{
		tainting: allocated(func() {
			check(c.UpdateInventory("p", inventory))
			settle()
		}),
		removal: allocated(func() {
			c.RemovePool("p")
			settle()
		}),
	}
}

func (b *bench) resubmitCPU() (resubmit, encode float64) {
	inventory := resourceslice.Inventory{AllNodes: true, Devices: fixture.Devices("d", 10_000)}
	c, _, done := b.inventory(inventory, 0)
	defer done()
	resubmit = meanCPU(20, func(i int) {
		fixture.SetString(&inventory.Devices[5000], "model", fmt.Sprint(i))
		check(c.UpdateInventory("p", inventory))
		check(c.Wait(b.ctx))
	})
	return resubmit, meanCPU(20, func(int) { must((&resourceapi.ResourceSliceSpec{Devices: inventory.Devices}).Marshal()) })
}

func (b *bench) reserve() {
	inventory := resourceslice.Inventory{AllNodes: true, Reserve: 2048, Devices: fixture.Devices("d", 1024)}
	c, t, done := b.inventory(inventory, 0)
	defer done()
	for _, count := range []int{1025, 2048, 1900} {
		writes, unusable, before := 0, 0, len(inventory.Devices)
		monitor := must(judge.Watch(b.Client, t.driver, func(e judge.Event, _ func(string) judge.Pool) {
			if writes++; !e.Pool.Complete() {
				unusable++
			}
		}))
		inventory.Devices = fixture.Devices("d", count)
		check(c.UpdateInventory("p", inventory))
		check(c.Wait(b.ctx))
		check(monitor.CatchUp(b.ctx))
		monitor.Stop()
		row(fmt.Sprintf("From %d to %d devices", before, count), fmt.Sprint(writes), fmt.Sprint(unusable))
	}
}

func (b *bench) peakMemory() {
	empty := heap()
	devices := fixture.Devices("d", 100_000)
	callers := heap()

	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/memory/classes/heap/objects:bytes"}}
	var peaks [2]float64
	published, sampled := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(sampled)
		for {
			metrics.Read(samples)
			for i, sample := range samples {
				peaks[i] = max(peaks[i], float64(sample.Value.Uint64())/(1<<20)-callers)
			}
			select {
			case <-published:
				return
			case <-time.After(5 * time.Millisecond):
			}
		}
	}()
	_, _, done := b.inventory(resourceslice.Inventory{Devices: devices}, 0)
	defer done()
	close(published)
	<-sampled
	runtime.KeepAlive(devices)
	row("With Go's default GOGC", figure(callers-empty, " MiB"), figure(peaks[0], " MiB"), figure(peaks[1], " MiB"))
}
