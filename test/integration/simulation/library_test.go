package simulation

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/slicekeeper/slicekeeper/resourceslice"
)

// library publishes with a resourceslice.Controller.
type library struct {
	setup
	controller *resourceslice.Controller
	filter     filter
	// rules and tainted are what the controller was last given.
	rules   map[id]verdict
	tainted sets.Set[id]
}

func newLibrary(s setup) publisher {
	l := &library{setup: s, filter: make(filter, 1)}
	options := resourceslice.Options{DriverName: driverName, KubeClient: s.client, Filter: l.filter, ErrorHandler: ignoreError}
	if s.sharded {
		options.PoolNames = poolNames
	}
	var err error
	l.controller, err = resourceslice.New(options)
	require.NoError(s.t, err)
	return l
}

func ignoreError(context.Context, error, string) {}

func (l *library) run(ctx context.Context) { assert.NoError(l.t, l.controller.Start(ctx)) }

func (l *library) ready() bool { return l.controller.Status().Err == nil }

func (l *library) status(pool string) resourceslice.PoolStatus {
	return l.controller.Status().Pools[pool]
}

func (l *library) submit(d *driver) {
	if l.rules == nil || !maps.Equal(l.rules, d.rules) {
		l.rules = maps.Clone(d.rules)
		l.filter <- l.rules
		l.pause()
	}
	l.submitPools(d)

	// Both calls fail for a device that is absent. Its taint has gone with it, so
	// the driver sets that again when it is back.
	for _, id := range sorted(l.tainted.Difference(d.tainted)) {
		_ = l.controller.ClearDeviceTaint(id.pool, id.device, healthTaint.Key)
		l.pause()
	}
	for _, id := range sorted(d.tainted) {
		_ = l.controller.SetDeviceTaint(id.pool, id.device, healthTaint)
		l.pause()
	}
	l.tainted = d.tainted.Clone()
}

// submitPools hands over the pools as one set, unless some are inventories. The
// errors are those of the defects, which the story knows of.
func (l *library) submitPools(d *driver) {
	defer l.pause()
	resources := d.resources()
	if !d.hasInventories() {
		_ = l.controller.PublishResources(context.Background(), resources)
		return
	}
	names := slices.Sorted(maps.Keys(resources.Pools))
	for _, name := range names {
		if p := d.pools[name]; p.inventory {
			_ = l.controller.UpdateInventory(name, p.flat())
		} else {
			_ = l.controller.UpdatePool(name, resources.Pools[name])
		}
		l.pause()
	}
	l.controller.RemovePoolsExcept(names...)
}

// pause lets the controller act between two calls, and now and then finish a write.
func (l *library) pause() {
	dice := l.chance.of("call")
	time.Sleep(delay(dice, pick(dice, time.Microsecond, time.Microsecond, time.Millisecond, 20*time.Millisecond)))
}

// What the rules say of a device.
const ruleReason, ruleFailure = "a rule says so", "the rule is broken"

// filter is a resourceslice.Filter that passes on the rules it is sent.
type filter chan map[id]verdict

func (f filter) Run(ctx context.Context, update func(resourceslice.FilterFunc, error)) {
	for {
		select {
		case <-ctx.Done():
			return
		case rules := <-f:
			update(func(_ context.Context, pool string, device *resourceapi.Device) (string, error) {
				switch rules[id{pool, device.Name}] {
				case withhold:
					return ruleReason, nil
				case fail:
					return "", errors.New(ruleFailure)
				case taint:
					device.Taints = append(device.Taints, ruleTaint)
				}
				return "", nil
			}, nil)
		}
	}
}
