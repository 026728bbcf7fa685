package resourceslice

import (
	"context"
	"fmt"

	"github.com/slicekeeper/slicekeeper/internal/controller"
)

// Controller publishes the ResourceSlices of one driver and one owner. Its
// methods are safe for concurrent use.
type Controller controller.Controller

func (c *Controller) core() *controller.Controller { return (*controller.Controller)(c) }

// New returns a controller that does nothing until it is started, but already
// takes submissions. It deletes no pool that it has not been told about until
// the driver states its whole set, through Options.Resources,
// [Controller.PublishResources], [Controller.Update] or [Controller.RemovePoolsExcept].
func New(options Options) (*Controller, error) {
	if err := options.validate(true); err != nil {
		return nil, err
	}
	c := (*Controller)(controller.New(options.config()))
	if options.Resources != nil {
		c.Update(options.Resources)
	}
	return c, nil
}

// StartController starts a controller in the background, and returns once it
// has listed the existing slices. It runs until ctx ends or Stop is called.
//
// Options.Resources is the whole set of pools, and invalid ones go to the
// ErrorHandler. Pools that exist at the start and that the driver never names
// are deleted after SyncDelay, which gives discovery time to catch up.
func StartController(ctx context.Context, options Options) (*Controller, error) {
	if options.Resources == nil {
		options.Resources = &DriverResources{}
	}
	c, err := New(options)
	if err != nil {
		return nil, err
	}
	if err := c.core().StartInBackground(ctx); err != nil {
		return nil, fmt.Errorf("start ResourceSlice controller: %w", err)
	}
	return c, nil
}

// Start runs the controller until ctx ends or Stop is called, and then returns
// nil. It fails at once if it may not list ResourceSlices or the server has
// none. It waits for a server that is unreachable, and then believes such an
// answer only once it has lasted for 2 s. A controller runs only once.
func (c *Controller) Start(ctx context.Context) error { return c.core().Start(ctx) }

// Stop ends all work, requests in flight included, and waits for that. It
// leaves the slices in place; see [Controller.Withdraw].
func (c *Controller) Stop() {
	if c != nil {
		c.core().Stop()
	}
}
