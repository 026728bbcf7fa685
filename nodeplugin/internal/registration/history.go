package registration

import (
	"errors"
	"fmt"
	"time"
)

const (
	// Patience is how long the kubelet gets to connect again, and then how long
	// to answer a new socket. Twice that is within the 30 s after which it
	// deletes the slices of a plugin that it has dropped.
	Patience = 10 * time.Second

	// From 1.34 on, the kubelet connects as it registers a plugin, and stays
	// connected. Older ones connect on demand, so their hanging up means nothing.
	connectWindow = 5 * time.Second
)

// ErrNotRegistered is in every error of this package's verdicts.
var ErrNotRegistered = errors.New("the plugin is not registered with the kubelet")

var errHungUp = errors.New("the kubelet has hung up")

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
	// connected is when a kubelet that stays connected was last seen to be.
	connected time.Time
}

func registered(now time.Time) history { return history{heard: true, since: now} }

// lose changes nothing before the first word from a kubelet: there may be none.
func (h history) lose(now time.Time, cause error) history {
	if !h.heard {
		return h
	}
	if h.problem == nil {
		h.since, h.connected = now, time.Time{}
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

// observe takes in whether the plugin's service has a connection.
func (h history) observe(now time.Time, connected bool) history {
	if !h.heard || h.problem != nil {
		return h
	}
	staysConnected := !h.connected.IsZero()
	switch {
	case connected && (staysConnected || now.Sub(h.since) < connectWindow):
		h.connected = now
	case staysConnected && now.Sub(h.connected) >= Patience:
		return h.lose(now, errHungUp)
	}
	return h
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
