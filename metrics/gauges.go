package metrics

import (
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/slicekeeper/slicekeeper/internal/rules/rulebook"
	"github.com/slicekeeper/slicekeeper/resourceslice"
)

var (
	devicesWanted    = gauge("devices_wanted", "Devices that the driver has submitted.")
	devicesPublished = gauge("devices_published", "Devices in pools that are stored completely.")
	devicesOffered   = gauge("devices_offered", "Published devices that are neither tainted nor kept.")
	devicesTainted   = gauge("devices_tainted", "Published devices that a taint keeps off offer, by their strictest one.", "key", "effect", "source")
	devicesKept      = gauge("devices_kept", "Devices that the driver's scan misses, and that stay published for a claim.")
	devicesWithheld  = gauge("devices_withheld", "Submitted devices that are withheld.")
	pools            = gauge("pools", "Pools by state.", "state")
	outOfSync        = gauge("out_of_sync_seconds", "Longest time for which a pool has not been stored as submitted.")
	healthy          = gauge("healthy", "0 while the controller cannot watch the API server, or has another problem beyond single pools.")
	ready            = gauge("ready", "1 if the controller passes its readiness check, and a kubelet plugin is registered.")
	unregistered     = gauge("unregistered", "1 for a kubelet plugin that the kubelet does not have.")
	scanFailing      = gauge("scan_failing", "1 while the driver reports that it cannot scan its devices.")
	rulesBroken      = gauge("rules_broken", "1 if the newest rules of a source are rejected, or fail on some device.", "source")
	poolsEmptied     = gauge("pools_emptied", "Pools of which every device is withheld.")
	running          = gauge("controllers_running", "Controllers that run. It is 0 in a replica that waits to lead.")

	gauges = []*prometheus.Desc{
		devicesWanted, devicesPublished, devicesOffered, devicesTainted, devicesKept, devicesWithheld,
		pools, poolsEmptied, outOfSync, healthy, ready, unregistered, scanFailing, rulesBroken, running,
	}
	states = []resourceslice.State{resourceslice.StatePending, resourceslice.StatePublished, resourceslice.StateDegraded, resourceslice.StateFailed}
)

// maxTaintSeries bounds the series of a driver that puts a device's name into a taint's key.
const maxTaintSeries = 32

func gauge(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc(prefix+name, help, append([]string{controllerLabel}, labels...), nil)
}

// totals adds up the controllers of one name.
type totals struct {
	// plain has the gauges without a label of their own.
	plain   map[*prometheus.Desc]float64
	pools   map[resourceslice.State]float64
	tainted map[taintKind]float64
	// broken goes by the source of rules.
	broken map[string]float64
}

type taintKind struct{ key, effect, source string }

func collectGauges(ch chan<- prometheus.Metric, name string, controllers []*resourceslice.Controller) {
	t := totals{
		plain: map[*prometheus.Desc]float64{
			devicesWanted: 0, devicesPublished: 0, devicesOffered: 0, devicesKept: 0, devicesWithheld: 0,
			poolsEmptied: 0, outOfSync: 0, healthy: 1, ready: 1, unregistered: 0, scanFailing: 0,
		},
		pools: map[resourceslice.State]float64{}, tainted: map[taintKind]float64{}, broken: map[string]float64{},
	}
	for _, controller := range controllers {
		t.addController(controller)
	}

	send := func(desc *prometheus.Desc, value float64, labels ...string) {
		ch <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, append([]string{name}, labels...)...)
	}
	for desc, value := range t.plain {
		send(desc, value)
	}
	for _, state := range states {
		send(pools, t.pools[state], string(state))
	}
	for kind, count := range t.tainted {
		send(devicesTainted, count, kind.key, kind.effect, kind.source)
	}
	for source, value := range t.broken {
		send(rulesBroken, value, source)
	}
}

func (t totals) addController(controller *resourceslice.Controller) {
	status := controller.Status()
	if controller.Ready(nil) != nil {
		t.plain[ready] = 0
	}
	if status.RegistrationErr != nil {
		t.plain[ready], t.plain[unregistered] = 0, 1
	}
	if status.Err != nil || status.FilterErr != nil {
		t.plain[healthy] = 0
	}
	if status.ScanErr != nil {
		t.plain[scanFailing] = 1
	}
	for _, source := range controller.Rules() {
		if source.Err != nil {
			t.broken[source.Name] = 1
		} else if _, seen := t.broken[source.Name]; !seen {
			t.broken[source.Name] = 0
		}
	}
	for _, name := range slices.Sorted(maps.Keys(status.Pools)) {
		t.addPool(status.Pools[name])
	}
}

func (t totals) addPool(pool resourceslice.PoolStatus) {
	t.pools[pool.State]++
	t.plain[devicesWanted] += float64(pool.DevicesWanted)
	t.plain[devicesPublished] += float64(pool.DevicesPublished)
	t.plain[devicesOffered] += float64(pool.DevicesOffered)
	t.plain[devicesKept] += float64(len(pool.Kept))
	t.plain[devicesWithheld] += float64(len(pool.Omitted))
	if pool.DevicesPublished == 0 && pool.DevicesWanted > 0 && len(pool.Omitted) >= pool.DevicesWanted {
		t.plain[poolsEmptied]++
	}
	if pool.State != resourceslice.StatePublished {
		t.plain[outOfSync] = max(t.plain[outOfSync], time.Since(pool.Since).Seconds())
	}
	if failure, found := errors.AsType[*rulebook.Failure](pool.Err); found {
		t.broken[failure.Source] = 1
	}
	for _, device := range pool.Tainted {
		kind := taintKind{device.Taint.Key, string(device.Taint.Effect), device.Source}
		if t.tainted[kind] == 0 && len(t.tainted) >= maxTaintSeries {
			kind.key, kind.source = "other", "other"
		}
		t.tainted[kind]++
	}
}
