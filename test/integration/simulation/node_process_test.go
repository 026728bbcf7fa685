package simulation

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"path"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	resourceapi "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	dra "k8s.io/dynamic-resource-allocation/resourceslice"

	"github.com/slicekeeper/slicekeeper/internal/testcluster/fixture"
)

// flaw is what is wrong with a release of the driver, or with its manifests.
type flaw string

const (
	flawless       flaw = "no flaw"
	falseAlarms    flaw = "a check that raises false alarms"
	invalidDevices flaw = "an invalid device in each pool"
	noRoute        flaw = "no route to the API server"
	noWriteRight   flaw = "no right to write"
	wrongRegistry  flaw = "the wrong registrar directory"
)

// works reports whether a pod with the flaw can do a driver's job. The others stall their rollout.
func (f flaw) works() bool { return f == flawless || f == falseAlarms }

// plugin is what a driver is built on: the library, or upstream's Helper.
type plugin interface {
	submit(scan []part)
	report(c checkup, sick bool)
	// prepare returns an error if it has not got as far as the driver.
	prepare(ctx context.Context, claim *resourceapi.ResourceClaim) error
	unprepare(ctx context.Context, claim *resourceapi.ResourceClaim)
	registered()
	stop()
}

// driverPod is a pod of the driver's DaemonSet.
type driverPod struct {
	name string
	flaw flaw
	// process is nil until startAt.
	process *process
	startAt time.Time
}

// process is one run of a pod's container.
type process struct {
	*driverPod
	plugin  plugin
	mount   *mount
	started time.Time
	// scan is the last one, if scanned is set. The first is due at scanAt.
	scan    []part
	scanned bool
	scanAt  time.Time
	// registerAt is when the kubelet gets round to it, and heardAt when it last had it.
	registerAt, heardAt time.Time

	// The plugin's goroutines use these too.
	connected, newSocket, ended atomic.Bool
}

// poolsOf cuts a scan into the slices that a release of Kubernetes takes. A pool without devices is left out.
func poolsOf(scan []part, f flaw, inlineCounters bool, describe func(part) resourceapi.Device) dra.DriverResources {
	resources := dra.DriverResources{Pools: map[string]dra.Pool{}}
	for _, name := range []string{gpuPool, nicPool} {
		var devices []resourceapi.Device
		var counters []resourceapi.CounterSet
		for _, p := range scan {
			if p.pool != name {
				continue
			}
			devices = append(devices, describe(p))
			if p.gpu != "" && (len(counters) == 0 || counters[len(counters)-1].Name != p.gpu) {
				counters = append(counters, fixture.CounterSet(p.gpu, 1, 2))
			}
		}
		if f == invalidDevices {
			devices = append(devices, resourceapi.Device{Name: "Not_a_name"})
		}
		switch {
		case len(devices) == 0:
		case inlineCounters || len(counters) == 0:
			resources.Pools[name] = dra.Pool{Slices: []dra.Slice{{Devices: devices, SharedCounters: counters}}}
		default:
			resources.Pools[name] = dra.Pool{Slices: []dra.Slice{{Devices: devices}, {SharedCounters: counters}}}
		}
	}
	return resources
}

// route is a process's way to the API server. It serves the claims itself, which memserver lacks.
type route struct {
	process *process
	server  http.RoundTripper
	claims  *sync.Map
}

func (r route) RoundTrip(request *http.Request) (*http.Response, error) {
	switch name := path.Base(request.URL.Path); {
	case r.process.ended.Load() || r.process.flaw == noRoute:
		return nil, errLost
	case r.process.flaw == noWriteRight && request.Method != http.MethodGet:
		return refusal(apierrors.NewForbidden(resourceapi.Resource("resourceslices"), name, fmt.Errorf("pod %s may only read", r.process.name)))
	case strings.Contains(request.URL.Path, "/resourceclaims/"):
		if claim, found := r.claims.Load(name); found {
			return reply(http.StatusOK, claim)
		}
		return refusal(apierrors.NewNotFound(resourceapi.Resource("resourceclaims"), name))
	default:
		return r.server.RoundTrip(request)
	}
}

func refusal(err *apierrors.StatusError) (*http.Response, error) {
	status := err.Status()
	status.APIVersion, status.Kind = "v1", "Status"
	return reply(int(status.Code), status)
}

func reply(code int, object any) (*http.Response, error) {
	text, err := json.Marshal(object)
	return &http.Response{StatusCode: code, Header: http.Header{"Content-Type": {runtime.ContentTypeJSON}}, Body: io.NopCloser(strings.NewReader(string(text)))}, err
}
