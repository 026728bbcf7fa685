package main

import (
	"fmt"
	"os"
	"runtime"
	"strings"
	"sync"
	"time"

	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slicekeeper/slicekeeper/internal/testcluster/fixture"
	"github.com/slicekeeper/slicekeeper/owner"
	"github.com/slicekeeper/slicekeeper/test/integration/judge"
)

// sliceSize is the number of devices in a slice, where the work does not say.
const sliceSize = 8

// comparison is one row of the main table. A floor of zero is none.
type comparison struct {
	work, unit          string
	theirs, ours, floor float64
}

func (c comparison) ratio() float64 { return c.ours / c.theirs }

func (b *bench) comparisons() {
	node := b.node("node")
	header("Work", "Upstream", "slicekeeper", "Floor", "Ratio")
	var results []comparison
	compare := func(description, unit string, measure func(library) float64, floor func() float64) {
		if !strings.Contains(description, *work) {
			return
		}
		c := comparison{work: description, unit: unit, theirs: measure(theirs), ours: measure(ours)}
		floorCell := ""
		if floor != nil {
			c.floor = floor()
			floorCell = figure(c.floor, unit)
		}
		row(description, figure(c.theirs, unit), figure(c.ours, unit), floorCell, fmt.Sprintf("%.2g", c.ratio()))
		results = append(results, c)
	}

	compare("Start to first slice", " ms", func(l library) float64 { return b.firstSlice(l, node) }, func() float64 { return b.firstSliceFloor(node) })
	compare("Wiped pool restored", " ms", func(l library) float64 {
		return median(map[library]int{theirs: 1, ours: 15}[l], func() time.Duration { return b.restore(l, node, 1, nil) })
	}, nil)
	compare("The same for 8 slices, upstream's SyncDelay at 0", " ms", func(l library) float64 {
		return median(15, func() time.Duration { return b.restore(l, node, 8, new(time.Duration)) })
	}, nil)
	compare("Time unusable while growing from 32 to 33 slices, 10 ms link", " ms", b.growth, b.growthFloor)
	compare("Publish 1,000 pools of 8 devices, 10 ms link", " ms", b.bulk, b.bulkFloor)
	compare("CPU for an Update that changes 1 of those pools", " ms", b.updateCPU, updateCPUFloor)
	compare("Heap retained, 200 pools of 128 devices", " MiB", b.retained, retainedFloor)
	check(os.WriteFile(*chart, draw(results), 0o644))
}

func (b *bench) firstSlice(l library, node *owner.Owner) float64 {
	return median(9, func() time.Duration {
		t := b.trial(0)
		p, elapsed := t.publish(l, t.options(node, fixture.Only("p", fixture.Pool(1, sliceSize))))
		p.Stop()
		return elapsed
	})
}

func (b *bench) firstSliceFloor(node *owner.Owner) float64 {
	return median(9, func() time.Duration {
		t := b.trial(0)
		return t.until(func() {
			must(t.client.ResourceV1().ResourceSlices().List(b.ctx, metav1.ListOptions{FieldSelector: "spec.nodeName=node,spec.driver=" + t.driver}))
			must(t.client.CoreV1().Nodes().Get(b.ctx, node.Name, metav1.GetOptions{}))
			t.create(0, resourceapi.ResourcePool{Name: "p", ResourceSliceCount: 1})
		}, complete(1))
	})
}

// create is what a bare client does.
func (t *trial) create(index int, pool resourceapi.ResourcePool) *resourceapi.ResourceSlice {
	return must(t.client.ResourceV1().ResourceSlices().Create(t.ctx, &resourceapi.ResourceSlice{
		ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprintf("%05x-%s-%s", index, t.driver, pool.Name)},
		Spec:       resourceapi.ResourceSliceSpec{Driver: t.driver, Pool: pool, AllNodes: new(true), Devices: fixture.Devices(fmt.Sprint("s", index), sliceSize)},
	}, metav1.CreateOptions{}))
}

// restore counts from the request that deletes the slices.
func (b *bench) restore(l library, node *owner.Owner, slices int, upstreamSyncDelay *time.Duration) time.Duration {
	t := b.trial(0)
	options := t.options(node, fixture.Only("p", fixture.Pool(slices, sliceSize)))
	options.SyncDelay = upstreamSyncDelay
	p, _ := t.publish(l, options)
	defer p.Stop()

	// Early repairs can be complete for a moment, before the wipe has ended.
	var last time.Time
	started := time.Now()
	monitor := must(judge.Watch(b.Client, t.driver, func(judge.Event, func(string) judge.Pool) { last = time.Now() }))
	t.until(func() { started = time.Now(); t.wipe(node.Name) }, complete(1))
	t.quiesce(100 * time.Millisecond)
	check(monitor.CatchUp(b.ctx))
	monitor.Stop()
	return last.Sub(started)
}

// unusable returns the time from the first write of a change to the last.
func (t *trial) unusable(change func()) time.Duration {
	var first, last time.Time
	t.until(change, func(e judge.Event) bool {
		if last = time.Now(); first.IsZero() {
			first = last
		}
		return e.Pool.Complete()
	})
	return last.Sub(first)
}

func (b *bench) growth(l library) float64 {
	return median(21, func() time.Duration {
		t := b.trial(link)
		p, _ := t.publish(l, t.options(nil, fixture.Only("p", fixture.SharedPool(32, sliceSize))))
		defer p.Stop()
		return t.unusable(func() { p.Update(fixture.Only("p", fixture.SharedPool(33, sliceSize))) })
	})
}

func (b *bench) growthFloor() float64 {
	return median(21, func() time.Duration {
		t, stored := b.trial(link), make([]*resourceapi.ResourceSlice, 32)
		b.inParallel(32, 32, func(i int) {
			stored[i] = t.create(i, resourceapi.ResourcePool{Name: "p", ResourceSliceCount: 32})
		})
		grown := resourceapi.ResourcePool{Name: "p", Generation: 1, ResourceSliceCount: 33}
		return t.unusable(func() {
			var wg sync.WaitGroup
			wg.Go(func() { t.create(32, grown) })
			b.inParallel(32, 32, func(i int) {
				stored[i].Spec.Pool, stored[i].ManagedFields = grown, nil
				must(t.client.ResourceV1().ResourceSlices().Update(b.ctx, stored[i], metav1.UpdateOptions{}))
			})
			wg.Wait()
		})
	})
}

func (b *bench) bulk(l library) float64 {
	return median(3, func() time.Duration {
		t := b.trial(link)
		p, elapsed := t.publish(l, t.options(nil, manyPools(1000, 1, 8)))
		p.Stop()
		t.wipe("")
		return elapsed
	})
}

func (b *bench) bulkFloor() float64 {
	return median(3, func() time.Duration {
		t := b.trial(link)
		defer t.wipe("")
		return t.until(func() {
			b.inParallel(32, 1000, func(i int) { t.create(0, resourceapi.ResourcePool{Name: fmt.Sprint("p", i), ResourceSliceCount: 1}) })
		}, complete(1000))
	})
}

// updateCPU includes all that follows from the call within two seconds.
func (b *bench) updateCPU(l library) float64 {
	t, resources, round := b.trial(0), manyPools(1000, 1, 8), 0
	defer t.wipe("")
	options := t.options(nil, resources)
	options.SyncDelay = new(time.Hour) // Keeps upstream's delayed syncs out of the figure.
	p, _ := t.publish(l, options)
	defer p.Stop()
	return median(7, func() time.Duration {
		round++
		fixture.SetString(&resources.Pools["p0"].Slices[0].Devices[0], "model", fmt.Sprint(round))
		runtime.GC()
		return cpu(func() { p.Update(resources); time.Sleep(2 * time.Second) })
	})
}

func encodedSize(pools, devices int) (bytes int, elapsed time.Duration) {
	resources := manyPools(pools, 1, devices)
	runtime.GC()
	elapsed = cpu(func() {
		for _, pool := range resources.Pools {
			bytes += len(must((&resourceapi.ResourceSliceSpec{Devices: pool.Slices[0].Devices}).Marshal()))
		}
	})
	return bytes, elapsed
}

func updateCPUFloor() float64 {
	return median(7, func() time.Duration { _, elapsed := encodedSize(1000, 8); return elapsed })
}

// retained is how much the heap grows. The caller does not keep the input.
func (b *bench) retained(l library) float64 {
	t := b.trial(0)
	defer t.wipe("")
	before := heap()
	p, _ := t.publish(l, t.options(nil, manyPools(200, 1, 128)))
	defer p.Stop()
	t.quiesce(2 * time.Second)
	return heap() - before
}

func retainedFloor() float64 {
	bytes, _ := encodedSize(200, 128)
	return float64(bytes) / (1 << 20)
}
