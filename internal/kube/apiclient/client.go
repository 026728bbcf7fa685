// Package apiclient sends the library's requests and says what their failures mean.
package apiclient

import (
	"context"
	"sync/atomic"
	"time"

	resourceapi "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	draclient "k8s.io/dynamic-resource-allocation/client"
)

// RequestTimeout frees a worker whose request was lost without a trace.
const RequestTimeout = 30 * time.Second

const (
	// qpsPerPool is the part of a rate limit that one pool at a time can use up.
	qpsPerPool = 5
	// minToReserve is the lowest bound on writes that can spare one for bad news.
	minToReserve = 8
)

// sliceAPI is the part of client-go's ResourceSlice client that the library uses.
type sliceAPI interface {
	List(context.Context, metav1.ListOptions) (*resourceapi.ResourceSliceList, error)
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
	Create(context.Context, *resourceapi.ResourceSlice, metav1.CreateOptions) (*resourceapi.ResourceSlice, error)
	Update(context.Context, *resourceapi.ResourceSlice, metav1.UpdateOptions) (*resourceapi.ResourceSlice, error)
	Delete(context.Context, string, metav1.DeleteOptions) error
}

// Client reaches ResourceSlices in whichever API version is served.
type Client struct {
	api sliceAPI
	// qps is zero without a rate limit.
	qps   float64
	slots *slots

	writes, dryRuns atomic.Uint64
}

// IsFake reports whether a clientset is client-go's fake, which has no server behind it.
func IsFake(clientset kubernetes.Interface) bool { return restClient(clientset) == nil }

func restClient(clientset kubernetes.Interface) *rest.RESTClient {
	client, _ := draclient.New(clientset).RESTClient().(*rest.RESTClient)
	return client
}

// New returns a client with at most maxWrites writes in flight.
func New(clientset kubernetes.Interface, maxWrites int) *Client {
	c := &Client{api: draclient.New(checkedBeta{withoutRetries(clientset)}).ResourceSlices()}
	batch := maxWrites
	if maxWrites >= minToReserve {
		batch--
	}
	if IsFake(clientset) {
		c.api = newFakeAdapter(c.api)
	} else if limiter := restClient(clientset).GetRateLimiter(); limiter != nil {
		// Requests wait in the limiter in order of arrival, so bad news would
		// have to wait behind any more than it lets through in a second.
		c.qps = float64(limiter.QPS())
		batch = max(1, int(min(c.qps, float64(batch))))
	}
	c.slots = newSlots(batch, batch < maxWrites)
	return c
}

// Batch returns how many writes can be in flight now, apart from bad news.
func (c *Client) Batch() int { return c.slots.currentLimit() }

// ParallelPools returns how many pools to work on at once. More than a rate
// limit can serve would only leave several pools half-written.
func (c *Client) ParallelPools() int {
	if c.qps > 0 {
		return max(1, int(min(c.qps/qpsPerPool, float64(c.slots.most))))
	}
	return c.slots.most
}

// RefillTime returns how long the rate limiter needs, after some dry runs, to let
// the writes that follow go out together. A limiter does not tell its burst, so
// this assumes the customary twice its rate. With that burst, waiting does not
// delay the last write; with a larger one, it wastes at most two seconds.
func (c *Client) RefillTime(dryRuns, writes int) time.Duration {
	if c.qps < 1 {
		return 0
	}
	burst := 2 * c.qps
	missing := min(float64(writes), burst) - max(0, burst-float64(dryRuns))
	return time.Duration(max(0, missing) / c.qps * float64(time.Second))
}

// List returns the current slices. It never accepts a cached answer, which may
// be older than the writes of this driver's previous instance, and does not
// page, which would bypass the server's node index.
func (c *Client) List(ctx context.Context, selector string) (*resourceapi.ResourceSliceList, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*RequestTimeout)
	defer cancel()
	return c.api.List(ctx, metav1.ListOptions{FieldSelector: selector})
}

// Watch starts a watch.
func (c *Client) Watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	return c.api.Watch(ctx, options)
}

// Acquire waits for the right to one write or dry run, unless ctx ends first.
func (c *Client) Acquire(ctx context.Context, badNews bool) (release func(), err error) {
	return c.slots.acquire(ctx, badNews)
}

// Create creates a slice, or with dryRun only asks what would be stored.
func (c *Client) Create(ctx context.Context, slice *resourceapi.ResourceSlice, dryRun bool) (stored *resourceapi.ResourceSlice, err error) {
	err = c.write(ctx, dryRun, func(ctx context.Context) (err error) {
		stored, err = c.api.Create(ctx, slice, metav1.CreateOptions{DryRun: dryRunOption(dryRun)})
		return err
	})
	return stored, err
}

// Update updates a slice, or with dryRun only asks what would be stored.
func (c *Client) Update(ctx context.Context, slice *resourceapi.ResourceSlice, dryRun bool) (stored *resourceapi.ResourceSlice, err error) {
	err = c.write(ctx, dryRun, func(ctx context.Context) (err error) {
		stored, err = c.api.Update(ctx, slice, metav1.UpdateOptions{DryRun: dryRunOption(dryRun)})
		return err
	})
	return stored, err
}

// Delete deletes exactly the given version of a slice.
func (c *Client) Delete(ctx context.Context, slice metav1.ObjectMeta) error {
	return c.write(ctx, false, func(ctx context.Context) error {
		return c.api.Delete(ctx, slice.Name, metav1.DeleteOptions{
			Preconditions: &metav1.Preconditions{UID: &slice.UID, ResourceVersion: &slice.ResourceVersion},
		})
	})
}

// Passed counts the writes, or the dry runs, that have succeeded in any pool.
func (c *Client) Passed(dryRun bool) uint64 { return c.counter(dryRun).Load() }

func (c *Client) counter(dryRun bool) *atomic.Uint64 {
	if dryRun {
		return &c.dryRuns
	}
	return &c.writes
}

func (c *Client) write(ctx context.Context, dryRun bool, request func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
	defer cancel()
	err := request(ctx)
	switch {
	case err == nil:
		c.counter(dryRun).Add(1)
	case apierrors.IsTooManyRequests(err):
		c.slots.shrink()
	}
	return err
}

func dryRunOption(dryRun bool) []string {
	if dryRun {
		return []string{metav1.DryRunAll}
	}
	return nil
}
