package slicetest

import (
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/slicekeeper/slicekeeper/internal/controller"
	"github.com/slicekeeper/slicekeeper/internal/controller/status"
	"github.com/slicekeeper/slicekeeper/internal/pool/input"
)

// publishers holds this library's controllers that were given the cluster's client.
type publishers struct {
	mu       sync.Mutex
	byDriver map[string][]*controller.Controller
}

var _ controller.Observer = &publishers{}

// ObserveController forgets the driver's stopped controllers, whose problems are history now.
func (p *publishers) ObserveController(driver string, c *controller.Controller) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.byDriver == nil {
		p.byDriver = map[string][]*controller.Controller{}
	}
	p.byDriver[driver] = append(slices.DeleteFunc(p.byDriver[driver], stopped), c)
}

func stopped(c *controller.Controller) bool { return c.Status().Stopped != nil }

func (p *publishers) of(driver string) []*controller.Controller {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.byDriver[driver])
}

// runs reports whether this library publishes for a driver.
func (p *publishers) runs(driver string) bool {
	return slices.ContainsFunc(p.of(driver), func(c *controller.Controller) bool { return !stopped(c) })
}

func (p *publishers) statuses() []controller.Status {
	p.mu.Lock()
	drivers := slices.Sorted(maps.Keys(p.byDriver))
	p.mu.Unlock()

	var all []controller.Status
	for _, driver := range drivers {
		for _, c := range p.of(driver) {
			all = append(all, c.Status())
		}
	}
	return all
}

// settings returns how a pool was submitted, if that was to one of the controllers.
func (p *publishers) settings(driver, pool string) (input.Settings, bool) {
	for _, c := range slices.Backward(p.of(driver)) {
		if settings, submitted := c.Settings(pool); submitted {
			return settings, true
		}
	}
	return input.Settings{}, false
}

// settled reports whether no controller is still working on a pool.
func (p *publishers) settled() bool {
	for _, s := range p.statuses() {
		for _, pool := range s.Pools {
			if s.Stopped == nil && pool.State == status.Pending {
				return false
			}
		}
	}
	return true
}

// refusals says why submissions are not stored as they were made.
func (p *publishers) refusals() []string {
	var lines []string
	for _, s := range p.statuses() {
		if s.Set != nil {
			lines = append(lines, "the publisher reports: "+s.Set.Error())
		}
		for _, name := range slices.Sorted(maps.Keys(s.Pools)) {
			if err := s.Pools[name].Err; err != nil {
				lines = append(lines, "the publisher reports: "+err.Error())
			}
		}
	}
	return lines
}

// hindrances lists what else keeps the controllers from offering devices.
func (p *publishers) hindrances() []string {
	var lines []string
	for _, s := range p.statuses() {
		for _, err := range []error{s.Stopped, s.Starting, s.Watch, s.Withdrawn, s.NoRules, s.Scan, s.Unregistered} {
			if err != nil {
				lines = append(lines, "the publisher reports: "+err.Error())
			}
		}
		for _, name := range slices.Sorted(maps.Keys(s.Pools)) {
			for _, w := range s.Pools[name].Withheld {
				lines = append(lines, fmt.Sprintf("the publisher withholds device %q of pool %q: %s", w.Device, name, w.Reason))
			}
		}
	}
	return lines
}
