// Package handover makes a device leave one pool before it arrives in another.
// Nothing else links its two identities, so in between it could be allocated twice.
package handover

import "k8s.io/apimachinery/pkg/util/sets"

// Tracker indexes the devices that pools still hold but no longer want. It
// looks at a pool only when asked after a change, so a submission costs the
// same however many pools there are. It is not safe for concurrent use.
type Tracker struct {
	leaving func(pool string) sets.Set[string]
	wake    func(pool string)

	changed  sets.Set[string]
	byPool   map[string]sets.Set[string]
	byDevice map[string]sets.Set[string]
	waiting  map[string]sets.Set[string] // by the pool that they wait for
}

// New returns a tracker. Leaving computes a pool's unwanted devices, and wake is
// called for a blocked pool that should ask again.
func New(leaving func(pool string) sets.Set[string], wake func(pool string)) *Tracker {
	return &Tracker{
		leaving: leaving, wake: wake, changed: sets.New[string](),
		byPool: map[string]sets.Set[string]{}, byDevice: map[string]sets.Set[string]{}, waiting: map[string]sets.Set[string]{},
	}
}

// Changed notes that a pool may hold or want other devices now.
func (t *Tracker) Changed(pool string) {
	if len(t.waiting[pool]) > 0 {
		t.Recompute(pool)
	} else {
		t.changed.Insert(pool)
	}
}

// Blocked returns those of the arriving devices that have yet to leave another
// pool for which matters is true, and one such pool. The caller is woken when
// that one changes.
func (t *Tracker) Blocked(pool string, arriving []string, matters func(device, holder string) bool) (blocked sets.Set[string], holder string) {
	for other := range t.changed {
		if other != pool {
			t.Recompute(other)
		}
	}
	blocked = sets.New[string]()
	for _, device := range arriving {
		for other := range t.byDevice[device] {
			if other != pool && matters(device, other) {
				blocked.Insert(device)
				holder = other
				break
			}
		}
	}
	if holder != "" {
		insert(t.waiting, holder, pool)
	}
	return blocked, holder
}

// Wake wakes all that wait for a pool.
func (t *Tracker) Wake(holder string) {
	for pool := range t.waiting[holder] {
		t.wake(pool)
	}
	delete(t.waiting, holder)
}

// Recompute looks at a pool now. For one that is gone, this frees its memory.
func (t *Tracker) Recompute(pool string) {
	t.changed.Delete(pool)
	devices := t.leaving(pool)
	if devices.Equal(t.byPool[pool]) {
		return
	}
	for device := range t.byPool[pool] {
		if t.byDevice[device].Delete(pool).Len() == 0 {
			delete(t.byDevice, device)
		}
	}
	delete(t.byPool, pool)
	for device := range devices {
		insert(t.byPool, pool, device)
		insert(t.byDevice, device, pool)
	}
	t.Wake(pool)
}

func insert(index map[string]sets.Set[string], key, value string) {
	if index[key] == nil {
		index[key] = sets.New[string]()
	}
	index[key].Insert(value)
}
