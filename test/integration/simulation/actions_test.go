package simulation

import (
	"slices"
	"strings"
)

// These are the actions of the driver and its administrator.

func (s *story) anyPool() (string, *pool) {
	name := pick(s.rand, poolNames...)
	return name, s.driver.pools[name]
}

func (s *story) anyDevice() (id, *device) {
	name, p := s.anyPool()
	d := &p.devices[s.rand.IntN(len(p.devices))]
	return id{name, d.name}, d
}

func (s *story) changeReadings() {
	name, p := s.anyPool()
	for i := range p.devices {
		p.devices[i].reading += s.rand.Int64N(2)
	}
	s.submitf("attributes in pool %s change", name)
}

func (s *story) toggleSickness() {
	id, d := s.anyDevice()
	d.sick = !d.sick
	s.submitf("%s is submitted with a taint: %t", id, d.sick)
}

func (s *story) toggleHealthTaint() {
	id, d := s.anyDevice()
	if d.absent || s.driver.pools[id.pool].removed {
		return
	}
	sick := !s.driver.tainted.Has(id)
	if s.driver.tainted.Delete(id); sick {
		s.driver.tainted.Insert(id)
	}
	s.submitf("a health check finds %s sick: %t", id, sick)
}

func (s *story) changeRule() {
	id, _ := s.anyDevice()
	if len(s.driver.rules) > 1 {
		clear(s.driver.rules)
		s.submitf("all rules are deleted")
		return
	}
	s.driver.rules[id] = pick(s.rand, withhold, withhold, fail, taint)
	s.submitf("a rule %s %s", s.driver.rules[id], id)
}

// togglePresence changes several devices at once, which may be in several slices.
func (s *story) togglePresence() {
	var changed []string
	absent := oneIn(s.rand, 2)
	for range 1 + s.rand.IntN(4) {
		if id, d := s.anyDevice(); d.absent != absent && (len(d.units) == 0 || s.dropsPartitions) {
			d.absent, changed = absent, append(changed, id.String())
		}
	}
	s.submitf("absent: %t for %v", absent, changed)
}

func (s *story) toggleDefect() {
	id, d := s.anyDevice()
	if d.defect != "" || oneIn(s.rand, 3) {
		s.mend()
		s.submitf("all defects are mended")
		return
	}
	if d.defect = pick(s.rand, longString, longString, unknownSet, malformedTaint, refused, poison); d.defect == unknownSet && len(d.units) == 0 {
		d.defect = longString
	}
	s.submitf("%s has %s", id, d.defect)
}

func (s *story) mend() {
	for _, p := range s.driver.pools {
		for i := range p.devices {
			p.devices[i].defect = ""
		}
	}
}

func (s *story) toggleList() {
	id, d := s.anyDevice()
	d.listed = !d.listed
	s.submitf("%s has a list attribute: %t", id, d.listed)
}

// rename gives hardware another name, and perhaps another slice.
func (s *story) rename() {
	if id, d := s.anyDevice(); strings.HasPrefix(d.name, "nic") {
		d.name, d.position = d.hardware+pick(s.rand, "", "-x", "-y"), s.rand.IntN(6)
		// Only its name tells the library that a device has moved to another pool.
		s.renamed.Insert(d.hardware)
		if !s.moved.Has(d.hardware) {
			s.submitf("%s is now called %s", id, d.name)
		} else {
			d.name = id.device
		}
	}
}

// move takes a device to the other pool, in one update.
func (s *story) move() {
	from, d := s.anyDevice()
	if !strings.HasPrefix(d.name, "nic") || d.absent || s.renamed.Has(d.hardware) || s.driver.hasInventories() {
		return
	}
	to := poolNames[1-slices.Index(poolNames, from.pool)]
	source, destination := s.driver.pools[from.pool], s.driver.pools[to]
	if source.removed || destination.removed {
		return
	}
	s.moved.Insert(d.hardware)
	destination.devices = append(destination.devices, *d)
	source.devices = slices.DeleteFunc(source.devices, func(other device) bool { return other.name == from.device })
	s.submitf("%s moves to pool %s", from, to)
}

func (s *story) recut() {
	name, p := s.anyPool()
	p.slices, p.generation = 1+s.rand.IntN(4), p.generation+s.rand.Int64N(2)
	s.submitf("pool %s is cut into %d slices, with generation %d", name, p.slices, p.generation)
}

// toggleInventory makes small inventories of several slices, as they keep the layout that they find.
func (s *story) toggleInventory() {
	if name, p := s.anyPool(); len(s.moved) == 0 {
		p.inventory = !p.inventory
		s.submitf("pool %s is an inventory: %t, with SkipInvalid: %t", name, p.inventory, p.skipInvalid)
	}
}

func (s *story) togglePool() {
	if name, p := s.anyPool(); len(s.moved) == 0 && (p.removed || oneIn(s.rand, 3)) {
		p.removed = !p.removed
		if p.removed {
			s.leeway.poolRemoved(name)
		}
		s.submitf("pool %s is removed: %t", name, p.removed)
	}
}

// resize has a card report one unit less than it has, or all of them again.
func (s *story) resize() {
	name, p := s.anyPool()
	card := pick(s.rand, cardNames...)
	p.sizes[card] = 2*cardSize - 1 - p.sizes[card]
	s.submitf("%s in pool %s reports %d units", card, name, p.sizes[card])
}
