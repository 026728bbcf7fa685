package nodeplugin

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	resourceapi "k8s.io/api/resource/v1"

	"github.com/slicekeeper/slicekeeper/internal/node/claims"
	"github.com/slicekeeper/slicekeeper/internal/node/health"
	"github.com/slicekeeper/slicekeeper/internal/pool/body"
	"github.com/slicekeeper/slicekeeper/resourceslice"
)

// rules is the controller's filter: the driver's own, and then the health taints.
// As the last to see each device, it also knows which ones a taint blocks.
type rules struct {
	driverName string
	// driverFilter may be nil.
	driverFilter resourceslice.Filter
	controller   *resourceslice.Controller
	publisher    *claims.Publisher

	// mu orders the calls of update, and guards the next group.
	mu sync.Mutex
	// update is nil until the driver's filter has spoken.
	update    func(resourceslice.FilterFunc, error)
	driver    resourceslice.FilterFunc
	driverErr error
	ledger    health.Ledger
	pinned    map[pinnedTaint]bool

	// lacking is set while the driver's filter has no rules, also before it has spoken.
	lacking atomic.Bool

	blockedMu sync.Mutex
	blocked   map[deviceID]bool
}

type deviceID struct{ pool, device string }

type pinnedTaint struct {
	deviceID
	key string
}

func newRules(driverName string, driverFilter resourceslice.Filter) *rules {
	r := &rules{driverName: driverName, driverFilter: driverFilter, blocked: map[deviceID]bool{}}
	r.lacking.Store(driverFilter != nil)
	return r
}

// Run implements resourceslice.Filter.
func (r *rules) Run(ctx context.Context, update func(resourceslice.FilterFunc, error)) {
	set := func(driver resourceslice.FilterFunc, err error) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.update, r.driver, r.driverErr = update, driver, err
		r.lacking.Store(driver == nil)
		r.updateLocked()
	}
	if r.driverFilter != nil {
		r.driverFilter.Run(ctx, set)
	} else {
		set(func(context.Context, string, *resourceapi.Device) (string, error) { return "", nil }, nil)
	}
	<-ctx.Done()
}

func (r *rules) setHealth(ledger health.Ledger) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.ledger = ledger; r.update != nil {
		r.updateLocked()
	}
}

func (r *rules) devicesChanged() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.pinLocked()
}

func (r *rules) updateLocked() {
	defer r.pinLocked()
	driver, ledger := r.driver, r.ledger
	if driver == nil {
		r.update(nil, r.driverErr)
		return
	}
	r.update(func(ctx context.Context, pool string, device *resourceapi.Device) (string, error) {
		reason, err := driver(ctx, pool, device)
		ledger.Taint(r.driverName, pool, device)
		r.setBlocked(deviceID{pool, device.Name}, slices.ContainsFunc(device.Taints, body.Blocks))
		return reason, err
	}, r.driverErr)
}

// pinLocked sets the health taints one by one while the driver's filter has no
// rules. The controller then calls no filter, but leaves the old slices on offer.
func (r *rules) pinLocked() {
	pinned := map[pinnedTaint]bool{}
	if r.update != nil && r.driver == nil {
		for pool, device := range r.publisher.Devices {
			for _, taint := range r.ledger.Taints(r.driverName, pool, device) {
				// This fails only for a device that is not submitted.
				if r.controller.SetDeviceTaint(pool, device.Name, taint) == nil {
					pinned[pinnedTaint{deviceID{pool, device.Name}, taint.Key}] = true
				}
			}
		}
	}
	for old := range r.pinned {
		if !pinned[old] {
			_ = r.controller.ClearDeviceTaint(old.pool, old.device, old.key) // It may have gone with its device.
		}
	}
	r.pinned = pinned
}

func (r *rules) setBlocked(id deviceID, blocked bool) {
	r.blockedMu.Lock()
	defer r.blockedMu.Unlock()
	if blocked {
		r.blocked[id] = true
	} else {
		delete(r.blocked, id)
	}
}

// onOffer counts a pool's published devices that no taint blocks.
func (r *rules) onOffer(name string, pool resourceslice.PoolStatus) int {
	devices := r.publisher.Published(name)
	r.blockedMu.Lock()
	defer r.blockedMu.Unlock()
	count := pool.DevicesPublished
	for _, device := range devices {
		if r.blocked[deviceID{name, device.Name}] && !slices.ContainsFunc(pool.Omitted, func(o resourceslice.Omission) bool { return o.Device == device.Name }) {
			count--
		}
	}
	return max(count, 0)
}
