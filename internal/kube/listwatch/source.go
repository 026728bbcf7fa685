package listwatch

import (
	"context"
	"errors"
	"math"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"

	"github.com/slicekeeper/slicekeeper/internal/async/jitter"
)

const (
	// maxPause is the longest wait before another list, unless the server asks for more.
	maxPause = 30 * time.Second
	// A watch is short if it ends within minLife and without an event.
	// maxShortWatches of those in a row are a failure.
	minLife         = time.Second
	maxShortWatches = 3
)

var errShortWatches = errors.New("each watch ends as soon as it has opened")

// Source is a set of objects on the API server.
type Source struct {
	// Type is an example of the objects.
	Type runtime.Object
	// FieldSelector may be empty.
	FieldSelector string
	// List has to be a consistent read, so it must not set a resource version.
	List func(ctx context.Context, fieldSelector string) (runtime.Object, error)
	// Watch gets options that include FieldSelector.
	Watch func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error)
}

// Hooks tell how [Source.Reflect] is getting on. They are called one at a time.
type Hooks struct {
	// Listing is called before the request whose answer will replace the store's
	// content. It may be nil.
	Listing func()
	// Watching is called when a watch is open that continues where the store is.
	// It may be nil.
	Watching func()
	// Interrupted is called when it will take another list to go on. It gets the
	// error of the list or watch that failed, if one did; see [IsFirmDenial]. If
	// it returns an error, Reflect gives up.
	Interrupted func(error) error
}

// Reflect keeps a store current, also across a restore of etcd. It returns nil
// when ctx ends.
func (s Source) Reflect(ctx context.Context, store cache.ReflectorStore, hooks Hooks) error {
	pauses, patient, shortWatches := backoff(), false, 0
	denied := denials{began: time.Now()}
	for {
		r := &round{source: s, hooks: hooks, patient: patient, wary: shortWatches >= maxShortWatches}
		progressed, err := r.run(ctx, store)
		if ctx.Err() != nil {
			return nil //nolint:nilerr // Whatever failed was cancelled.
		}
		if r.resuming { // A watch was open.
			denied = denials{}
			if shortWatches++; progressed || time.Since(r.openedAt) >= minLife {
				shortWatches = 0
			}
			if err == nil && shortWatches >= maxShortWatches {
				err = errShortWatches
			}
		}
		if err := hooks.Interrupted(denied.judge(err, time.Now())); err != nil {
			return err
		}
		patient = r.slowStart
		if progressed {
			pauses = backoff()
		}
		seconds, _ := apierrors.SuggestsClientDelay(err)
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(max(jitter.UpTo(pauses.Step()), time.Duration(seconds)*time.Second)):
		}
	}
}

func backoff() wait.Backoff {
	return wait.Backoff{Duration: 200 * time.Millisecond, Factor: 2, Steps: math.MaxInt32, Cap: maxPause}
}
