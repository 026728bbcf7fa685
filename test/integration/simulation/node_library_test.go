package simulation

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/stretchr/testify/require"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/dynamic-resource-allocation/kubeletplugin"
	"k8s.io/klog/v2"
	registerapi "k8s.io/kubelet/pkg/apis/pluginregistration/v1"

	"github.com/slicekeeper/slicekeeper/internal/controller"
	"github.com/slicekeeper/slicekeeper/internal/node"
	"github.com/slicekeeper/slicekeeper/internal/node/health"
	"github.com/slicekeeper/slicekeeper/internal/node/registration"
	"github.com/slicekeeper/slicekeeper/internal/node/socket"
	"github.com/slicekeeper/slicekeeper/owner"
	"github.com/slicekeeper/slicekeeper/resourceslice"
)

// libraryPlugin is what package nodeplugin starts, with all its features, on sockets and a disk in memory.
type libraryPlugin struct {
	story      *nodeStory
	flaw       flaw
	controller *resourceslice.Controller
	node       *node.Node
	driver     kubeletplugin.DRAPlugin
}

func startLibraryPlugin(s *nodeStory, p *process) plugin {
	luck := chance(s.chance.of("client of " + p.name).Uint64())
	client := newClient(slowRequests{s.routeOf(p), luck}, luck, false)
	c, err := resourceslice.New(resourceslice.Options{DriverName: driverName, KubeClient: client, Owner: owner.Node(nodeName), ErrorHandler: ignoreError})
	require.NoError(s.t, err)
	sources := health.Sources{{Name: eventSource}, {Name: polledSource, EndsWithProcess: true}}
	if p.flaw == falseAlarms {
		sources = append(sources, health.Source{Name: betaSource})
	}
	n := node.New((*controller.Controller)(c), node.Config{
		DriverName: driverName, NodeName: nodeName, Client: client, BootID: fmt.Sprint("boot-", s.boots),
		DeviceHealth: true, HealthSources: sources, KeepPreparedDevices: true, SingleWriter: true, RegistrationTimeout: s.registrationTimeout,
	})

	ctx := klog.NewContext(s.t.Context(), s.trace.logger().WithValues("pod", p.name))
	go func() { _ = c.Start(ctx) }()
	listing, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	_ = c.Wait(listing) // It starts without the server too.
	n.Start(ctx, node.Place{
		Registrar: memSocket{p, s.chance}, Service: memSocket{p, s.chance}, Pods: memPods{s, p}, Pod: p.name, Overlaps: true, Dir: p.mount,
	})
	l := &libraryPlugin{story: s, flaw: p.flaw, controller: c, node: n, driver: n.Follow(stubDriver{})}
	l.pause()
	return l
}

// pause follows each call, so that what it sets off does not race with the next.
func (l *libraryPlugin) pause() {
	dice := l.story.chance.of("call")
	time.Sleep(delay(dice, pick(dice, 20*time.Microsecond, 20*time.Microsecond, 20*time.Millisecond)))
}

func (l *libraryPlugin) submit(scan []part) {
	defer l.pause()
	publish := l.controller.PublishResources
	if l.story.inventories {
		publish = l.controller.PublishInventories
	}
	// The story knows which releases have invalid devices.
	_ = publish(context.Background(), poolsOf(scan, l.flaw, l.story.cluster.CountersPerSlice(), part.device))
}

func (l *libraryPlugin) report(c checkup, sick bool) {
	defer l.pause()
	report := health.Report{Pool: c.part.pool, Devices: []string{c.part.name}, Source: c.source, State: health.Healthy}
	if c.whole {
		report.Devices, report.CounterSet = nil, c.part.gpu
	}
	if sick {
		report.State = map[string]health.State{eventSource: health.Fatal, polledSource: health.Unhealthy, betaSource: health.Fatal}[c.source]
	}
	_ = l.node.Health.Report(report) // It is in force even if the disk fails.
}

func (l *libraryPlugin) prepare(ctx context.Context, claim *resourceapi.ResourceClaim) error {
	defer l.pause()
	_, err := l.driver.PrepareResourceClaims(ctx, []*resourceapi.ResourceClaim{claim})
	return err
}

func (l *libraryPlugin) unprepare(ctx context.Context, claim *resourceapi.ResourceClaim) {
	defer l.pause()
	_, _ = l.driver.UnprepareResourceClaims(ctx, []kubeletplugin.NamespacedObject{{UID: claim.UID}}) // The driver never fails.
}

func (l *libraryPlugin) registered() {
	defer l.pause()
	l.node.Registration.Greeted(time.Now())
	l.node.Hear(&registerapi.RegistrationStatus{PluginRegistered: true}, nil)
}

func (l *libraryPlugin) stop() {
	l.pause()
	l.node.Stop()
	l.pause()
}

// slowRequests keeps requests that are sent together from racing for the server.
type slowRequests struct {
	http.RoundTripper
	chance chance
}

func (s slowRequests) RoundTrip(request *http.Request) (*http.Response, error) {
	event := request.Method + request.URL.Path + request.URL.Query().Get("watch")
	if request.GetBody != nil {
		body, err := request.GetBody()
		if err != nil {
			return nil, err
		}
		text, _ := io.ReadAll(body) // It is in memory.
		event += string(text)
	}
	time.Sleep(delay(s.chance.of(event), maxReplyDelay))
	return s.RoundTripper.RoundTrip(request)
}

// stubDriver leaves it to the story what becomes of the hardware. It fails the
// claims that are annotated so.
type stubDriver struct{ kubeletplugin.DRAPlugin }

func (stubDriver) PrepareResourceClaims(_ context.Context, claims []*resourceapi.ResourceClaim) (map[types.UID]kubeletplugin.PrepareResult, error) {
	var result kubeletplugin.PrepareResult
	if claims[0].Annotations[failsAnnotation] != "" {
		result.Err = errHalfway
	}
	return map[types.UID]kubeletplugin.PrepareResult{claims[0].UID: result}, nil
}

func (stubDriver) UnprepareResourceClaims(_ context.Context, claims []kubeletplugin.NamespacedObject) (map[types.UID]error, error) {
	return map[types.UID]error{claims[0].UID: nil}, nil
}

func (stubDriver) HandleError(context.Context, error, string) {}

// memSocket implements registration.Socket.
type memSocket struct {
	process *process
	chance  chance
}

func (m memSocket) Path() string { return m.process.name }

// State takes a moment, so that the checks of two processes do not stay in step.
func (m memSocket) State() socket.State {
	time.Sleep(delay(m.chance.of("socket of "+m.process.name), 10*time.Microsecond))
	return socket.Intact
}

func (m memSocket) Renew() error {
	m.process.newSocket.Store(true)
	return nil
}

func (m memSocket) Connections() int {
	if m.process.connected.Load() {
		return 1
	}
	return 0
}

// memPods implements registration.Pods.
type memPods struct {
	story   *nodeStory
	process *process
}

func noteOf(pod string) string { return pod + ".unregistered" }

func (m memPods) Note() (reason string, found bool) {
	text, found := m.story.disk.cached(noteOf(m.process.name))
	return string(text), found
}

func (m memPods) LeaveNote(reason string) error {
	return m.process.mount.Replace(noteOf(m.process.name), []byte(reason))
}

func (m memPods) RemoveNotes() error { return m.process.mount.Remove(noteOf(m.process.name)) }

func (m memPods) Siblings() (siblings []registration.Sibling) {
	for name := range m.story.listening.Range {
		if name := name.(string); name != m.process.name {
			_, noted := m.story.disk.cached(noteOf(name))
			siblings = append(siblings, registration.Sibling{Name: name, Noted: noted})
		}
	}
	return siblings
}
