// Package registration keeps a plugin registered with the kubelet, and tells
// when it is not.
//
// The kubelet registers a plugin when its registration socket appears, and drops
// it without a word when that goes. So the way to ask again is a new socket.
package registration

import (
	"context"
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"sync"
	"time"

	"google.golang.org/grpc"
	"k8s.io/dynamic-resource-allocation/kubeletplugin"
	"k8s.io/klog/v2"
	registerapi "k8s.io/kubelet/pkg/apis/pluginregistration/v1"

	"github.com/slicekeeper/slicekeeper/internal/node/socket"
)

var (
	errDeleted = errors.New("one of its sockets was deleted, and the kubelet has not answered the new one")
	errTaken   = errors.New("another instance has taken over its registration socket")
)

// Monitor follows the registration of one Helper.
type Monitor struct {
	// StaysConnected tells whether the node's kubelet is sure to keep a connection
	// to each of its plugins. It is asked only when there is none.
	StaysConnected func(context.Context) (bool, error)

	mu sync.Mutex
	// Either is nil if the driver listens there itself.
	registrar, service *socket.Listener
	// serviceErr is why the service's socket cannot be made anew.
	serviceErr error
	history    history
	status     *registerapi.RegistrationStatus
	// noted is set while there may be a note about this instance.
	noted bool
}

// Options returns what attaches the monitor to a Helper.
func (m *Monitor) Options() []kubeletplugin.Option {
	return []kubeletplugin.Option{
		kubeletplugin.PluginListener(m.listenService),
		kubeletplugin.RegistrarListener(m.listenRegistrar),
		kubeletplugin.GRPCInterceptor(m.intercept),
	}
}

func (m *Monitor) listenService(_ context.Context, path string) (net.Listener, error) {
	listener, err := socket.Listen(path)
	if err != nil {
		return nil, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.service = listener
	if reason, found := readNote(path); found {
		m.noted, m.history = true, m.history.refuse(time.Now(), fmt.Errorf("it was not before it restarted, and the kubelet has not answered since (%s)", reason))
	}
	return listener, nil
}

func (m *Monitor) listenRegistrar(_ context.Context, path string) (net.Listener, error) {
	listener, err := socket.Listen(path)
	if err != nil {
		return nil, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.registrar = listener
	return listener, nil
}

func (m *Monitor) intercept(ctx context.Context, request any, _ *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
	response, err := handler(ctx, request)
	if status, ok := request.(*registerapi.RegistrationStatus); ok {
		m.hear(time.Now(), status, err)
	}
	return response, err
}

func (m *Monitor) hear(now time.Time, status *registerapi.RegistrationStatus, replyErr error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	switch {
	case !status.GetPluginRegistered():
		m.status, m.history = status, m.history.refuse(now, fmt.Errorf("the kubelet rejected it: %s", status.GetError()))
	case replyErr != nil: // The kubelet undoes a registration that is not acknowledged.
		m.history = m.history.refuse(now, replyErr)
	case m.serviceErr != nil:
		m.status, m.history = status, m.history.refuse(now, m.serviceErr)
	default:
		m.status, m.history = status, m.history.accept(now)
	}
}

// Status returns what the kubelet said last, or nil.
func (m *Monitor) Status() *registerapi.RegistrationStatus {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.status
}

// ServicePath returns the path of the socket for the kubelet's DRA calls. Its
// directory is the plugin's, and its name is the pod's own under RollingUpdate.
// It is empty if the driver listens there itself.
func (m *Monitor) ServicePath() string {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.service == nil {
		return ""
	}
	return m.service.Path()
}

// Verdict judges what is known, without I/O. It does not fill in Covered.
func (m *Monitor) Verdict(now time.Time) Verdict {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.history.verdict(now)
}

// Check mends the sockets, asks the kubelet again if that is due, and judges the result.
func (m *Monitor) Check(ctx context.Context, now time.Time) Verdict {
	m.checkConnection(ctx, now)
	m.mu.Lock()
	defer m.mu.Unlock()
	deleted := m.mendServiceLocked(now)
	if m.registrar != nil {
		state := m.registrar.State()
		if state == socket.Taken {
			m.history = m.history.lose(now, errTaken)
			return Verdict{Problem: m.history.problem, Covered: m.history.heard}
		}
		deleted = deleted || state == socket.Lost
		if m.serviceErr == nil && (deleted || m.history.shouldAskAgain(now)) {
			m.askLocked(ctx, now, deleted)
		}
	}

	verdict := m.history.verdict(now)
	if m.service != nil {
		m.noteLocked(ctx, verdict)
		verdict.Covered = verdict.Withdraw && siblingServes(m.service.Path(), m.registrarPathLocked())
	}
	return verdict
}

func (m *Monitor) checkConnection(ctx context.Context, now time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.service == nil {
		return
	}
	if m.history = m.history.observe(now, m.service.Connections() > 0); !m.history.abandoned(now) {
		return
	}
	m.mu.Unlock() // Probes and the kubelet must not wait for a request.
	shouldBe, err := m.StaysConnected(ctx)
	m.mu.Lock()
	if err != nil {
		m.history.connected = now // The kubelet has the benefit of the doubt, until the next try.
		return
	}
	if m.history.onDemand = !shouldBe; m.history.abandoned(now) {
		m.history = m.history.lose(now, errNotConnected)
	}
}

// mendServiceLocked reports whether it has made a new socket. The kubelet's
// connection outlasts the old one, but its next connection would fail.
func (m *Monitor) mendServiceLocked(now time.Time) (renewed bool) {
	if m.service == nil {
		return false
	}
	m.serviceErr = nil
	if m.service.State() != socket.Lost {
		return false
	}
	if err := m.service.Renew(); err != nil {
		m.serviceErr = fmt.Errorf("its DRA socket is gone and cannot be made anew: %w", err)
		m.history = m.history.lose(now, m.serviceErr)
	}
	return m.serviceErr == nil
}

func (m *Monitor) askLocked(ctx context.Context, now time.Time, deleted bool) {
	m.history.asked = now
	if err := m.registrar.Renew(); err != nil {
		m.history = m.history.lose(now, fmt.Errorf("its registration socket is gone and cannot be made anew: %w", err))
		return
	}
	if deleted {
		m.history = m.history.lose(now, errDeleted)
	}
	klog.FromContext(ctx).V(2).Info("Asking the kubelet to register the plugin again", "socket", m.registrar.Path(), "reason", m.history.problem)
}

func (m *Monitor) noteLocked(ctx context.Context, verdict Verdict) {
	var err error
	switch {
	case verdict.Withdraw && !m.noted:
		m.noted, err = true, writeNote(m.service.Path(), verdict.Problem)
	case verdict.Registered && m.noted:
		m.noted, err = false, removeNotes(m.service.Path())
	}
	if err != nil {
		klog.FromContext(ctx).Error(err, "Recording the state of the registration failed", "directory", filepath.Dir(m.service.Path()))
	}
}

func (m *Monitor) registrarPathLocked() string {
	if m.registrar == nil {
		return ""
	}
	return m.registrar.Path()
}
