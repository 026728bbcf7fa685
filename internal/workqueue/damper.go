package workqueue

import "time"

const (
	// A kubelet restart can wipe a node twice in quick succession, so repeated
	// deletion takes longer to look like a rival than repeated change.
	freeRestores = 3
	freeReverts  = 1
)

// Damper slows down the repairs of one pool when they do not last. The zero
// value is ready for use.
type Damper struct {
	last     time.Time
	reverts  int
	restores map[int]int // by slice index, as one wipe can take many repairs
}

// Damage describes a repair that is due.
type Damage struct {
	// Deleted lists the indexes of the missing slices. It is empty if anything
	// else is wrong too.
	Deleted []int
}

// Delay returns how long to put off the repair, and whether the same damage has
// been done often enough to suspect a rival. Pauses grow to limit in three steps.
func (d *Damper) Delay(damage Damage, limit time.Duration) (delay time.Duration, rival bool) {
	if d.Expired(limit) {
		*d = Damper{}
	}
	excess := d.reverts - freeReverts
	if len(damage.Deleted) > 0 {
		fewest := d.restores[damage.Deleted[0]]
		for _, index := range damage.Deleted {
			fewest = min(fewest, d.restores[index])
		}
		excess = fewest - freeRestores
	}
	if excess < 0 {
		return 0, false
	}
	pause := limit >> (2 * max(0, 2-excess))
	return max(0, time.Until(d.last.Add(pause))), true
}

// Repaired records that a repair starts now.
func (d *Damper) Repaired(damage Damage) {
	d.last = time.Now()
	if len(damage.Deleted) == 0 {
		d.reverts++
	}
	for _, index := range damage.Deleted {
		if d.restores == nil {
			d.restores = map[int]int{}
		}
		d.restores[index]++
	}
}

// Expired reports whether the last repair has lasted so long that a rival, even
// one that is damped in the same way, must be gone.
func (d *Damper) Expired(limit time.Duration) bool {
	return time.Since(d.last) >= Memory(limit)
}

// Memory returns how long a [Damper] remembers a repair.
func Memory(limit time.Duration) time.Duration { return 3 * max(limit, time.Second) }
