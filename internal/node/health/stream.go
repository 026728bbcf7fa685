package health

import (
	"cmp"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"google.golang.org/grpc"
	"k8s.io/apimachinery/pkg/util/sets"
	healthapi "k8s.io/kubelet/pkg/apis/dra-health/v1alpha1"

	"github.com/slicekeeper/slicekeeper/internal/pool/body"
	"github.com/slicekeeper/slicekeeper/internal/pool/input"
	"github.com/slicekeeper/slicekeeper/internal/pool/kept"
)

const (
	// The kubelet forgets a device's health after 30 s, and that of all devices
	// whenever a stream of the driver ends, such as the older pod's.
	resendInterval = 5 * time.Second
	// devicesPerMessage stays within gRPC's 4 MiB if every text has its full length.
	devicesPerMessage = 2048
)

// Known is the devices that the controller knows, by pool.
type Known struct {
	Submitted map[string]*input.Input
	// Claimed has the devices of claims, which a submission may lack.
	Claimed map[string]kept.Copies
}

var statuses = map[State]healthapi.HealthStatus{
	Healthy:   healthapi.HealthStatus_HEALTHY,
	Unknown:   healthapi.HealthStatus_UNKNOWN,
	Unhealthy: healthapi.HealthStatus_UNHEALTHY,
	Fatal:     healthapi.HealthStatus_UNHEALTHY,
}

// forKubelet judges the known devices, and any other that a report names. A
// submitted device is healthy until a source says otherwise or falls silent: many
// monitors speak only of faults. One that the driver's scans have lost never is.
func (l Ledger) forKubelet(known Known, silent []string, now time.Time) []*healthapi.DeviceHealth {
	var doubts []string
	for _, source := range silent {
		doubts = append(doubts, source+": no recent report")
	}
	lost := append([]string{"the driver does not find the device"}, doubts...)

	var result []*healthapi.DeviceHealth
	seen := sets.New[Subject]()
	judge := func(pool string, device body.Device, doubts []string) {
		subject := Subject{Pool: pool, Device: device.Name}
		// An invalid submission must not spoil the message for the other devices.
		if seen.Has(subject) || !utf8.ValidString(pool) || !utf8.ValidString(device.Name) {
			return
		}
		seen.Insert(subject)
		state, message := summarize(l.about(pool, device.Name, device.CounterSets()), doubts)
		result = append(result, &healthapi.DeviceHealth{
			Device: &healthapi.DeviceIdentifier{PoolName: pool, DeviceName: device.Name},
			Health: statuses[state], Message: message, LastUpdatedTime: now.Unix(),
		})
	}
	for pool, in := range known.Submitted {
		for device := range body.AllDevices(in.Content()) {
			judge(pool, device, doubts)
		}
	}
	for pool, copies := range known.Claimed {
		for _, claimed := range copies {
			if claimed != nil {
				judge(pool, claimed.Device, lost)
			}
		}
	}
	for _, entry := range l.Entries {
		switch {
		case entry.Device == "":
		case known.Submitted[entry.Pool] != nil:
			judge(entry.Pool, body.Device{Name: entry.Device}, lost)
		default: // A central controller may publish it.
			judge(entry.Pool, body.Device{Name: entry.Device}, doubts)
		}
	}
	return result
}

// summarize takes entries with the worst first, and reasons not to call a device healthy.
func summarize(entries []Entry, doubts []string) (State, string) {
	state := Healthy
	if len(doubts) > 0 {
		state = Unknown
	}
	if len(entries) > 0 && entries[0].State != Healthy {
		state = entries[0].State
	}
	var messages []string
	for _, entry := range entries {
		if said := entry.Report().State; entry.Message != "" || said != Healthy {
			messages = append(messages, entry.Source+": "+cmp.Or(entry.Message, string(said)))
		}
	}
	return state, shorten(strings.Join(append(messages, doubts...), "; "))
}

// Intercept answers the kubelet's health stream, and passes other streams on.
//
// The Helper's Go API for health differs between releases, but v1alpha1 and v1
// are the same on the wire. So an interceptor serves both, with any release.
func (t *Tracker) Intercept(server any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
	if info.FullMethod != healthapi.DRAResourceHealth_NodeWatchResources_FullMethodName && info.FullMethod != "/v1.DRAResourceHealth/NodeWatchResources" {
		return handler(server, stream)
	}
	for {
		all, changed := t.ForKubelet(time.Now())
		for devices := range slices.Chunk(all, devicesPerMessage) {
			if err := stream.SendMsg(&healthapi.NodeWatchResourcesResponse{Devices: devices}); err != nil {
				return err
			}
		}
		select {
		case <-stream.Context().Done():
			return nil
		case <-changed:
		case <-time.After(resendInterval):
		}
	}
}
