package registration

import (
	"errors"
	"fmt"
	"time"
)

// Patience is how long the kubelet gets to connect, and then how long to answer
// a new socket. Twice that is within the 30 s after which it deletes the slices
// of a plugin that it has dropped.
const Patience = 10 * time.Second

// ErrNotRegistered is in every error of this package's verdicts.
var ErrNotRegistered = errors.New("the plugin is not registered with the kubelet")

var errNotConnected = errors.New("the kubelet does not connect to its DRA socket: is it running, and is the path the same for both?")

// history is what has happened between plugin and kubelet. The zero value has
// not heard from a kubelet.
type history struct {
	heard bool
	// problem is why a plugin that has heard from the kubelet is not registered.
	problem error
	// refused is set if the problem needs no waiting to be believed.
	refused bool
	// since is when the plugin got or lost its registration.
	since time.Time
	// asked is when the kubelet last had a reason to register the plugin.
	asked time.Time
	// connected is when the kubelet last registered the plugin or counted as connected.
	connected time.Time
	// open is set if the last check found a connection.
	open bool
	// onDemand is set if the kubelet may well connect only when it has work.
	onDemand bool
}

// lose changes nothing before the first word from a kubelet: there may be none.
func (h history) lose(now time.Time, cause error) history {
	if !h.heard {
		return h
	}
	if h.problem == nil {
		h.since = now
	}
	h.problem = fmt.Errorf("%w: %w", ErrNotRegistered, cause)
	return h
}

func (h history) refuse(now time.Time, cause error) history {
	h.heard, h.refused = true, true
	if h.problem == nil {
		h.asked = now
	}
	return h.lose(now, cause)
}

// accept takes the kubelet's word, unless it is one that says so and never connects.
func (h history) accept(now time.Time) history {
	if errors.Is(h.problem, errNotConnected) {
		return h
	}
	return history{heard: true, since: now, connected: now}
}

// observe takes in whether the DRA socket has a connection. Only one that lasts
// from check to check counts: a driver's own probe connects too.
func (h history) observe(now time.Time, open bool) history {
	if open && h.open {
		if errors.Is(h.problem, errNotConnected) {
			h = history{heard: true, since: now}
		}
		h.connected = now
	}
	h.open = open
	return h
}

// abandoned reports whether a kubelet that has the plugin leaves it unconnected.
func (h history) abandoned(now time.Time) bool {
	return h.heard && h.problem == nil && !h.onDemand && !h.open && now.Sub(h.connected) >= Patience
}

func (h history) shouldAskAgain(now time.Time) bool {
	return h.problem != nil && now.Sub(h.asked) >= Patience
}

// Verdict is what follows from the state of the registration.
type Verdict struct {
	// Registered is set while the kubelet has the plugin.
	Registered bool
	// Problem is why it does not. It is nil until a kubelet has been heard from.
	Problem error
	// Withdraw says that the problem keeps the devices off offer.
	Withdraw bool
	// Lasting says that trying again has not helped.
	Lasting bool
	// Covered says that another instance serves the kubelet, so that the slices
	// are not this one's to withdraw.
	Covered bool
}

func (h history) verdict(now time.Time) Verdict {
	lasting := h.problem != nil && now.Sub(h.since) >= Patience
	return Verdict{Registered: h.heard && h.problem == nil, Problem: h.problem, Withdraw: h.refused || lasting, Lasting: lasting}
}
