// Package writer sends the steps of one pool's plans, and remembers what the
// server made of them: which content it takes, which writes it has not answered,
// and which slices it fails on every time.
package writer

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	resourceapi "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/klog/v2"

	"github.com/slicekeeper/slicekeeper/internal/async/chans"
	"github.com/slicekeeper/slicekeeper/internal/kube/apiclient"
	"github.com/slicekeeper/slicekeeper/internal/kube/cache"
	"github.com/slicekeeper/slicekeeper/internal/pool/plan"
)

// Env is what the writers of all pools share.
type Env struct {
	Client *apiclient.Client
	View   *cache.View
	// Wrote follows each write that is not a dry run.
	Wrote func(plan.Verb, apiclient.Outcome)
}

// Writer writes one pool. It is not safe for concurrent use.
type Writer struct {
	env  Env
	pool string

	Answers    Answers
	Unanswered Unanswered
	strikes    strikes
}

// NewWriter returns the writer for a pool.
func NewWriter(env Env, pool string) *Writer {
	return &Writer{env: env, pool: pool, Answers: Answers{}, Unanswered: Unanswered{}, strikes: strikes{}}
}

// Batch is steps in stages, to be sent.
type Batch struct {
	Stages   [][]plan.Step
	DryRun   bool
	BadNews  bool
	Renderer plan.Renderer
	// Overtaken is closed when other work should go first. The first and the
	// last requests are sent all the same, so that every pool gets somewhere.
	Overtaken <-chan struct{}
}

// Send sends the steps of each stage at once, and goes on to the next only if all succeed.
func (w *Writer) Send(ctx context.Context, batch Batch) (report Report) {
	sent, left := 0, len(slices.Concat(batch.Stages...))
	makesWay := func() bool {
		size := w.env.Client.Batch()
		if sent >= size && left > size && chans.Closed(batch.Overtaken) {
			return true
		}
		sent, left = sent+1, left-1
		return false
	}
	for _, stage := range batch.Stages {
		replies := w.sendStage(ctx, batch, stage, makesWay)
		for i, reply := range replies {
			w.note(ctx, batch, stage[i], reply, &report)
		}
		report.Unfinished = len(replies) < len(stage)
		if report.spoilt() {
			break
		}
	}
	return report
}

type reply struct {
	stored *plan.Slice
	err    error
}

// sendStage returns a reply for each step that it has sent. It stops once a whole
// batch has failed in a row, since the rest would only add to an outage.
func (w *Writer) sendStage(ctx context.Context, batch Batch, stage []plan.Step, makesWay func() bool) []reply {
	replies := make([]reply, len(stage))
	var failuresInARow atomic.Int64
	var wg sync.WaitGroup
	defer wg.Wait()
	for i, step := range stage {
		release, err := w.env.Client.Acquire(ctx, batch.BadNews)
		if err != nil {
			return replies[:i]
		}
		if failuresInARow.Load() >= max(minOutage, int64(w.env.Client.Batch())) || makesWay() {
			release()
			return replies[:i]
		}
		wg.Go(func() {
			for release != nil {
				passed := w.env.Client.Passed(batch.DryRun)
				replies[i] = w.request(ctx, batch, step)
				if outcome := apiclient.Classify(replies[i].err); outcome == apiclient.Done || outcome == apiclient.Refused {
					failuresInARow.Store(0)
				} else {
					failuresInARow.Add(1)
				}
				release()
				release = w.acquireAgain(ctx, batch, replies[i].err, passed)
			}
		})
	}
	return replies
}

// acquireAgain returns a slot for a request that our own burst has crowded out, and
// nil for any other. The sign is that the server has taken other writes since that
// one was sent. To sit out its Retry-After would leave the pool half-written.
func (w *Writer) acquireAgain(ctx context.Context, batch Batch, failure error, passedBefore uint64) (release func()) {
	if !apierrors.IsTooManyRequests(failure) {
		return nil
	}
	release, err := w.env.Client.Acquire(ctx, batch.BadNews)
	if err != nil {
		return nil
	}
	if w.env.Client.Passed(batch.DryRun) == passedBefore {
		release()
		return nil
	}
	return release
}

// minOutage is the fewest failures in a row that are not taken for chance.
const minOutage = 5

func (w *Writer) request(ctx context.Context, batch Batch, step plan.Step) (r reply) {
	if !batch.DryRun {
		done := w.env.View.Writing(batch.Renderer.Name(step), step)
		defer done()
	}
	var stored *resourceapi.ResourceSlice
	switch step.Verb {
	case plan.Create:
		stored, r.err = w.env.Client.Create(ctx, batch.Renderer.Object(step), batch.DryRun)
	case plan.Update:
		stored, r.err = w.env.Client.Update(ctx, batch.Renderer.Object(step), batch.DryRun)
	case plan.Delete:
		r.err = w.env.Client.Delete(ctx, step.Old.Meta)
	}
	if log := klog.FromContext(ctx).V(4); log.Enabled() {
		log.Info("Sent ResourceSlice", "verb", step.Verb, "slice", batch.Renderer.Name(step), "generation", step.Generation,
			"devices", len(step.Body.Devices()), "dryRun", batch.DryRun, "fence", step.IsFence(), "err", r.err)
	}
	if r.err == nil && stored != nil {
		r.stored = plan.ObserveLike(stored, step.Body)
	}
	if !batch.DryRun {
		w.record(ctx, step, r)
	}
	return r
}

// record puts a write into the view as soon as it is answered.
func (w *Writer) record(ctx context.Context, step plan.Step, r reply) {
	if r.err == nil || ctx.Err() == nil {
		w.env.Wrote(step.Verb, apiclient.Classify(r.err))
	}
	switch {
	case r.err != nil:
	case r.stored != nil:
		w.env.View.Stored(w.pool, r.stored)
	case len(step.Old.Meta.Finalizers) == 0:
		w.env.View.Deleted(w.pool, step.Old)
	default: // The slice lives on, in a version that the reply does not tell.
		w.env.View.MarkStale(w.pool)
	}
}
