package nodeplugin_test

import (
	"net/http"
	"os"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	resourceapi "k8s.io/api/resource/v1"

	"github.com/slicekeeper/slicekeeper/internal/testcluster/fixture"
	"github.com/slicekeeper/slicekeeper/nodeplugin"
)

func TestProbesFollowAPluginsLife(t *testing.T) {
	p := newNode(t).start(nodeplugin.Config{}, "a")
	p.scan("a")
	assert.NoError(t, p.Ready(nil), "a driver's unit test has no kubelet")
	assert.Contains(t, ask(p.ReadinessHandler()), "not registered")
	assert.Empty(t, ask(p.LivenessHandler()))

	p.register("")
	assert.True(t, p.RegistrationStatus().GetPluginRegistered())
	assert.Empty(t, ask(p.ReadinessHandler()))

	require.Error(t, p.UpdateInventory("n", inventory("a", "BAD")))
	require.Error(t, p.Wait(t.Context()))
	assert.Contains(t, ask(p.ReadinessHandler()), "BAD")
	assert.Empty(t, ask(p.LivenessHandler()))

	p.Stop()
	assert.Contains(t, ask(p.LivenessHandler()), "stopped")
}

func TestDegradedIsReadyOnlyWhileADeviceIsOnOffer(t *testing.T) {
	for name, block := range map[string]func(*pod){
		"a health report": func(p *pod) { p.report(nodeplugin.HealthStateUnhealthy, "a") },
		"a taint":         func(p *pod) { require.NoError(p.t, p.SetDeviceTaint("n", "a", fixture.Unhealthy)) },
		"a scan": func(p *pod) {
			scan := inventory("a", "BAD")
			scan.SkipInvalid, scan.Devices[0].Taints = true, []resourceapi.DeviceTaint{fixture.Unhealthy}
			require.NoError(p.t, p.UpdateInventory("n", scan))
		},
		"no device": func(p *pod) {
			scan := inventory("BAD")
			scan.SkipInvalid = true
			require.NoError(p.t, p.UpdateInventory("n", scan))
		},
	} {
		t.Run(name, func(t *testing.T) {
			p := newNode(t).start(withHealth, "a")
			p.register("")
			scan := inventory("a", "BAD")
			scan.SkipInvalid = true
			require.NoError(t, p.UpdateInventory("n", scan))
			require.Error(t, p.Wait(t.Context()))
			assert.Empty(t, ask(p.ReadinessHandler()))

			block(p)
			require.Error(t, p.Wait(t.Context()))
			assert.Contains(t, ask(p.ReadinessHandler()), "BAD")
		})
	}
}

func TestALostRegistrationIsNotReadyUntilTheKubeletAnswers(t *testing.T) {
	p := newNode(t).start(nodeplugin.Config{}, "a")
	p.register("")
	p.scan("a")
	require.NoError(t, os.Remove(p.registrationSocket()))
	require.Eventually(t, func() bool { return p.Ready(nil) != nil }, timeout, poll)
	assert.ErrorIs(t, p.Ready(nil), nodeplugin.ErrNotRegistered)
	assert.Contains(t, ask(p.ReadinessHandler()), "deleted")
	assert.Empty(t, ask(p.LivenessHandler()))
	assert.Equal(t, []string{"a"}, p.published())

	p.register("")
	assert.Empty(t, ask(p.ReadinessHandler()))
}

func TestProbesCanBeServedBeforeThereIsAPlugin(t *testing.T) {
	probes := &nodeplugin.Probes{}
	// answers returns whether the plugin is alive and ready, on which HTTP and gRPC have to agree.
	answers := func() (passes []bool) {
		for i, handler := range []http.Handler{probes.LivenessHandler(), probes.ReadinessHandler()} {
			response, err := probes.HealthServer().Check(t.Context(), &grpc_health_v1.HealthCheckRequest{Service: []string{"liveness", "readiness"}[i]})
			require.NoError(t, err)
			passes = append(passes, response.GetStatus() == grpc_health_v1.HealthCheckResponse_SERVING)
			assert.Equal(t, passes[i], ask(handler) == "")
		}
		return passes
	}
	assert.Equal(t, []bool{true, false}, answers())
	p := newNode(t).start(nodeplugin.Config{Probes: probes}, "a")
	p.register("")
	p.scan("a")
	assert.Equal(t, []bool{true, true}, answers())
	p.Stop()
	assert.Equal(t, []bool{false, false}, answers())

	_, err := probes.HealthServer().Check(t.Context(), &grpc_health_v1.HealthCheckRequest{Service: "livenes"})
	assert.Equal(t, codes.NotFound, status.Code(err))
}
