package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/slicekeeper/slicekeeper/internal/testcluster/fixture"
	"github.com/slicekeeper/slicekeeper/owner"
	"github.com/slicekeeper/slicekeeper/resourceslice"
	"github.com/slicekeeper/slicekeeper/test/integration/judge"
)

// limited taints a device while 1,000 new pools wait for the rate limiter, and
// then grows a pool under the same limit.
func (b *bench) limited() {
	const patience = time.Minute
	header("At 5 requests a second, behind 1,000 pools of 3 slices", "Taint stored after", "Most pools incomplete at once")
	for _, l := range libraries {
		// Unless its context ends, upstream works off its backlog before it stops.
		ctx, cancel := context.WithCancel(b.ctx)
		t, resources := (&bench{b.ControlPlane, ctx}).trial(0), manyPools(1000, 3, 1)
		t.client = kubernetes.NewForConfigOrDie(t.limitedConfig())
		sick := fixture.SharedPool(1, 1)
		p, _ := t.publish(l, t.options(nil, fixture.Only("sick", sick)))

		incomplete, most := map[string]bool{}, 0
		monitor := must(judge.Watch(b.Client, t.driver, func(e judge.Event, _ func(string) judge.Pool) {
			if incomplete[e.Slice.Spec.Pool.Name] = true; e.Pool.Complete() {
				delete(incomplete, e.Slice.Spec.Pool.Name)
			}
			most = max(most, len(incomplete))
		}))
		resources.Pools["sick"] = sick
		p.Update(resources)
		time.Sleep(10 * time.Second)

		sick.Slices[0].Devices[0].Taints = []resourceapi.DeviceTaint{fixture.Unhealthy}
		elapsed, stored := t.within(patience, func() { p.Update(resources) }, func(e judge.Event) bool { return e.Slice.Spec.Pool.Name == "sick" })
		monitor.Stop()
		cancel()
		p.Stop()
		row(string(l), map[bool]string{false: "more than "}[stored]+figure(elapsed.Seconds(), " s"), fmt.Sprint(most))
	}

	fmt.Println()
	header("Growing by one slice", "Library", "Time unusable", "Time until done")
	for _, count := range []int{8, 32} {
		for _, l := range libraries {
			t := b.trial(0)
			t.client = kubernetes.NewForConfigOrDie(t.limitedConfig())
			p, _ := t.publish(l, t.options(nil, fixture.Only("p", fixture.SharedPool(count, sliceSize))))
			t.quiesce(3 * time.Second) // Refills the limiter.
			var started time.Time
			unusable := t.unusable(func() { started = time.Now(); p.Update(fixture.Only("p", fixture.SharedPool(count+1, sliceSize))) })
			row(fmt.Sprintf("From %d slices", count), string(l), figure(unusable.Seconds(), " s"), figure(time.Since(started).Seconds(), " s"))
			p.Stop()
		}
	}
}

// workload is a kind of driver and its typical change.
type workload struct {
	name, event string
	local       bool
	build       func() *resourceslice.DriverResources
	change      func(pools map[string]resourceslice.Pool)
}

func inSlices(devices []resourceapi.Device, size int) (pool resourceslice.Pool) {
	for chunk := range slices.Chunk(devices, size) {
		pool.Slices = append(pool.Slices, resourceslice.Slice{Devices: chunk})
	}
	return pool
}

func wide(count, attributes int) []resourceapi.Device {
	devices := fixture.Devices("d", count)
	for i := range devices {
		devices[i] = fixture.Widen(devices[i], attributes, 1)
	}
	return devices
}

var workloads = []workload{{
	name: "GPU node, 208 partitions", event: "one GPU's 26 partitions are tainted", local: true,
	build: func() *resourceslice.DriverResources {
		devices, sets := fixture.GPUs(8)
		pool := inSlices(devices, 64)
		pool.Slices = append(pool.Slices, resourceslice.Slice{SharedCounters: sets})
		return fixture.Only("p", pool)
	},
	change: func(pools map[string]resourceslice.Pool) {
		for _, slice := range pools["p"].Slices {
			for i, device := range slice.Devices {
				if device.ConsumesCounters[0].CounterSet == "gpu-2" {
					slice.Devices[i].Taints = []resourceapi.DeviceTaint{fixture.Unhealthy}
				}
			}
		}
	},
}, {
	name: "SR-IOV node, 1,016 functions", event: "the link of 127 functions goes down", local: true,
	build: func() *resourceslice.DriverResources { return fixture.Only("p", inSlices(wide(1016, 20), 64)) },
	change: func(pools map[string]resourceslice.Pool) {
		for i := range 127 {
			fixture.SetString(&pools["p"].Slices[i/64].Devices[i%64], "attribute9", "down")
		}
	},
}, {
	name: "CPU node, 768 CPUs", event: "none", local: true,
	build:  func() *resourceslice.DriverResources { return fixture.Only("p", inSlices(wide(768, 9), 128)) },
	change: func(map[string]resourceslice.Pool) {},
}, {
	name: "Central fabric, 100 pools of 128", event: "a scan finds one device changed",
	build: func() *resourceslice.DriverResources {
		pools := map[string]resourceslice.Pool{}
		for i := range 100 {
			pool := inSlices(wide(128, 8), 128)
			pool.NodeSelector = fixture.Selector("rack", fmt.Sprint(i))
			for j := range pool.Slices[0].Devices {
				device := &pool.Slices[0].Devices[j]
				device.BindingConditions, device.BindingFailureConditions = []string{"attached"}, []string{"failed"}
			}
			pools[fmt.Sprint("p", i)] = pool
		}
		return &resourceslice.DriverResources{Pools: pools}
	},
	change: func(pools map[string]resourceslice.Pool) {
		fixture.SetString(&pools["p7"].Slices[0].Devices[0], "model", "other")
	},
}}

// requests counts all requests, watches and dry runs included.
func (b *bench) requests() {
	node := b.node("node")
	header("Requests (of which writes)", "Library", "First start", "Change", "Restart", "The change")
	for _, w := range workloads {
		for _, l := range libraries {
			t, resources := b.trial(0), w.build()
			count := func() string {
				t.quiesce(3 * time.Second)
				defer t.tap.Reset()
				return fmt.Sprintf("%d (%d)", len(t.tap.Requests()), t.tap.Writes())
			}
			options := t.options(map[bool]*owner.Owner{true: node}[w.local], resources)
			p, _ := t.publish(l, options)
			start := count()
			w.change(resources.Pools)
			p.Update(resources)
			change := count()
			p.Stop()
			p = t.start(l, options)
			row(w.name, string(l), start, change, count(), w.event)
			p.Stop()
			t.wipe("")
		}
	}
}
