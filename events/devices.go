package events

import (
	"github.com/slicekeeper/slicekeeper/internal/controller"
	"github.com/slicekeeper/slicekeeper/internal/kube/eventname"
)

// These are about all devices of an owner. For each, the zero notice is nothing to say.
var (
	scanTopic  = topic{detail: eventname.ScanFailed}
	offerTopic = topic{detail: eventname.DevicesOnOffer}
	leftTopic  = topic{detail: eventname.DevicesLeft}
)

func (t topic) isOfDevices() bool { return t == scanTopic || t == offerTopic || t == leftTopic }

func scanNotice(err error, last notice) notice {
	switch {
	case err != nil:
		return notice{true, eventname.ScanFailed, err.Error()}
	case last.warning:
		return notice{false, eventname.ScanRecovered, "the driver can scan its devices again"}
	}
	return last
}

// offerNotice leaves withheld devices to the Events about rules and pools. A node
// that has never had a device is no problem, and nor is one whose devices are all in pods.
func offerNotice(offer controller.Offer, last notice) notice {
	switch {
	case offer.Offered+len(offer.Kept) == 0 && len(offer.Tainted)+len(offer.Left) > 0:
		return notice{true, eventname.NoDevicesOnOffer, offer.String()}
	case last.warning:
		return notice{false, eventname.DevicesOnOffer, offer.String()}
	case len(offer.Tainted)+len(offer.Kept) > 0:
		return notice{false, eventname.DevicesOffOffer, offer.String()}
	case last.reason == eventname.DevicesOffOffer:
		return notice{false, eventname.DevicesOnOffer, offer.String()}
	}
	return last
}

func leftNotice(offer controller.Offer) notice {
	if len(offer.Left) == 0 {
		return notice{}
	}
	return notice{false, eventname.DevicesLeft, "the driver no longer finds " + controller.Enumerate(offer.Left)}
}
