package census

import (
	"slices"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"
)

// This file follows the scheduler's allocator, which would have to run once for each device.

// counterID identifies a counter in a pool.
type counterID struct {
	set  setID
	name string
}

// ledger is what the allocated devices of a pool leave of its counters.
type ledger struct {
	left  map[counterID]resource.Quantity
	users map[counterID][]string
}

// charge finds the devices that one more claim could have.
func (p *Pool) charge() {
	l := p.ledger()
	overdrawn := l.overdrawn()
	for i := range p.Devices {
		d := &p.Devices[i]
		if d.Holders.InUse() { // Its counters are charged once, however many claims share it.
			d.Fits = d.hasRoom()
			continue
		}
		short := l.short(d.digest.draws)
		for _, id := range overdrawn {
			// The allocator checks every counter of the pool for any partition.
			if len(d.digest.draws) > 0 && id.set.slice == d.digest.draws[0].set.slice {
				short = append(short, id)
			}
		}
		d.Fits = len(short) == 0
		for _, id := range short {
			d.BlockedBy = append(d.BlockedBy, l.users[id]...)
		}
		slices.Sort(d.BlockedBy)
		d.BlockedBy = slices.Compact(d.BlockedBy)
	}
}

func (p *Pool) ledger() ledger {
	l := ledger{left: map[counterID]resource.Quantity{}, users: map[counterID][]string{}}
	for set, defined := range p.counterSets {
		for name, amount := range defined {
			l.left[counterID{set: set, name: name}] = amount
		}
	}
	for _, d := range p.Devices {
		if !d.Holders.InUse() {
			continue
		}
		for _, draw := range d.digest.draws {
			for name, amount := range draw.amounts {
				id := counterID{set: draw.set, name: name}
				l.left[id] = minus(l.left[id], amount)
				if !amount.IsZero() {
					l.users[id] = append(l.users[id], d.Name)
				}
			}
		}
	}
	return l
}

func (l ledger) overdrawn() []counterID {
	var ids []counterID
	for id, left := range l.left {
		if left.Sign() < 0 {
			ids = append(ids, id)
		}
	}
	return ids
}

// short returns the counters of which too little is left for a device.
func (l ledger) short(draws []counters) []counterID {
	var ids []counterID
	for _, draw := range draws {
		for name, amount := range draw.amounts {
			if id := (counterID{set: draw.set, name: name}); amount.Cmp(l.left[id]) > 0 {
				ids = append(ids, id)
			}
		}
	}
	return ids
}

// hasRoom reports whether a device that is in use could serve the smallest claim that it allows.
func (d *Device) hasRoom() bool {
	holders := d.Holders.Taking()
	if d.digest.capacity == nil || slices.ContainsFunc(holders, func(h Holder) bool { return h.share == nil }) {
		return false
	}
	for name, capacity := range d.digest.capacity {
		left := capacity.Value
		for _, holder := range holders {
			left = minus(left, holder.share[name])
		}
		if left.Cmp(smallestShare(capacity)) < 0 {
			return false
		}
	}
	return true
}

func smallestShare(capacity resourceapi.DeviceCapacity) resource.Quantity {
	policy := ptr.Deref(capacity.RequestPolicy, resourceapi.CapacityRequestPolicy{})
	byDefault := ptr.Deref(policy.Default, capacity.Value)
	switch {
	case policy.ValidRange != nil && policy.ValidRange.Min != nil:
		return *policy.ValidRange.Min
	case len(policy.ValidValues) > 0:
		return policy.ValidValues[0] // They are sorted.
	case byDefault.IsZero():
		return byDefault
	}
	return *resource.NewScaledQuantity(1, resource.Nano)
}

// minus leaves its arguments alone, although a copy of a large quantity shares its digits.
func minus(a, b resource.Quantity) resource.Quantity {
	difference := a.DeepCopy()
	difference.Sub(b)
	return difference
}

// Overlapping returns the other devices that cannot be allocated together with one.
func (p *Pool) Overlapping(device *Device) []string {
	var names []string
	for _, other := range p.Devices {
		if other.Name != device.Name && p.collide(device.digest.draws, other.digest.draws) {
			names = append(names, other.Name)
		}
	}
	return names
}

// collide takes a counter that is not defined to have nothing to give.
func (p *Pool) collide(first, second []counters) bool {
	for _, a := range first {
		for _, b := range second {
			if a.set != b.set {
				continue
			}
			for name, amount := range b.amounts {
				taken := a.amounts[name]
				if !taken.IsZero() && !amount.IsZero() && amount.Cmp(minus(p.counterSets[a.set][name], taken)) > 0 {
					return true
				}
			}
		}
	}
	return false
}
