package nodeplugin

import (
	"context"
	"net/http"
	"sync/atomic"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"
	"k8s.io/klog/v2"

	"github.com/slicekeeper/slicekeeper/internal/node/registration"
	"github.com/slicekeeper/slicekeeper/internal/probe"
	"github.com/slicekeeper/slicekeeper/resourceslice"
)

// ErrNotRegistered is in the errors that say why the kubelet does not have the plugin.
var ErrNotRegistered = registration.ErrNotRegistered

// Ready is [resourceslice.Controller.Ready]. It also fails while the plugin has
// lost its registration or is rejected, and under Config.RegistrationTimeout until it
// is registered. For a pod's probe, [Plugin.ReadinessHandler] is the better fit.
func (p Plugin) Ready(r *http.Request) error {
	if p.node == nil {
		return p.Controller.Ready(r)
	}
	return p.node.Ready()
}

// LivenessHandler answers a liveness probe. It fails once the plugin has stopped,
// has been without its registration for 30 s or Config.RegistrationTimeout, or has
// had all Prepares blocked by one call for 2 minutes. The API server plays no
// part, since a restart would not bring that back.
func (p *Plugin) LivenessHandler() http.Handler { return probe.Handler(p.live) }

// ReadinessHandler is [resourceslice.Controller.ReadinessHandler], but passes only
// once the kubelet has registered the plugin and no older pod writes in its place.
// So a rolling update stops no pod before its successor works.
func (p *Plugin) ReadinessHandler() http.Handler { return probe.Handler(p.serving) }

func (p *Plugin) live() error {
	switch {
	case p == nil:
		return nil
	case p.node == nil:
		return p.core().Conditions().Stopped
	}
	return p.node.Live()
}

func (p *Plugin) serving() error {
	switch {
	case p == nil:
		return resourceslice.ErrNotStarted
	case p.node == nil:
		return ErrNotRegistered
	}
	return p.node.Serving()
}

// Probes answers a pod's probes, and can be served before there is a plugin: until
// it is the Config.Probes of one that has started, it is alive and not ready. The zero
// value is ready for use.
type Probes struct {
	plugin atomic.Pointer[Plugin]
}

// LivenessHandler is [Plugin.LivenessHandler].
func (p *Probes) LivenessHandler() http.Handler {
	return probe.Handler(func() error { return p.plugin.Load().live() })
}

// ReadinessHandler is [Plugin.ReadinessHandler].
func (p *Probes) ReadinessHandler() http.Handler {
	return probe.Handler(func() error { return p.plugin.Load().serving() })
}

// HealthServer returns the standard gRPC health service, for a probe of the kind
// grpc. The services "" and "liveness" answer for liveness, and "readiness" for readiness.
func (p *Probes) HealthServer() grpc_health_v1.HealthServer { return healthServer{probes: p} }

type healthServer struct {
	grpc_health_v1.UnimplementedHealthServer
	probes *Probes
}

func (s healthServer) Check(ctx context.Context, request *grpc_health_v1.HealthCheckRequest) (*grpc_health_v1.HealthCheckResponse, error) {
	var err error
	switch request.GetService() {
	case "", "liveness":
		err = s.probes.plugin.Load().live()
	case "readiness":
		err = s.probes.plugin.Load().serving()
	default:
		return nil, status.Errorf(codes.NotFound, `there is no service %q; ask for "liveness" or "readiness"`, request.GetService())
	}
	if err != nil {
		// The response has no room for a reason.
		klog.FromContext(ctx).Info("Failing a probe", "service", request.GetService(), "reason", err)
		return &grpc_health_v1.HealthCheckResponse{Status: grpc_health_v1.HealthCheckResponse_NOT_SERVING}, nil
	}
	return &grpc_health_v1.HealthCheckResponse{Status: grpc_health_v1.HealthCheckResponse_SERVING}, nil
}
