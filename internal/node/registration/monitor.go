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
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/klog/v2"
	registerapi "k8s.io/kubelet/pkg/apis/pluginregistration/v1"

	"github.com/slicekeeper/slicekeeper/internal/node/socket"
)

var (
	errDeleted = errors.New("one of its sockets was deleted, and the kubelet has not answered the new one")
	errTaken   = errors.New("another instance has taken over its registration socket")
)

// Socket is a [socket.Listener].
type Socket interface {
	Path() string
	State() socket.State
	Renew() error
	Connections() int
}

// Config is what a monitor works with.
type Config struct {
	// Registrar is nil if the driver listens there itself. So are Service and Pods, together.
	Registrar, Service Socket
	Pods               Pods
	// Timeout is how long the first registration may take, or zero.
	Timeout time.Duration
	// Kubelet is asked only about a kubelet that is silent.
	Kubelet func(context.Context) (Kubelet, error)
	// Report gets warnings, and must not block.
	Report func(error)
}

// Monitor follows the registration of one Helper.
type Monitor struct {
	config Config
	// lookAt is when the Node may be read next, and warned whether a kubelet that
	// never calls has been reported. Only Check uses them.
	lookAt time.Time
	warned bool
	// noted is set while there may be a note about this instance, and noteFailed if
	// the last attempt to change that has failed. Only Note uses them.
	noted, noteFailed bool

	// mu is never held during a request, or while a socket is used.
	mu sync.Mutex
	// serviceErr is why the service's socket cannot be made anew.
	serviceErr error
	history    history
	status     *registerapi.RegistrationStatus
}

// New returns the monitor of a plugin that has just made its sockets.
func New(now time.Time, config Config) *Monitor {
	where := "its registration socket"
	if config.Registrar != nil {
		where += " in " + filepath.Dir(config.Registrar.Path())
	}
	m := &Monitor{config: config, lookAt: now.Add(Patience), history: history{
		timeout: config.Timeout, since: now, contact: now,
		unheard: fmt.Errorf("the kubelet has not called %s: is that its plugins_registry, mounted from the node?", where),
	}}
	if config.Pods != nil {
		if reason, found := config.Pods.Note(); found {
			m.noted, m.history = true, m.history.resume(now, reason)
		}
	}
	return m
}

func (m *Monitor) update(change func(history) history) history {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.history = change(m.history)
	return m.history
}

func (m *Monitor) lose(now time.Time, l loss) {
	m.update(func(h history) history { return h.lose(now, l) })
}

// Greeted notes that a kubelet has begun to register the plugin.
func (m *Monitor) Greeted(now time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.history.lost.cause != nil { // A driver's own probe may ask too, which must not hide a loss.
		m.history.contact = now
	}
}

// Hear takes in what the kubelet says about the registration, and the Helper's answer.
func (m *Monitor) Hear(now time.Time, status *registerapi.RegistrationStatus, replyErr error) {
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

// Verdict judges what is known, without I/O. It does not fill in Covered.
func (m *Monitor) Verdict(now time.Time) Verdict {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.history.verdict(now)
}

// Check mends the sockets, asks the kubelet again if that is due, and judges the
// result. Calls must not overlap.
func (m *Monitor) Check(ctx context.Context, now time.Time) Verdict {
	m.checkKubelet(ctx, now)
	renewed, serviceErr := m.mendService(now)
	if registrar := m.config.Registrar; registrar != nil {
		state := registrar.State()
		if state == socket.Taken {
			h := m.update(func(h history) history { return h.lose(now, loss{cause: errTaken, answered: true}) })
			return Verdict{Problem: h.verdict(now).Problem, Covered: h.heard || h.timeout > 0}
		}
		if serviceErr == nil {
			m.askIfDue(ctx, now, renewed || state == socket.Lost)
		}
	}

	verdict := m.Verdict(now)
	if m.config.Pods != nil && (verdict.Withdraw || verdict.Waiting) {
		verdict.Covered = slices.ContainsFunc(m.config.Pods.Siblings(), func(s Sibling) bool { return !s.Noted })
	}
	return verdict
}

// checkKubelet reads the Node if the kubelet has been silent for long.
func (m *Monitor) checkKubelet(ctx context.Context, now time.Time) {
	open := m.config.Service != nil && m.config.Service.Connections() > 0
	h := m.update(func(h history) history { return h.observe(now, open) })
	neverCalled, abandoned := !h.heard && !m.warned, m.config.Service != nil && h.abandoned(now)
	if !neverCalled && !abandoned || now.Before(m.lookAt) {
		return
	}

	kubelet, err := m.config.Kubelet(ctx)
	switch {
	case err != nil: // The kubelet has the benefit of the doubt, until the next try.
		m.lookAt = now.Add(Patience / 3)
	case abandoned:
		m.update(func(h history) history {
			h.onDemand = !kubelet.StaysConnected
			if h.abandoned(now) {
				return h.lose(now, loss{cause: errNotConnected, certain: true})
			}
			return h
		})
	case kubelet.Ready && m.Status() == nil:
		m.warned = true
		m.config.Report(fmt.Errorf("the Node has a kubelet that is ready, but %w", notRegistered(h.unheard)))
	default:
		m.lookAt = now.Add(Patience)
	}
}

// mendService makes a lost DRA socket anew. The kubelet's connection outlasts the
// old one, but its next connection would fail.
func (m *Monitor) mendService(now time.Time) (renewed bool, err error) {
	if m.config.Service != nil && m.config.Service.State() == socket.Lost {
		if err = m.config.Service.Renew(); err != nil {
			err = fmt.Errorf("its DRA socket is gone and cannot be made anew: %w", err)
			m.lose(now, loss{cause: err, answered: true})
		}
		renewed = err == nil
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.serviceErr = err
	return renewed, err
}

func (m *Monitor) askIfDue(ctx context.Context, now time.Time, deleted bool) {
	due := deleted
	// Before the socket is there, or the kubelet's answer could come first.
	h := m.update(func(h history) history {
		if deleted {
			h.asked, h.contact = false, now
			return h.lose(now, loss{cause: errDeleted})
		}
		due = h.shouldAsk(now)
		h.asked = h.asked || due
		return h
	})
	if !due {
		return
	}
	if err := m.config.Registrar.Renew(); err != nil {
		m.lose(now, loss{cause: fmt.Errorf("its registration socket is gone and cannot be made anew: %w", err), answered: true})
		return
	}
	klog.FromContext(ctx).V(2).Info("Asking the kubelet to register the plugin again", "socket", m.config.Registrar.Path(), "reason", h.lost.cause)
}

// Note leaves a note while the devices are withdrawn, and removes it once the
// plugin is registered. It tries again after a failure. Calls must not overlap.
func (m *Monitor) Note(ctx context.Context, now time.Time) {
	var err error
	switch verdict := m.Verdict(now); {
	case m.config.Pods == nil:
		return
	case verdict.Withdraw && (!m.noted || m.noteFailed):
		m.noted, err = true, m.config.Pods.LeaveNote(strings.TrimPrefix(verdict.Problem.Error(), ErrNotRegistered.Error()+": "))
	case verdict.Registered && (m.noted || m.noteFailed):
		m.noted, err = false, m.config.Pods.RemoveNotes()
	default:
		return
	}
	if err != nil && !m.noteFailed {
		klog.FromContext(ctx).Error(err, "Recording the state of the registration failed")
	}
	m.noteFailed = err != nil
}
