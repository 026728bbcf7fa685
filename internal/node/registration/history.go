package registration

import (
	"cmp"
	"errors"
	"fmt"
	"time"
)

// Patience is how long the kubelet gets to connect, or to answer a new socket.
// It waits as long for a plugin before it deletes that one's slices.
const Patience = 30 * time.Second

// ErrNotRegistered is in every error of this package's verdicts.
var ErrNotRegistered = errors.New("the plugin is not registered with the kubelet")

var errNotConnected = errors.New("the kubelet does not connect to its DRA socket: is it running, and is the path the same for both?")

// loss is why a plugin is not registered.
type loss struct {
	cause error
	// certain is set if it takes no patience to believe it, and answered if it is
	// more than a kubelet's silence.
	certain, answered bool
}

// history is what has happened between plugin and kubelet.
type history struct {
	// timeout is how long the first registration may take. Without one, a plugin
	// that no kubelet calls is taken to be in a test. Unheard says where it listens.
	timeout time.Duration
	unheard error

	heard bool
	// lost has a cause if a plugin that has heard from a kubelet is not registered.
	lost loss
	// since is when the plugin started, or lost its registration.
	since time.Time
	// contact is when the kubelet last called, or counted as connected.
	contact time.Time
	// open is set if the last check found a connection.
	open bool
	// onDemand is set if the kubelet may well connect only when it has work.
	onDemand bool
	// asked is set if a new socket has been tried, and nothing suggests that another would help.
	asked bool
}

// lose changes nothing before the first word from a kubelet: there may be none.
func (h history) lose(now time.Time, l loss) history {
	if !h.heard {
		return h
	}
	if h.lost.cause == nil {
		h.since = now
	}
	l.certain = l.certain || h.lost.certain
	h.lost = l
	return h
}

// refuse is for a kubelet that has called, and does not have the plugin.
func (h history) refuse(now time.Time, cause error) history {
	h.heard, h.contact, h.asked = true, now, false
	return h.lose(now, loss{cause: cause, certain: true, answered: true})
}

// resume is for a plugin that was off offer before it restarted.
func (h history) resume(now time.Time, reason string) history {
	h.heard = true
	cause := fmt.Errorf("it was not before it restarted, and the kubelet has not answered since (%s)", reason)
	return h.lose(now, loss{cause: cause, certain: true})
}

// accept takes the kubelet's word.
func (h history) accept(now time.Time) history {
	h.heard, h.lost, h.contact, h.onDemand = true, loss{}, now, false
	return h
}

// observe takes in whether the DRA socket has a connection. Only one that lasts
// from check to check counts: a driver's own probe connects too.
func (h history) observe(now time.Time, open bool) history {
	if open && h.open {
		if errors.Is(h.lost.cause, errNotConnected) {
			h.lost = loss{}
		}
		if h.lost.cause == nil {
			h.contact, h.asked = now, false
		}
	}
	h.open = open
	return h
}

// abandoned reports whether a kubelet that has the plugin leaves it unconnected.
func (h history) abandoned(now time.Time) bool {
	return h.heard && h.lost.cause == nil && !h.onDemand && !h.open && now.Sub(h.contact) >= Patience
}

// shouldAsk reports whether a new socket is due. That makes a kubelet drop a plugin
// which it has, so it is tried once, and only on a kubelet that is silent.
func (h history) shouldAsk(now time.Time) bool {
	return h.lost.cause != nil && !h.asked && now.Sub(h.contact) >= Patience
}

// Verdict is what follows from the state of the registration.
type Verdict struct {
	// Registered is set while the kubelet has the plugin.
	Registered bool
	// Problem is why it does not. It is nil while there may be no kubelet at all.
	Problem error
	// Waiting says that the problem keeps new devices off offer, and Withdraw that it does so with all.
	Waiting, Withdraw bool
	// Awaited says that they are only until the kubelet answers.
	Awaited bool
	// Lasting says that patience has not helped.
	Lasting bool
	// Covered says that another instance serves the kubelet, so that the slices
	// are not this one's to withdraw.
	Covered bool
}

// Unregistered is Problem, but is nil only while the kubelet has the plugin.
func (v Verdict) Unregistered() error {
	if v.Registered {
		return nil
	}
	return cmp.Or(v.Problem, ErrNotRegistered)
}

func (h history) verdict(now time.Time) Verdict {
	elapsed := now.Sub(h.since)
	switch {
	case h.heard && h.lost.cause == nil:
		return Verdict{Registered: true}
	case h.heard:
		v := Verdict{Problem: notRegistered(h.lost.cause), Lasting: elapsed >= max(Patience, h.timeout)}
		v.Withdraw = h.lost.certain || elapsed >= Patience
		timedOut := h.timeout > 0 && v.Lasting
		v.Awaited = v.Withdraw && !h.lost.answered && !timedOut
		return v
	case h.timeout == 0:
		return Verdict{}
	case elapsed < h.timeout:
		return Verdict{Problem: notRegistered(h.unheard), Waiting: true, Awaited: true}
	default:
		return Verdict{Problem: notRegistered(h.unheard), Withdraw: true, Lasting: true}
	}
}

func notRegistered(cause error) error { return fmt.Errorf("%w: %w", ErrNotRegistered, cause) }
