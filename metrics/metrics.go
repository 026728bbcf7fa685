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
	for _, desc := range gauges {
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
