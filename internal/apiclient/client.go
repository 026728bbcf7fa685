// Package apiclient sends the library's requests and says what their failures mean.
package apiclient

import (
	"context"
	"sync/atomic"
	"time"

	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	draclient "k8s.io/dynamic-resource-allocation/client"
)

// RequestTimeout frees a worker whose request was lost without a trace.
const RequestTimeout = 30 * time.Second

// qpsPerPool is the part of a rate limit that one pool at a time can use up.
const qpsPerPool = 5

// Client reaches ResourceSlices in whichever API version is served.
type Client struct {
	dra  *draclient.Client
	rest *rest.RESTClient
	// slots bounds the writes in flight.
	slots chan struct{}
	// fakeEvents is the channel of a fake clientset's watch.
	fakeEvents atomic.Pointer[<-chan watch.Event]
}

// New returns a client with at most maxWrites writes in flight.
func New(clientset kubernetes.Interface, maxWrites int) *Client {
	c := &Client{dra: draclient.New(clientset)}
	c.rest, _ = c.dra.RESTClient().(*rest.RESTClient)
	if c.Fake() {
		maxWrites = 1 // See awaitFakeWatch.
	}
	c.slots = make(chan struct{}, maxWrites)
	return c
}

// Fake reports whether this is client-go's fake clientset. That one ignores
// selectors and preconditions, sets no resource versions, and stores dry runs.
func (c *Client) Fake() bool { return c.rest == nil }

// ParallelPools returns how many pools to work on at once. Requests wait in the
// rate limiter in order of arrival, so sending more than it lets through would
// only put urgent work behind them and leave several pools half-written.
func (c *Client) ParallelPools() int {
	if limiter := c.rest.GetRateLimiter(); limiter != nil {
		return max(1, int(min(limiter.QPS()/qpsPerPool, float32(cap(c.slots)))))
	}
	return cap(c.slots)
}

// RefillTime returns how long the rate limiter needs, after some dry runs, to let
// the writes that follow go out together. A limiter does not tell its burst, so
// this assumes the customary twice its rate. With that burst, waiting does not
// delay the last write; with a larger one, it wastes at most two seconds.
func (c *Client) RefillTime(dryRuns, writes int) time.Duration {
	limiter := c.rest.GetRateLimiter()
	if limiter == nil || limiter.QPS() < 1 {
		return 0
	}
	qps := float64(limiter.QPS())
	burst := 2 * qps
	missing := min(float64(writes), burst) - max(0, burst-float64(dryRuns))
	return time.Duration(max(0, missing) / qps * float64(time.Second))
}

// List returns the current slices. It never accepts a cached answer, which may
// be older than the writes of this driver's previous instance, and does not
// page, which would bypass the server's node index.
func (c *Client) List(ctx context.Context, selector string) (*resourceapi.ResourceSliceList, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*RequestTimeout)
	defer cancel()
	return c.dra.ResourceSlices().List(ctx, metav1.ListOptions{FieldSelector: selector})
}

// Watch starts a watch.
func (c *Client) Watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	w, err := c.dra.ResourceSlices().Watch(ctx, options)
	if err == nil && c.Fake() {
		c.fakeEvents.Store(new(w.ResultChan()))
	}
	return w, err
}

// awaitFakeWatch keeps writes from outrunning a fake watch, which panics when it is full.
func (c *Client) awaitFakeWatch(ctx context.Context) {
	for ctx.Err() == nil {
		if events := c.fakeEvents.Load(); events == nil || len(*events) <= cap(*events)/4 {
			return
		}
		time.Sleep(time.Millisecond)
	}
}

// Create creates a slice, or with dryRun only asks what would be stored.
func (c *Client) Create(ctx context.Context, slice *resourceapi.ResourceSlice, dryRun bool) (stored *resourceapi.ResourceSlice, err error) {
	err = c.write(ctx, func(ctx context.Context) (err error) {
		stored, err = c.dra.ResourceSlices().Create(ctx, slice, metav1.CreateOptions{DryRun: dryRunOption(dryRun)})
		return err
	})
	return stored, err
}

// Update updates a slice, or with dryRun only asks what would be stored.
func (c *Client) Update(ctx context.Context, slice *resourceapi.ResourceSlice, dryRun bool) (stored *resourceapi.ResourceSlice, err error) {
	err = c.write(ctx, func(ctx context.Context) (err error) {
		stored, err = c.dra.ResourceSlices().Update(ctx, slice, metav1.UpdateOptions{DryRun: dryRunOption(dryRun)})
		return err
	})
	return stored, err
}

// Delete deletes exactly the given version of a slice.
func (c *Client) Delete(ctx context.Context, slice metav1.ObjectMeta) error {
	return c.write(ctx, func(ctx context.Context) error {
		return c.dra.ResourceSlices().Delete(ctx, slice.Name, metav1.DeleteOptions{
			Preconditions: &metav1.Preconditions{UID: &slice.UID, ResourceVersion: &slice.ResourceVersion},
		})
	})
}

func (c *Client) write(ctx context.Context, request func(context.Context) error) error {
	select {
	case c.slots <- struct{}{}:
		defer func() { <-c.slots }()
		c.awaitFakeWatch(ctx)
	case <-ctx.Done():
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
	defer cancel()
	return request(ctx)
}

func dryRunOption(dryRun bool) []string {
	if dryRun {
		return []string{metav1.DryRunAll}
	}
	return nil
}
