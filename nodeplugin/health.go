package nodeplugin

import (
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/slicekeeper/slicekeeper/internal/node/health"
)

// HealthState is what one source makes of a device.
type HealthState string

// The states are in order of severity. A device has the worst that any source reports.
const (
	// HealthStateHealthy takes back what the source has said before. With a
	// message, it is a remark that only the pod's status shows.
	HealthStateHealthy HealthState = "Healthy"
	// HealthStateWarning is healthy, but shows in the slices as a taint with the effect None.
	HealthStateWarning HealthState = "Warning"
	// HealthStateUnknown says that the source cannot tell. The device stays on offer.
	HealthStateUnknown HealthState = "Unknown"
	// HealthStateUnhealthy keeps new pods away, with a NoSchedule taint.
	HealthStateUnhealthy HealthState = "Unhealthy"
	// HealthStateFatal also evicts the device's pods, with a NoExecute taint.
	HealthStateFatal HealthState = "Fatal"
)

// HealthSource is one of a driver's checks.
type HealthSource struct {
	// Name is the Source of its reports. It is required, and is a label value.
	Name string
	// TaintKey is the key of its taints. The default is health.<driver name>/<Name>.
	TaintKey string
	// EndsWithProcess keeps its reports in memory only, so that a restart of the
	// plugin clears them. By default they stand until the node reboots.
	EndsWithProcess bool
	// Timeout is how long it may go without a report. After that, pods see Unknown
	// in place of Healthy for every device. Its bad news stands, and so do its taints.
	// The default is no limit, for a check that speaks only of faults.
	Timeout time.Duration
}

// HealthReport is what one source says about some devices of one pool.
type HealthReport struct {
	// Pool is required.
	Pool string
	// Devices names devices, and CounterSet stands for all that consume from that
	// set, now or later. At least one of the two is required. A report about a
	// device does not take back one about its counter set, nor the reverse.
	Devices    []string
	CounterSet string
	// Source names the check, such as "ecc". It is required, and is a label value.
	// Its taint has the key health.<driver name>/<source>, unless its [HealthSource] has another.
	Source string
	// State is required.
	State HealthState
	// Message is for the status of the pods. It is cut off at 1,024 bytes.
	Message string
	// TaintValue is the value of its taint, such as an error code. It is a label value.
	TaintValue string
}

// ReportHealth taints devices, and tells the kubelet, which shows their health
// in the status of their pods. It needs Config.DeviceHealth. A submitted device
// about which nothing is reported counts as healthy.
//
// A report stands until the same source reports on the same devices or counter
// set again, it is cleared, or the node reboots. The devices need not have been submitted: if
// an earlier instance has left them on offer, they are tainted there.
// Repeating a report costs no write. A taint is set at once; one that keeps coming
// back is lifted only after 30 s of calm. The limit is 16,384 pairs of a source and
// a device or counter set, not counting those that are healthy without a message.
//
// Bad news is not lost over a flaw: despite the error, a report is in force if
// its source, its value or some of its names are malformed, or if it could not be saved.
func (p *Plugin) ReportHealth(report HealthReport) error {
	if err := p.checkHealth(); err != nil {
		return err
	}
	return p.node.Health.Report(health.Report{
		Pool: report.Pool, Devices: report.Devices, CounterSet: report.CounterSet,
		Source: report.Source, State: health.State(report.State), Message: report.Message, TaintValue: report.TaintValue,
	})
}

// HealthReports returns the reports in force, one for each source and device or
// counter set. Those of an earlier instance and of an overlapping pod are among them.
func (p *Plugin) HealthReports() []HealthReport {
	if p.checkHealth() != nil {
		return nil
	}
	var reports []HealthReport
	for _, entry := range p.node.Health.Entries() {
		reports = append(reports, reportOf(entry))
	}
	return reports
}

// ClearHealthReports forgets those of [Plugin.HealthReports] that match, or all of
// them if match is nil, and lifts their taints at once. It is for hardware that has
// been repaired. They are cleared even if that could not be saved.
func (p *Plugin) ClearHealthReports(match func(HealthReport) bool) error {
	if err := p.checkHealth(); err != nil {
		return err
	}
	keys := sets.New[health.Key]()
	for _, entry := range p.node.Health.Entries() {
		if match == nil || match(reportOf(entry)) {
			keys.Insert(entry.Key())
		}
	}
	return p.node.Health.Clear(keys)
}

func reportOf(entry health.Entry) HealthReport {
	r := entry.Report()
	return HealthReport{
		Pool: r.Pool, Devices: r.Devices, CounterSet: r.CounterSet,
		Source: r.Source, State: HealthState(r.State), Message: r.Message, TaintValue: r.TaintValue,
	}
}

func (p *Plugin) checkHealth() error {
	if p.node == nil || p.node.Health == nil {
		return errors.New("reporting health needs a plugin that was started with Config.DeviceHealth")
	}
	return p.core().Conditions().Stopped
}
