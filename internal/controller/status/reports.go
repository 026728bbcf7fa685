package status

import (
	"context"
	"slices"
	"sync"

	"k8s.io/client-go/util/workqueue"
)

const (
	publishingFailed = "Publishing ResourceSlices failed"
	// maxHeard bounds the memory of a pool whose problems keep changing.
	maxHeard = 64
)

// heard holds the kinds of problem that the driver knows of.
type heard []string

// hear reports whether any of the problems is new.
func (h *heard) hear(problems ...Problem) (news bool) {
	for _, problem := range problems {
		if problem.Kind != "" && !slices.Contains(*h, problem.Kind) {
			*h, news = append((*h)[max(0, len(*h)-max(maxHeard, len(problems))+1):], problem.Kind), true
		}
	}
	return news
}

// reportNew reports a pool's problems if any is new. A final outcome ends all others.
func (b *Board) reportNew(p *pool, problems []Problem, final bool) {
	if p.reported.hear(problems...) {
		b.Enqueue(Join(problems), publishingFailed)
	}
	if final {
		p.reported = nil
		p.reported.hear(problems...)
		if p.Invalid != nil {
			p.reported.hear(*p.Invalid)
		}
	}
}

// Notice reports a problem that a pass has got past, unless the driver knows of it.
func (b *Board) Notice(name string, problem Problem) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.reportNew(b.pools[name], []Problem{problem}, false)
}

// Reporter hands problems to the ErrorHandler, which may take its time.
type Reporter struct {
	queue workqueue.TypedInterface[*report]

	mu     sync.Mutex
	topics map[string]*heard
}

type report struct {
	err error
	msg string
}

func newReporter() *Reporter {
	return &Reporter{queue: workqueue.NewTyped[*report](), topics: map[string]*heard{}}
}

// Enqueue reports a problem, whether or not it is known.
func (r *Reporter) Enqueue(err error, msg string) { r.queue.Add(&report{err, msg}) }

// Report reports a problem that is not about one pool, unless it is known under
// the same message. One without an error ends all those.
func (r *Reporter) Report(msg string, problem Problem) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if problem.Err == nil {
		delete(r.topics, msg)
		return
	}
	if r.topics[msg] == nil {
		r.topics[msg] = &heard{}
	}
	if r.topics[msg].hear(problem) {
		r.Enqueue(problem.Err, msg)
	}
}

// Deliver calls the handler, one report at a time, until ctx ends.
func (r *Reporter) Deliver(ctx context.Context, handler func(context.Context, error, string)) {
	defer context.AfterFunc(ctx, r.queue.ShutDown)()
	for {
		next, shutdown := r.queue.Get()
		if shutdown || ctx.Err() != nil {
			return
		}
		handler(ctx, next.err, next.msg)
		r.queue.Done(next)
	}
}
