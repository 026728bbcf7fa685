package nodeplugin

import (
	"context"
	"fmt"
	"sync"

	"k8s.io/client-go/util/workqueue"
	"k8s.io/dynamic-resource-allocation/kubeletplugin"
)

type errorHandler = func(ctx context.Context, err error, msg string)

// problems brings the controller's problems and the plugin's own to one handler,
// one at a time.
type problems struct {
	barrier barrier
	handler errorHandler
	mu      sync.Mutex
	queue   workqueue.TypedInterface[*error]
}

func newProblems(barrier barrier, handler errorHandler, driver kubeletplugin.DRAPlugin) *problems {
	if handler == nil {
		handler = func(ctx context.Context, err error, msg string) { driver.HandleError(ctx, recoverable(err), msg) }
	}
	return &problems{barrier: barrier, handler: handler, queue: workqueue.NewTyped[*error]()}
}

func (p *problems) handle(ctx context.Context, err error, msg string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.barrier.pass(ctx) == nil {
		p.handler(ctx, err, msg)
	}
}

// add does not block, so it may be called under a lock that the handler needs.
func (p *problems) add(err error) { p.queue.Add(&err) }

func (p *problems) run(ctx context.Context) {
	context.AfterFunc(ctx, p.queue.ShutDown)
	for {
		err, shutdown := p.queue.Get()
		if shutdown {
			return
		}
		p.handle(ctx, *err, "The kubelet plugin has a problem")
		p.queue.Done(err)
	}
}

// recoverable keeps a driver from exiting over something that a restart cannot mend.
func recoverable(err error) error {
	return fmt.Errorf("%w: %w", kubeletplugin.ErrRecoverable, err)
}
