package simulation

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/sets"
)

const (
	driverName = "d.example"
	// cardSize is the number of units that a card's partitions share.
	cardSize = 4
)

var cardNames = []string{"card-0", "card-1"}

func fullSizes() map[string]int64 { return map[string]int64{"card-0": cardSize, "card-1": cardSize} }

// id is what a claim's allocation names.
type id struct{ pool, device string }

func (i id) String() string { return i.pool + "/" + i.device }

func sorted(ids sets.Set[id]) []id {
	return slices.SortedFunc(maps.Keys(ids), func(a, b id) int { return strings.Compare(a.String(), b.String()) })
}

// defect is something wrong with how the driver describes a device.
type defect string

const (
	longString     defect = "a 65-byte string"
	unknownSet     defect = "a misspelt counter set"
	malformedTaint defect = "a malformed taint"
	// Only the server objects to these: with a 422, and with a 500 after a good dry run.
	refused defect = "a refused attribute"
	poison  defect = "an attribute that breaks the server"
)

func (d defect) local() bool { return d == longString || d == unknownSet || d == malformedTaint }

// device is a piece of hardware as the driver knows it.
type device struct {
	name string
	// hardware stays the same when the device is renamed or moves to another pool.
	hardware string
	// units is what a partition takes of each card.
	units map[string]int64
	// group is a partition's compatibility group, if it has one.
	group string
	// position picks the slice in a pool that the driver cuts itself.
	position int

	absent, sick, listed bool
	defect               defect
	reading              int64
}

func (d device) healthy() bool { return !d.sick && d.defect != malformedTaint }

// cards returns the partitions of two cards. If they are linked, one spans both, so
// that withholding a partition of one card can reach the other.
func cards(pool string, linked bool) []device {
	var devices []device
	add := func(name string, units map[string]int64) {
		devices = append(devices, device{name: name, hardware: pool + name, units: units})
	}
	for _, card := range cardNames {
		add(card+"-whole", map[string]int64{card: 4})
		add(card+"-half-0", map[string]int64{card: 2})
		add(card+"-half-1", map[string]int64{card: 2})
	}
	if linked {
		add("card-span", map[string]int64{"card-0": 1, "card-1": 1})
	}
	return devices
}

func units(amount int64) map[string]resourceapi.Counter {
	return map[string]resourceapi.Counter{"units": {Value: *resource.NewQuantity(amount, resource.DecimalSI)}}
}

// These come with a submission, from a health check, and from a rule.
var (
	sickTaint   = resourceapi.DeviceTaint{Key: "example.com/sick", Effect: resourceapi.DeviceTaintEffectNoSchedule}
	healthTaint = resourceapi.DeviceTaint{Key: "example.com/health", Effect: resourceapi.DeviceTaintEffectNoSchedule}
	ruleTaint   = resourceapi.DeviceTaint{Key: "example.com/rule", Effect: resourceapi.DeviceTaintEffectNoExecute}
)

// api returns what the driver submits.
func (d device) api() resourceapi.Device {
	out := resourceapi.Device{Name: d.name, Attributes: map[resourceapi.QualifiedName]resourceapi.DeviceAttribute{"reading": {IntValue: &d.reading}}}
	for _, card := range slices.Sorted(maps.Keys(d.units)) {
		consumption := resourceapi.DeviceCounterConsumption{CounterSet: card, Counters: units(d.units[card])}
		if d.group != "" {
			consumption.CompatibilityGroups = []string{d.group}
		}
		if d.defect == unknownSet {
			consumption.CounterSet += "x"
		}
		out.ConsumesCounters = append(out.ConsumesCounters, consumption)
	}
	if d.sick {
		out.Taints = []resourceapi.DeviceTaint{sickTaint}
	}
	if d.listed {
		out.Attributes["peers"] = resourceapi.DeviceAttribute{IntValues: []int64{1, 2}}
	}
	switch d.defect {
	case longString:
		out.Attributes["note"] = resourceapi.DeviceAttribute{StringValue: new(strings.Repeat("x", 65))}
	case malformedTaint:
		out.Taints = append(out.Taints, resourceapi.DeviceTaint{Key: strings.Repeat("x", 64), Effect: resourceapi.DeviceTaintEffectNoExecute})
	case refused:
		out.Attributes["refused"] = resourceapi.DeviceAttribute{BoolValue: new(true)}
	case poison:
		out.Attributes["poison"] = resourceapi.DeviceAttribute{BoolValue: new(true)}
	}
	return out
}

// clash says why the devices of one pool cannot all be in use, or nothing if they can.
func clash(devices []device, sizes map[string]int64) string {
	used, groups := map[string]int64{}, map[string]string{}
	for _, d := range devices {
		for _, card := range slices.Sorted(maps.Keys(d.units)) {
			if used[card] += d.units[card]; used[card] > sizes[card] {
				return fmt.Sprintf("%s has %d units, and %d are in use", card, sizes[card], used[card])
			}
			if group, taken := groups[card]; taken && group != d.group {
				return fmt.Sprintf("%s is in use as %q and as %q", card, group, d.group)
			}
			groups[card] = d.group
		}
	}
	return ""
}

// overbooked returns the cards on which devices of one pool clash.
func overbooked(devices []device, sizes map[string]int64) (cards []string) {
	for _, card := range cardNames {
		var shares []device
		for _, d := range devices {
			if amount := d.units[card]; amount > 0 {
				shares = append(shares, device{units: map[string]int64{card: amount}, group: d.group})
			}
		}
		if clash(shares, sizes) != "" {
			cards = append(cards, card)
		}
	}
	return cards
}

// drawsOn reports whether the device is a partition of any of the cards.
func (d device) drawsOn(cards ...string) bool {
	return slices.ContainsFunc(cards, func(card string) bool { return d.units[card] > 0 })
}
