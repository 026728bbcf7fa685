package resourceslice

import (
	"context"
)

// PublishResources states the whole set of pools; any other is removed. It
// returns an [InvalidError] for each bad pool, joined, and publishes the others
// all the same. It does not wait; see [Controller.Wait].
func (c *Controller) PublishResources(_ context.Context, resources DriverResources) error {
	return c.core().SubmitAll(resources.Pools, draftPool, true)
}

// Update is [Controller.PublishResources] with errors going to the
// ErrorHandler. Nil means no pools.
func (c *Controller) Update(resources *DriverResources) {
	if resources == nil {
		resources = &DriverResources{}
	}
	_ = c.core().SubmitAll(resources.Pools, draftPool, false)
}

// UpdatePool adds or replaces one pool, at a cost that does not depend on how
// many others there are. It returns an [InvalidError] if the pool is bad.
func (c *Controller) UpdatePool(name string, pool Pool) error {
	return c.core().Submit(draftPool(name, pool))
}

// RemovePool removes one pool, even if it was published by an earlier instance
// and never submitted to this one. A pool outside Options.PoolNames stays, and is
// reported to the ErrorHandler.
func (c *Controller) RemovePool(name string) {
	c.core().RemovePool(name)
}

// RemovePoolsExcept states the whole set of pools by name, for drivers that
// submit them one at a time. Any other pool is removed, leftovers of an earlier
// instance included. A named pool that has not been submitted yet stays as it is.
func (c *Controller) RemovePoolsExcept(names ...string) {
	c.core().RemovePoolsExcept(names...)
}

// ReportScan tells why the driver cannot look for its devices, or with nil that it
// can again. The slices stay as they are. Readiness fails meanwhile, and the status,
// metrics, Events and the Node condition tell administrators. Repeating a report costs nothing.
func (c *Controller) ReportScan(err error) { c.core().ReportScan(err) }

// Withdraw removes all of this controller's slices, and waits until they are
// gone. Later submissions publish again.
//
// It also works after the controller has stopped, given a fresh context. Do not
// call it then if another instance may have taken over.
func (c *Controller) Withdraw(ctx context.Context) error {
	return c.core().Withdraw(ctx)
}
