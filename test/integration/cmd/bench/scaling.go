package main

import (
	"fmt"
	"time"

	"github.com/slicekeeper/slicekeeper/internal/testcluster/fixture"
	"github.com/slicekeeper/slicekeeper/resourceslice"
)

// scaling measures only this library. Wait tells when it is done, so that no
// second watch adds to the CPU time.
func (b *bench) scaling() {
	header("Size", "Time to publish", "CPU to publish", "Heap", "CPU for one change")
	for _, pools := range []int{10, 1000, 10_000} {
		pool := fixture.SharedPool(1, 8)
		b.scale(fmt.Sprintf("%d pools of 8 devices", pools), func(c *resourceslice.Controller) {
			for i := range pools {
				check(c.UpdatePool(fmt.Sprint("p", i), pool))
			}
		}, func(c *resourceslice.Controller, value string) {
			fixture.SetString(&pool.Slices[0].Devices[0], "model", value)
			check(c.UpdatePool("p0", pool))
		})
	}
	for _, devices := range []int{1000, 10_000} {
		inventory := resourceslice.Inventory{AllNodes: true, Devices: fixture.Devices("d", devices)}
		b.scale(fmt.Sprintf("An inventory of %d devices", devices), func(c *resourceslice.Controller) {
			check(c.UpdateInventory("p", inventory))
		}, func(c *resourceslice.Controller, value string) {
			fixture.SetString(&inventory.Devices[0], "model", value)
			check(c.UpdateInventory("p", inventory))
		})
	}
	b.churn()
}

func (t *trial) controller() *resourceslice.Controller {
	// The tap's log of requests would count as our memory.
	return must(resourceslice.StartController(t.ctx, resourceslice.Options{DriverName: t.driver, KubeClient: t.Client}))
}

func (b *bench) scale(size string, submit func(*resourceslice.Controller), change func(*resourceslice.Controller, string)) {
	before, c := heap(), b.trial(0).controller()
	defer c.Stop()
	started := time.Now()
	publishCPU := cpu(func() { submit(c); check(c.Wait(b.ctx)) })
	elapsed := time.Since(started)
	time.Sleep(time.Second)
	retained := heap() - before

	const changes = 50
	changeCPU := cpu(func() {
		for i := range changes {
			change(c, fmt.Sprint(i))
			check(c.Wait(b.ctx))
		}
	})
	row(size, figure(elapsed.Seconds(), " s"), figure(publishCPU.Seconds(), " s"), figure(retained, " MiB"), figure(milliseconds(changeCPU/changes), " ms"))
	check(c.Withdraw(b.ctx))
}

// churn replaces 500 pools with 500 of other names, again and again.
func (b *bench) churn() {
	before, c := heap(), b.trial(0).controller()
	defer c.Stop()
	fmt.Println()
	header("Pools that have come and gone, 500 at a time", "Heap")
	for round := range 21 {
		pools := map[string]resourceslice.Pool{}
		for i := range 500 {
			pools[fmt.Sprintf("p%d-%d", round, i)] = resourceslice.Pool{AllNodes: true, Slices: []resourceslice.Slice{{Devices: fixture.Devices(fmt.Sprint("d", round), 1)}}}
		}
		check(c.PublishResources(b.ctx, resourceslice.DriverResources{Pools: pools}))
		check(c.Wait(b.ctx))
		if round == 2 || round == 10 || round == 20 {
			time.Sleep(time.Second)
			row(fmt.Sprint(round*500), figure(heap()-before, " MiB"))
		}
	}

	t := b.trial(0)
	p, _ := t.publish(ours, t.options(nil, manyPools(10, 2, 8)))
	defer p.Stop()
	t.quiesce(time.Second)
	t.tap.Reset()
	time.Sleep(65 * time.Second)
	fmt.Printf("\nRequests in 65 idle seconds: %d\n", len(t.tap.Requests()))
}
