package simulation

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"testing/synctest"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/slicekeeper/slicekeeper/internal/memserver"
)

// actions is all that can happen. One that is listed twice is twice as likely.
var actions = []func(*run){
	(*run).changeReadings, (*run).toggleSickness, (*run).toggleHealthTaint, (*run).toggleHealthTaint, (*run).changeRule, (*run).changeRule,
	(*run).togglePresence, (*run).togglePresence, (*run).toggleDefect, (*run).toggleDefect, (*run).toggleList, (*run).rename, (*run).move,
	(*run).recut, (*run).toggleInventory, (*run).togglePool,
	(*run).wipe, (*run).wipe, (*run).outage, (*run).changeLossRate, (*run).changePolicy, (*run).breakWatch, (*run).restart,
}

func pick[T any](r *run, items ...T) T { return items[r.rand.IntN(len(items))] }

func (r *run) anyPool() (string, *pool) {
	name := pick(r, poolNames...)
	return name, r.driver.pools[name]
}

func (r *run) anyDevice() (id, *device) {
	name, p := r.anyPool()
	d := &p.devices[r.rand.IntN(len(p.devices))]
	return id{name, d.name}, d
}

func (r *run) changeReadings() {
	name, p := r.anyPool()
	for i := range p.devices {
		p.devices[i].reading += r.rand.Int64N(2)
	}
	r.submitf("attributes in pool %s change", name)
}

func (r *run) toggleSickness() {
	id, d := r.anyDevice()
	d.sick = !d.sick
	r.submitf("%s is submitted with a taint: %t", id, d.sick)
}

func (r *run) toggleHealthTaint() {
	id, d := r.anyDevice()
	if d.absent || r.driver.pools[id.pool].removed {
		return
	}
	sick := !r.driver.tainted.Has(id)
	if r.driver.tainted.Delete(id); sick {
		r.driver.tainted.Insert(id)
	}
	r.submitf("a health check finds %s sick: %t", id, sick)
	if !sick {
		r.check(r.controller.ClearDeviceTaint(id.pool, id.device, healthTaint.Key))
	}
}

func (r *run) changeRule() {
	id, _ := r.anyDevice()
	if len(r.driver.rules) > 1 {
		clear(r.driver.rules)
		r.judge.logf("all rules are deleted")
	} else {
		r.driver.rules[id] = pick(r, withhold, withhold, fail, taint)
		r.judge.logf("a rule %s %s", r.driver.rules[id], id)
	}
	r.judge.told(r.driver)
	r.filter <- maps.Clone(r.driver.rules)
	synctest.Wait() // Or the next submission could reach the library before rules that the judge knows.
}

// togglePresence changes several devices at once, which may be in several slices.
func (r *run) togglePresence() {
	var changed []string
	absent := r.rand.IntN(2) == 0
	for range 1 + r.rand.IntN(4) {
		if id, d := r.anyDevice(); d.absent != absent && (len(d.units) == 0 || r.dropsPartitions) {
			d.absent, changed = absent, append(changed, id.String())
		}
	}
	r.submitf("absent: %t for %v", absent, changed)
}

func (r *run) toggleDefect() {
	id, d := r.anyDevice()
	if d.defect != "" || r.rand.IntN(3) == 0 {
		r.mend()
		r.submitf("all defects are mended")
		return
	}
	if d.defect = pick(r, longString, longString, unknownSet, malformedTaint, refused, poison); d.defect == unknownSet && len(d.units) == 0 {
		d.defect = longString
	}
	r.submitf("%s has %s", id, d.defect)
}

func (r *run) mend() {
	for _, p := range r.driver.pools {
		for i := range p.devices {
			p.devices[i].defect = ""
		}
	}
}

func (r *run) toggleList() {
	id, d := r.anyDevice()
	d.listed = !d.listed
	r.submitf("%s has a list attribute: %t", id, d.listed)
}

// rename gives hardware another name, and perhaps another slice.
func (r *run) rename() {
	if id, d := r.anyDevice(); strings.HasPrefix(d.name, "nic") {
		d.name, d.position = d.hardware+pick(r, "", "-x", "-y"), r.rand.IntN(6)
		// Only its name tells the library that a device has moved to another pool.
		r.renamed.Insert(d.hardware)
		if !r.moved.Has(d.hardware) {
			r.submitf("%s is now called %s", id, d.name)
		} else {
			d.name = id.device
		}
	}
}

// move takes a device to the other pool, in one update.
func (r *run) move() {
	from, d := r.anyDevice()
	if !strings.HasPrefix(d.name, "nic") || d.absent || r.renamed.Has(d.hardware) || r.driver.hasInventories() {
		return
	}
	to := poolNames[1-slices.Index(poolNames, from.pool)]
	source, destination := r.driver.pools[from.pool], r.driver.pools[to]
	if source.removed || destination.removed {
		return
	}
	r.moved.Insert(d.hardware)
	destination.devices = append(destination.devices, *d)
	source.devices = slices.DeleteFunc(source.devices, func(other device) bool { return other.name == from.device })
	r.submitf("%s moves to pool %s", from, to)
}

func (r *run) recut() {
	name, p := r.anyPool()
	p.slices, p.generation = 1+r.rand.IntN(4), p.generation+r.rand.Int64N(2)
	r.submitf("pool %s is cut into %d slices, with generation %d", name, p.slices, p.generation)
}

// toggleInventory makes small inventories of several slices, as they keep the layout that they find.
func (r *run) toggleInventory() {
	if name, p := r.anyPool(); len(r.moved) == 0 {
		p.inventory = !p.inventory
		r.submitf("pool %s is an inventory: %t, with SkipInvalid: %t", name, p.inventory, p.skipInvalid)
	}
}

func (r *run) togglePool() {
	if name, p := r.anyPool(); len(r.moved) == 0 && (p.removed || r.rand.IntN(3) == 0) {
		p.removed = !p.removed
		r.submitf("pool %s is removed: %t", name, p.removed)
	}
}

func (r *run) wipe() {
	all := r.rand.IntN(2) == 0
	r.judge.logf("slices are wiped, all of them: %t", all)
	for _, slice := range r.server.Slices() {
		if all || r.rand.IntN(2) == 0 {
			_, _ = r.server.Apply(memserver.Request{Verb: "delete", Name: slice.Name}) // The library may be faster.
			time.Sleep(time.Duration(r.rand.IntN(20)) * time.Millisecond)
		}
	}
}

func (r *run) outage() {
	err := pick(r, apierrors.NewTooManyRequests("busy", 0), apierrors.NewTooManyRequests("busy", 1), apierrors.NewInternalError(errors.New("down")))
	length := pick(r, 200*time.Millisecond, 3*time.Second, 40*time.Second)
	r.judge.logf("for %s all requests get: %v", length, err)
	r.network.set(func() { r.network.outage, r.network.outageEnd = err, time.Now().Add(length) })
	over := r.judge.hinder()
	r.network.late.Go(func() {
		time.Sleep(length)
		over()
	})
}

func (r *run) changeLossRate() {
	rate := pick(r, 0, 0.05, 0.3)
	r.judge.logf("%.0f%% of writes meet a fault", 100*rate)
	r.network.set(func() { r.network.lossRate = rate })
}

func (r *run) changePolicy() {
	id, _ := r.anyDevice()
	banned := pick(r, id.device, "")
	r.judge.logf("a policy refuses slices with %q", banned)
	r.network.set(func() { r.network.banned = banned })
}

func (r *run) breakWatch() {
	r.judge.logf("the watch breaks")
	r.server.BreakWatches()
}

// restart leaves the requests of the old instance in flight.
func (r *run) restart() {
	r.judge.logf("the driver restarts")
	over := r.judge.hinder()
	r.controller.Stop()
	r.network.set(func() { r.network.instance++ })
	if r.rand.IntN(3) == 0 {
		r.wipe()
	}
	r.start()
	for r.controller.Status().Err != nil {
		time.Sleep(100 * time.Millisecond)
	}
	over()
}
