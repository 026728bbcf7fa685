package slicetest

import (
	"time"

	"k8s.io/client-go/util/workqueue"
)

// UpstreamQueue returns a queue for the Options.Queue of upstream's controller, for
// tests that run it for a minute or more under testing/synctest.
//
// A minute after it has created a slice, that controller syncs again and again
// until the clock has moved on. A fake clock never does while it is that busy, so
// the test hangs. This queue delays by a nanosecond more than it is asked to.
func UpstreamQueue() workqueue.TypedRateLimitingInterface[string] {
	return lateQueue{workqueue.NewTypedRateLimitingQueue(workqueue.DefaultTypedControllerRateLimiter[string]())}
}

type lateQueue struct {
	workqueue.TypedRateLimitingInterface[string]
}

func (q lateQueue) AddAfter(pool string, delay time.Duration) {
	q.TypedRateLimitingInterface.AddAfter(pool, delay+time.Nanosecond)
}
