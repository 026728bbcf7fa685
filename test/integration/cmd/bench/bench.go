package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/workqueue"
	upstream "k8s.io/dynamic-resource-allocation/resourceslice"

	"github.com/slicekeeper/slicekeeper/internal/testcluster/fixture"
	"github.com/slicekeeper/slicekeeper/owner"
	"github.com/slicekeeper/slicekeeper/resourceslice"
	"github.com/slicekeeper/slicekeeper/test/integration/controlplane"
	"github.com/slicekeeper/slicekeeper/test/integration/judge"
	"github.com/slicekeeper/slicekeeper/test/integration/wire"
)

const link = 10 * time.Millisecond

type bench struct {
	*controlplane.ControlPlane
	ctx context.Context
}

type library string

const (
	theirs library = "upstream"
	ours   library = "slicekeeper"
)

var libraries = []library{theirs, ours}

type publisher interface {
	Update(*resourceslice.DriverResources)
	Stop()
}

// start runs either library with its default options.
func (b *bench) start(l library, options upstream.Options) publisher {
	if l == theirs {
		return must(upstream.StartController(b.ctx, options))
	}
	return must(resourceslice.StartController(b.ctx, resourceslice.Options{
		DriverName: options.DriverName, KubeClient: options.KubeClient, Owner: options.Owner, Resources: options.Resources,
	}))
}

// trial is one measurement, under a driver name of its own.
type trial struct {
	*bench
	driver string
	tap    *wire.Tap
	client kubernetes.Interface
}

// trial returns one whose client adds a delay to each request, and has no rate limit.
func (b *bench) trial(delay time.Duration) *trial {
	t := &trial{bench: b, driver: "d" + rand.String(8) + ".example.com", tap: &wire.Tap{}}
	t.tap.Intercept(func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		time.Sleep(delay)
		return next.RoundTrip(r)
	})
	t.client = t.tap.Client(b.Config)
	return t
}

// limitedConfig has the rate limit that most drivers default to.
func (t *trial) limitedConfig() *rest.Config {
	config := t.tap.Config(t.Config)
	config.QPS, config.Burst = 5, 10
	return config
}

func (t *trial) options(o *owner.Owner, resources *resourceslice.DriverResources) upstream.Options {
	return upstream.Options{DriverName: t.driver, KubeClient: t.client, Owner: o, Resources: resources}
}

// wipe deletes the driver's slices, on one node if it is named.
func (t *trial) wipe(node string) {
	selector := "spec.driver=" + t.driver
	if node != "" {
		selector += ",spec.nodeName=" + node
	}
	check(t.Client.ResourceV1().ResourceSlices().DeleteCollection(t.ctx, metav1.DeleteOptions{}, metav1.ListOptions{FieldSelector: selector}))
}

// until runs an action, and returns the time from its start to the write for
// which done is true, as an independent watch sees it.
func (t *trial) until(action func(), done func(judge.Event) bool) time.Duration {
	elapsed, ok := t.within(10*time.Minute, action, done)
	if !ok {
		panic(errors.New("the slices never got there"))
	}
	return elapsed
}

func (t *trial) within(limit time.Duration, action func(), done func(judge.Event) bool) (time.Duration, bool) {
	reached := make(chan time.Time, 1)
	signal := sync.OnceFunc(func() { reached <- time.Now() })
	monitor := must(judge.Watch(t.Client, t.driver, func(e judge.Event, _ func(string) judge.Pool) {
		if done(e) {
			signal()
		}
	}))
	defer monitor.Stop()
	time.Sleep(50 * time.Millisecond) // Lets the watch open.

	started := time.Now()
	action()
	select {
	case at := <-reached:
		return at.Sub(started), true
	case <-time.After(limit):
		return limit, false
	case <-t.ctx.Done():
		panic(t.ctx.Err())
	}
}

// publish starts a library and waits until its pools are stored.
func (t *trial) publish(l library, options upstream.Options) (p publisher, elapsed time.Duration) {
	elapsed = t.until(func() { p = t.start(l, options) }, complete(len(options.Resources.Pools)))
	return p, elapsed
}

// quiesce waits until there has been no request for a while, and returns when the last one was seen.
func (t *trial) quiesce(period time.Duration) time.Time {
	last, count := time.Now(), len(t.tap.Requests())
	for ; time.Since(last) < period; time.Sleep(20 * time.Millisecond) {
		if now := len(t.tap.Requests()); now != count {
			last, count = time.Now(), now
		}
	}
	return last
}

// complete is true once writes have left this many pools complete.
func complete(pools int) func(judge.Event) bool {
	whole := map[string]bool{}
	return func(e judge.Event) bool {
		if whole[e.Slice.Spec.Pool.Name] = true; !e.Pool.Complete() {
			delete(whole, e.Slice.Spec.Pool.Name)
		}
		return len(whole) == pools
	}
}

func (b *bench) node(name string) *owner.Owner {
	must(b.Client.CoreV1().Nodes().Create(b.ctx, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{}))
	return owner.Node(name)
}

func manyPools(count, slices, devices int) *resourceslice.DriverResources {
	resources := &resourceslice.DriverResources{Pools: map[string]resourceslice.Pool{}}
	for i := range count {
		resources.Pools[fmt.Sprint("p", i)] = fixture.SharedPool(slices, devices)
	}
	return resources
}

func (b *bench) inParallel(workers, count int, work func(i int)) {
	workqueue.ParallelizeUntil(b.ctx, workers, count, work)
}
