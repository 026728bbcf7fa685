package simulation

import (
	"context"
	"slices"
	"sync"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr"
	"github.com/go-logr/logr/funcr"
	"github.com/stretchr/testify/require"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/dynamic-resource-allocation/kubeletplugin"
	dra "k8s.io/dynamic-resource-allocation/resourceslice"
	"k8s.io/klog/v2"
)

// upstreamPlugin is a driver on upstream's Helper, which keeps its findings in memory
// and sets its own taints. The Helper publishes the same whatever the kubelet
// calls, so it runs without its gRPC services.
type upstreamPlugin struct {
	story  *nodeStory
	flaw   flaw
	helper *kubeletplugin.Helper
	cancel context.CancelFunc

	scan    []part
	scanned bool
	sick    map[checkup]bool
	// latest is for the goroutine that publishes, whose first call waits for the server.
	latest     chan dra.DriverResources
	publishing sync.WaitGroup
}

func startUpstreamPlugin(s *nodeStory, p *process) plugin {
	// Replies take no time: the Helper waits for them under a mutex, which would stop the virtual clock.
	client := kubernetes.NewForConfigOrDie(&rest.Config{Transport: s.routeOf(p), QPS: -1, ContentConfig: rest.ContentConfig{ContentType: runtime.ContentTypeJSON}})
	sink := lateSink{funcr.New(func(_, _ string) {}, funcr.Options{}).GetSink()}
	ctx, cancel := context.WithCancel(klog.NewContext(s.t.Context(), logr.New(sink)))
	helper, err := kubeletplugin.Start(ctx, stubDriver{}, kubeletplugin.DriverName(driverName), kubeletplugin.KubeClient(client),
		kubeletplugin.NodeName(nodeName), kubeletplugin.DRAService(false), kubeletplugin.RegistrationService(false))
	require.NoError(s.t, err)

	u := &upstreamPlugin{story: s, flaw: p.flaw, helper: helper, cancel: cancel, sick: map[checkup]bool{}, latest: make(chan dra.DriverResources, 1)}
	u.publishing.Go(func() {
		for resources := range u.latest {
			_ = helper.PublishResources(ctx, resources) // It fails only if it is stopped before it could list.
		}
	})
	return u
}

func (u *upstreamPlugin) submit(scan []part) {
	u.scan, u.scanned = scan, true
	select {
	case <-u.latest:
	default:
	}
	u.latest <- poolsOf(scan, u.flaw, u.story.cluster.CountersPerSlice(), u.describe)
}

func (u *upstreamPlugin) describe(p part) resourceapi.Device {
	device := p.device()
	if slices.ContainsFunc(slices.Concat(checkups, betaCheckups), func(c checkup) bool { return u.sick[c] && c.concerns(p) }) {
		device.Taints = []resourceapi.DeviceTaint{healthTaint}
	}
	return device
}

func (u *upstreamPlugin) report(c checkup, sick bool) {
	if u.sick[c] = sick; u.scanned {
		u.submit(u.scan)
	}
}

func (*upstreamPlugin) prepare(context.Context, *resourceapi.ResourceClaim) error { return nil }

func (*upstreamPlugin) unprepare(context.Context, *resourceapi.ResourceClaim) {}

func (*upstreamPlugin) registered() {}

func (u *upstreamPlugin) stop() {
	close(u.latest)
	synctest.Wait() // No call may come to the Helper's mutex while that stops.
	u.cancel()
	u.publishing.Wait()
	u.helper.Stop()
}

// lateSink does the job of a [lateQueue], which the Helper does not take: its
// controller begins each sync by adding the pool's name to the logger.
type lateSink struct{ logr.LogSink }

func (l lateSink) WithName(string) logr.LogSink { return l }

func (l lateSink) WithValues(values ...any) logr.LogSink {
	if len(values) > 0 && values[0] == "poolName" {
		time.Sleep(time.Microsecond)
	}
	return l
}
