package main

import (
	"fmt"
	"net"
	"time"

	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/util/connrotation"

	"github.com/slicekeeper/slicekeeper/internal/testcluster/fixture"
	"github.com/slicekeeper/slicekeeper/owner"
	"github.com/slicekeeper/slicekeeper/resourceslice"
)

const fleetSize = 1000

func nodeName(i int) string { return fmt.Sprint("node-", i) }

// fleet runs one controller for each node, with its own connection and rate limit.
func (b *bench) fleet() {
	b.inParallel(32, fleetSize, func(i int) { b.node(nodeName(i)) })
	header("1,000 nodes, together", "Library", "Time", "Requests", "API server CPU", "CPU for 6,000 nodes (extrapolated)")
	for _, l := range libraries {
		t := b.trial(0)
		publishers, dialer := make([]publisher, fleetSize), connrotation.NewDialer(new(net.Dialer).DialContext)
		startAll := func() {
			b.inParallel(fleetSize, fleetSize, func(i int) {
				config := t.limitedConfig()
				config.Dial = dialer.DialContext
				options := t.options(owner.Node(nodeName(i)), fixture.Only(nodeName(i), fixture.Pool(1, 8)))
				options.KubeClient = kubernetes.NewForConfigOrDie(config)
				publishers[i] = b.start(l, options)
			})
		}
		stopAll := func() {
			b.inParallel(fleetSize, fleetSize, func(i int) { publishers[i].Stop() })
			dialer.CloseAll()
			time.Sleep(2 * time.Second)
		}
		// The server's idle load is taken off where it would count against waiting.
		phase := func(name string, idleLoad float64, run func() time.Duration) {
			t.tap.Reset()
			var elapsed time.Duration
			used := b.serverCPU(func() { elapsed = run() })
			used -= idleLoad * elapsed.Seconds()
			row(name, string(l), figure(elapsed.Seconds(), " s"), fmt.Sprint(len(t.tap.Requests())), figure(used, " s"), figure(used*6000/fleetSize, " s"))
		}

		phase("Start", 0, func() time.Duration { return t.until(startAll, complete(fleetSize)) })
		stopAll()
		phase("Restart", 0, func() time.Duration {
			started := time.Now()
			startAll()
			return t.quiesce(time.Second).Sub(started)
		})
		// This also lets the syncs that upstream schedules at its start go by.
		idle := b.serverCPU(func() { time.Sleep(resourceslice.DefaultSyncDelay) })
		phase("Wipe", idle/resourceslice.DefaultSyncDelay.Seconds(), func() time.Duration {
			return t.until(func() { b.inParallel(fleetSize, fleetSize, func(i int) { t.wipe(nodeName(i)) }) }, complete(fleetSize))
		})
		stopAll()
		t.wipe("")
	}
}

// listing compares the two ways in which an informer can start.
func (b *bench) listing() {
	t, created := b.trial(0), 0
	slices := b.Client.ResourceV1().ResourceSlices()
	header("1,000 nodes fetch their slice", "Plain list: time", "API server CPU", "Streaming list: time", "API server CPU")
	for _, total := range []int{1000, 6000} {
		b.inParallel(32, total-created, func(i int) {
			name := nodeName(created + i)
			must(slices.Create(b.ctx, &resourceapi.ResourceSlice{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: resourceapi.ResourceSliceSpec{
				Driver: t.driver, NodeName: &name, Pool: resourceapi.ResourcePool{Name: name, ResourceSliceCount: 1}, Devices: fixture.Devices("d", 8),
			}}, metav1.CreateOptions{}))
		})
		created = total

		cells := []string{fmt.Sprintf("%d slices in the cluster", total)}
		for _, streaming := range []bool{false, true} {
			fetchAll := func() { b.inParallel(fleetSize, fleetSize, func(i int) { t.fetch(nodeName(i), streaming) }) }
			fetchAll() // Opens the connections, which would count against whichever way is first.
			time.Sleep(2 * time.Second)

			var elapsed time.Duration
			used := b.serverCPU(func() {
				started := time.Now()
				fetchAll()
				elapsed = time.Since(started)
			})
			cells = append(cells, figure(elapsed.Seconds(), " s"), figure(used, " s"))
			time.Sleep(2 * time.Second)
		}
		row(cells...)
	}
}

// fetch gets a node's slices and opens a watch, in two requests or in one.
func (t *trial) fetch(node string, streaming bool) {
	slices := t.Client.ResourceV1().ResourceSlices()
	options := metav1.ListOptions{FieldSelector: "spec.nodeName=" + node + ",spec.driver=" + t.driver}
	if streaming {
		options.SendInitialEvents, options.AllowWatchBookmarks, options.ResourceVersionMatch = new(true), true, metav1.ResourceVersionMatchNotOlderThan
	} else {
		options.ResourceVersion = must(slices.List(t.ctx, options)).ResourceVersion
	}
	w := must(slices.Watch(t.ctx, options))
	defer w.Stop()
	for streaming {
		switch event := <-w.ResultChan(); event.Type {
		case watch.Added:
		case watch.Bookmark:
			streaming = false
		default: // The server gave up under load, and an informer would try again.
			w.Stop()
			t.fetch(node, true)
			return
		}
	}
}
