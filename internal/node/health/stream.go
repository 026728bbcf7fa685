package health

import (
	"iter"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"google.golang.org/grpc"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	healthapi "k8s.io/kubelet/pkg/apis/dra-health/v1alpha1"
)

const (
	// The kubelet forgets a device's health after 30 s, and that of all devices
	// whenever a stream of the driver ends, such as the older pod's.
	resendInterval = 5 * time.Second
	// devicesPerMessage stays within gRPC's 4 MiB if every text has its full length.
	devicesPerMessage = 2048
)

// Devices yields devices with the names of their pools. Of two with the same
// name and pool, the first counts.
type Devices = iter.Seq2[string, *resourceapi.Device]

var statuses = map[State]healthapi.HealthStatus{
	Healthy:   healthapi.HealthStatus_HEALTHY,
	Unknown:   healthapi.HealthStatus_UNKNOWN,
	Unhealthy: healthapi.HealthStatus_UNHEALTHY,
	Fatal:     healthapi.HealthStatus_UNHEALTHY,
}

// forKubelet judges the known devices, and any other that a report names. A
// known device is healthy until a source says otherwise: many monitors speak
// only of faults.
func (l Ledger) forKubelet(known Devices, now time.Time) []*healthapi.DeviceHealth {
	var result []*healthapi.DeviceHealth
	seen := sets.New[Subject]()
	judge := func(pool string, device *resourceapi.Device) {
		subject := Subject{Pool: pool, Device: device.Name}
		if seen.Has(subject) {
			return
		}
		seen.Insert(subject)
		state, message := summarize(l.about(pool, device))
		result = append(result, &healthapi.DeviceHealth{
			Device: &healthapi.DeviceIdentifier{PoolName: pool, DeviceName: device.Name},
			Health: statuses[state], Message: message, LastUpdatedTime: now.Unix(),
		})
	}
	for pool, device := range known {
		// An invalid submission must not spoil the message for the other devices.
		if utf8.ValidString(pool) && utf8.ValidString(device.Name) {
			judge(pool, device)
		}
	}
	for _, entry := range l.Entries {
		if entry.Device != "" {
			judge(entry.Pool, &resourceapi.Device{Name: entry.Device})
		}
	}
	return result
}

// summarize takes entries with the worst first.
func summarize(entries []Entry) (State, string) {
	if len(entries) == 0 {
		return Healthy, ""
	}
	var messages []string
	for _, entry := range entries {
		if entry.Message != "" {
			messages = append(messages, entry.Source+": "+entry.Message)
		} else if entry.State != Healthy {
			messages = append(messages, entry.Source+": "+string(entry.State))
		}
	}
	return entries[0].State, shorten(strings.Join(messages, "; "))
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
		ledger, changed := t.watch()
		for devices := range slices.Chunk(ledger.forKubelet(t.known, time.Now()), devicesPerMessage) {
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
