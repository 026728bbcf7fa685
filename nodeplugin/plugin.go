package nodeplugin

import (
	"context"
	"errors"
	"sync"

	"k8s.io/dynamic-resource-allocation/kubeletplugin"
	registerapi "k8s.io/kubelet/pkg/apis/pluginregistration/v1"

	"github.com/slicekeeper/slicekeeper/internal/node/claims"
	"github.com/slicekeeper/slicekeeper/internal/node/health"
	"github.com/slicekeeper/slicekeeper/nodeplugin/internal/caretaker"
	"github.com/slicekeeper/slicekeeper/resourceslice"
)

// Plugin is a running kubelet plugin. It has the PublishResources,
// RegistrationStatus and Stop of a kubeletplugin.Helper, and the other methods
// of its controller. That is already running, so do not call its Start.
//
// Submit through the Plugin, not through its Controller field: the features of
// [Config] go by what the Plugin has been given.
//
// One that is built by hand around a Controller, as for a test, passes all calls
// on to that, and serves no kubelet.
type Plugin struct {
	*resourceslice.Controller
	*parts
}

// parts is behind a pointer because a Plugin value has the controller's methods.
// Those that stand in for them need value receivers to keep it so. It is nil in a
// Plugin that Start has not made.
type parts struct {
	helper     *kubeletplugin.Helper
	barrier    barrier
	problems   *problems
	rules      *rules
	publisher  *claims.Publisher
	supervisor *supervisor
	caretaker  *caretaker.Caretaker
	// health is nil without Config.DeviceHealth.
	health *health.Tracker

	cancel  context.CancelFunc
	running sync.WaitGroup
}

// PublishResources is [resourceslice.Controller.PublishResources]. Unlike the
// Helper's, it returns an error for invalid pools, while it still publishes the
// others. That error matches kubeletplugin.ErrRecoverable.
func (p *Plugin) PublishResources(ctx context.Context, resources resourceslice.DriverResources) error {
	if p == nil {
		// A call of the kubelet can come between the end of Start and the assignment of its result.
		return recoverable(resourceslice.ErrNotStarted)
	}
	return forDriver(p.submitAll(resources, claims.FromPool, func(all resourceslice.DriverResources) error { return p.Controller.PublishResources(ctx, all) }))
}

// PublishInventories is [resourceslice.Controller.PublishInventories], with the
// errors of [Plugin.PublishResources].
func (p Plugin) PublishInventories(ctx context.Context, resources resourceslice.DriverResources) error {
	return forDriver(p.submitAll(resources, claims.FromMerged, func(all resourceslice.DriverResources) error { return p.Controller.PublishInventories(ctx, all) }))
}

func forDriver(err error) error {
	if err == nil || errors.Is(err, resourceslice.ErrStopped) {
		return err
	}
	return recoverable(err)
}

// Update is [resourceslice.Controller.Update].
func (p Plugin) Update(resources *resourceslice.DriverResources) {
	if resources == nil {
		resources = &resourceslice.DriverResources{}
	}
	_ = p.submitAll(*resources, claims.FromPool, func(all resourceslice.DriverResources) error {
		p.Controller.Update(&all)
		return nil
	})
}

func (p Plugin) submitAll(resources resourceslice.DriverResources, form func(resourceslice.Pool) claims.Submission, submit func(resourceslice.DriverResources) error) error {
	if p.parts == nil {
		return submit(resources)
	}
	p.caretaker.ReleaseAllBut()
	p.supervisor.beforeSubmission()
	defer p.devicesChanged()
	return p.publisher.SubmitAll(resources.Pools, form, submit)
}

// UpdatePool is [resourceslice.Controller.UpdatePool].
func (p Plugin) UpdatePool(name string, pool resourceslice.Pool) error {
	if p.parts == nil {
		return p.Controller.UpdatePool(name, pool)
	}
	return p.submit(name, claims.FromPool(pool))
}

// UpdateInventory is [resourceslice.Controller.UpdateInventory].
func (p Plugin) UpdateInventory(name string, inventory resourceslice.Inventory) error {
	if p.parts == nil {
		return p.Controller.UpdateInventory(name, inventory)
	}
	return p.submit(name, claims.FromInventory(inventory))
}

func (p *parts) submit(name string, submission claims.Submission) error {
	p.caretaker.Release(name)
	p.supervisor.beforeSubmission()
	defer p.devicesChanged()
	return p.publisher.Submit(name, submission)
}

// RemovePool is [resourceslice.Controller.RemovePool].
func (p Plugin) RemovePool(name string) {
	if p.parts == nil {
		p.Controller.RemovePool(name)
		return
	}
	p.caretaker.Release(name)
	p.supervisor.beforeSubmission()
	defer p.devicesChanged()
	p.publisher.Remove(name)
}

// RemovePoolsExcept is [resourceslice.Controller.RemovePoolsExcept].
func (p Plugin) RemovePoolsExcept(names ...string) {
	if p.parts == nil {
		p.Controller.RemovePoolsExcept(names...)
		return
	}
	p.caretaker.ReleaseAllBut(names...)
	p.supervisor.beforeSubmission()
	defer p.devicesChanged()
	p.publisher.RemoveExcept(names)
}

// Withdraw is [resourceslice.Controller.Withdraw]. It removes devices in use too.
func (p Plugin) Withdraw(ctx context.Context) error {
	if p.parts != nil {
		p.caretaker.ReleaseAllBut()
		p.publisher.Forget()
	}
	return p.Controller.Withdraw(ctx)
}

func (p *parts) devicesChanged() {
	p.rules.devicesChanged()
	if p.health != nil {
		p.health.DevicesChanged()
	}
}

// Wait is [resourceslice.Controller.Wait]. It fails while the devices are off
// offer for lack of a registration. Under Config.SingleWriter, it waits for an
// older pod to hand over, and does not wait for a newer pod's writes.
func (p Plugin) Wait(ctx context.Context) error {
	if p.parts == nil {
		return p.Controller.Wait(ctx)
	}
	if p.supervisor.behindOlder() != nil {
		// It can take its turn only once it has reached the server.
		if err := p.Controller.Wait(ctx); err != nil {
			return err
		}
	}
	if err := p.supervisor.awaitTurn(ctx); err != nil {
		return err
	}
	if err := p.Controller.Wait(ctx); err != nil {
		return err
	}
	return p.caretaker.Wait(ctx)
}

// RegistrationStatus returns what the kubelet said about the registration, or
// nil if it has not said anything yet. The kubelet does not say when it drops a
// plugin; [Plugin.Ready] does.
func (p *Plugin) RegistrationStatus() *registerapi.RegistrationStatus {
	if p.parts == nil {
		return nil
	}
	return p.supervisor.registration.Status()
}

// Helper returns the Helper that serves the kubelet, for its other methods. Do
// not call its PublishResources: that would start a second, competing controller.
func (p *Plugin) Helper() *kubeletplugin.Helper {
	if p.parts == nil {
		return nil
	}
	return p.helper
}

// Stop stops publishing and serving, and waits for both. The slices stay, so a
// successor takes them over without a write.
func (p *Plugin) Stop() {
	if p == nil {
		return
	}
	// In this order, devices are never restored while nothing can prepare them.
	p.Controller.Stop()
	if p.parts != nil {
		p.cancel()
		p.running.Wait()
		p.helper.Stop()
	}
}
