package nodeplugin

import (
	"errors"

	"github.com/slicekeeper/slicekeeper/internal/node/health"
	"github.com/slicekeeper/slicekeeper/resourceslice"
)

// HealthState is what one source makes of a device.
type HealthState string

// The states are in order of severity. A device has the worst that any source reports.
const (
	// HealthStateHealthy takes back what the source has said before. With a
	// message, it is a warning that only the pod's status shows.
	HealthStateHealthy HealthState = "Healthy"
	// HealthStateUnknown says that the source cannot tell. The device stays on offer.
	HealthStateUnknown HealthState = "Unknown"
	// HealthStateUnhealthy keeps new pods away, with a NoSchedule taint.
	HealthStateUnhealthy HealthState = "Unhealthy"
	// HealthStateFatal also evicts the device's pods, with a NoExecute taint.
	HealthStateFatal HealthState = "Fatal"
)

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
	// Its taint has the key health.<driver name>/<source>.
	Source string
	// State is required.
	State HealthState
	// Message is for the status of the pods. It is cut off at 1,024 bytes.
	Message string
}

// ReportHealth taints devices, and tells the kubelet, which shows their health
// in the status of their pods. It needs Config.DeviceHealth. A submitted device
// about which nothing is reported counts as healthy.
//
// A report stands until the same source reports on the same devices or counter
// set again, or the node reboots. The devices need not have been submitted: if
// an earlier instance has left them on offer, they are tainted there.
// Repeating a report costs no write. The limit is 16,384 pairs of a source and
// a device or counter set, not counting those that are healthy without a message.
//
// Bad news is not lost over a flaw: despite the error, a report is in force if
// its source or some of its names are malformed, or if it could not be saved.
func (p *Plugin) ReportHealth(report HealthReport) error {
	switch {
	case p.parts == nil || p.health == nil:
		return errors.New("reporting health needs a plugin that was started with Config.DeviceHealth")
	case p.supervisor.hasStopped():
		return resourceslice.ErrStopped
	}
	return p.health.Report(health.Report{
		Pool: report.Pool, Devices: report.Devices, CounterSet: report.CounterSet,
		Source: report.Source, State: health.State(report.State), Message: report.Message,
	})
}
