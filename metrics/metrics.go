// Package metrics exports the state of controllers to Prometheus.
//
// Nothing is registered globally. No label holds a pool or device name, so the
// number of series does not grow with them. The file alerts.yaml in this
// directory has alert rules for these metrics, and podmonitor.yaml scrapes them.
package metrics

import (
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/slicekeeper/slicekeeper/resourceslice"
)

const (
	prefix          = "slicekeeper_"
	controllerLabel = "controller"
)

var (
	devicesWanted    = gauge("devices_wanted", "Devices that the driver has submitted.")
	devicesPublished = gauge("devices_published", "Devices in pools that are stored completely.")
	pools            = gauge("pools", "Pools by state.", "state")
	outOfSync        = gauge("out_of_sync_seconds", "Longest time for which a pool has not been stored as submitted.")
	healthy          = gauge("healthy", "0 while the controller cannot watch the API server, or has another problem beyond single pools.")
	ready            = gauge("ready", "1 if the controller passes its readiness check.")
	poolsEmptied     = gauge("pools_emptied", "Pools of which every device is withheld.")
	running          = gauge("controllers_running", "Controllers that run. It is 0 in a replica that waits to lead.")

	states = []resourceslice.State{resourceslice.StatePending, resourceslice.StatePublished, resourceslice.StateDegraded, resourceslice.StateFailed}
)

func gauge(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc(prefix+name, help, append([]string{controllerLabel}, labels...), nil)
}

func counter(name, help string, labels ...string) *prometheus.CounterVec {
	return prometheus.NewCounterVec(prometheus.CounterOpts{Name: prefix + name, Help: help}, append([]string{controllerLabel}, labels...))
}

// Collector is a prometheus.Collector for any number of controllers. Register it
// once, and give each controller its [Collector.Hooks].
type Collector struct {
	writes, repairs, watchEvents *prometheus.CounterVec
	latency                      *prometheus.HistogramVec

	mu      sync.Mutex
	running map[*resourceslice.Controller]string
	names   sets.Set[string]
}

var _ prometheus.Collector = (*Collector)(nil)

// NewCollector returns a collector without controllers.
func NewCollector() *Collector {
	return &Collector{
		writes:      counter("writes_total", "Writes of ResourceSlices, without dry runs.", "verb", "result"),
		repairs:     counter("repairs_total", "Repairs of pools that someone else deleted or changed.", "damage"),
		watchEvents: counter("watch_events_total", "ResourceSlice watch events received.", "type"),
		latency: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: prefix + "publish_duration_seconds", Help: "Time from the submission of a pool until it is stored.",
			Buckets: prometheus.ExponentialBuckets(0.005, 3, 11),
		}, []string{controllerLabel}),
		running: map[*resourceslice.Controller]string{}, names: sets.New[string](),
	}
}

// Hooks returns the value for a controller's Options.Hooks. Name becomes the
// "controller" label; controllers that share a name are added up.
func (c *Collector) Hooks(name string) resourceslice.Hooks {
	// An alert on an increase misses the first one unless the series starts at zero.
	c.repairs.WithLabelValues(name, "changed")
	c.repairs.WithLabelValues(name, "deleted")
	c.mu.Lock()
	defer c.mu.Unlock()
	c.names.Insert(name)

	return resourceslice.Hooks{
		Started: func(controller *resourceslice.Controller) {
			c.mu.Lock()
			defer c.mu.Unlock()
			c.running[controller] = name
		},
		Stopped: func(controller *resourceslice.Controller) {
			c.mu.Lock()
			defer c.mu.Unlock()
			delete(c.running, controller)
		},
		Wrote:      func(verb, result string) { c.writes.WithLabelValues(name, verb, result).Inc() },
		Stored:     func(latency time.Duration) { c.latency.WithLabelValues(name).Observe(latency.Seconds()) },
		Repaired:   func(damage string) { c.repairs.WithLabelValues(name, damage).Inc() },
		WatchEvent: func(eventType string) { c.watchEvents.WithLabelValues(name, eventType).Inc() },
	}
}

func (c *Collector) vectors() []prometheus.Collector {
	return []prometheus.Collector{c.writes, c.repairs, c.watchEvents, c.latency}
}

// Describe implements prometheus.Collector.
func (c *Collector) Describe(ch chan<- *prometheus.Desc) {
	for _, vector := range c.vectors() {
		vector.Describe(ch)
	}
	for _, desc := range []*prometheus.Desc{devicesWanted, devicesPublished, pools, poolsEmptied, outOfSync, healthy, ready, running} {
		ch <- desc
	}
}

// Collect implements prometheus.Collector. Gauges exist only for running
// controllers, except the one that counts them.
func (c *Collector) Collect(ch chan<- prometheus.Metric) {
	for _, vector := range c.vectors() {
		vector.Collect(ch)
	}
	c.mu.Lock()
	groups := map[string][]*resourceslice.Controller{}
	for name := range c.names {
		groups[name] = nil
	}
	for controller, name := range c.running {
		groups[name] = append(groups[name], controller)
	}
	c.mu.Unlock()

	for name, group := range groups {
		ch <- prometheus.MustNewConstMetric(running, prometheus.GaugeValue, float64(len(group)), name)
		if len(group) > 0 {
			collectGauges(ch, name, group)
		}
	}
}

func collectGauges(ch chan<- prometheus.Metric, name string, controllers []*resourceslice.Controller) {
	var wanted, published, emptied int
	var longest time.Duration
	byState, ok, allReady := map[resourceslice.State]int{}, 1.0, 1.0
	for _, controller := range controllers {
		if controller.Ready(nil) != nil {
			allReady = 0
		}
		status := controller.Status()
		if status.Err != nil || status.FilterErr != nil {
			ok = 0
		}
		for _, pool := range status.Pools {
			wanted += pool.DevicesWanted
			published += pool.DevicesPublished
			byState[pool.State]++
			if pool.DevicesPublished == 0 && pool.DevicesWanted > 0 && len(pool.Omitted) >= pool.DevicesWanted {
				emptied++
			}
			if pool.State != resourceslice.StatePublished {
				longest = max(longest, time.Since(pool.Since))
			}
		}
	}

	ch <- prometheus.MustNewConstMetric(devicesWanted, prometheus.GaugeValue, float64(wanted), name)
	ch <- prometheus.MustNewConstMetric(devicesPublished, prometheus.GaugeValue, float64(published), name)
	ch <- prometheus.MustNewConstMetric(outOfSync, prometheus.GaugeValue, longest.Seconds(), name)
	ch <- prometheus.MustNewConstMetric(healthy, prometheus.GaugeValue, ok, name)
	ch <- prometheus.MustNewConstMetric(ready, prometheus.GaugeValue, allReady, name)
	ch <- prometheus.MustNewConstMetric(poolsEmptied, prometheus.GaugeValue, float64(emptied), name)
	for _, state := range states {
		ch <- prometheus.MustNewConstMetric(pools, prometheus.GaugeValue, float64(byState[state]), name, string(state))
	}
}
