package health

import (
	"slices"
	"time"

	resourceapi "k8s.io/api/resource/v1"

	"github.com/slicekeeper/slicekeeper/internal/controller/filtering"
	"github.com/slicekeeper/slicekeeper/internal/pool/body"
)

// A taint flaps once its source has eased it more than freeLifts times, each within
// calm of the one before. It then stays until the source has held still for that long.
const (
	freeLifts = 2
	calm      = 30 * time.Second
)

// damper turns entries into taints. It sets a taint at once, but is slow to lift
// one that flaps, since each change is a write that every scheduler has to read.
type damper map[Key]mark

// mark is what one source does to one subject. A taint without an effect stands for none.
type mark struct {
	// wanted is the taint that the source calls for, and set the one in force.
	wanted, set resourceapi.DeviceTaint
	// lifts counts the times in a row that the source has eased it, the last at eased.
	lifts int
	eased time.Time
}

// follow returns the marks for a ledger, and when a taint is due to be lifted, if
// any is. An entry that has been cleared loses its taint at once.
func (d damper) follow(now time.Time, driver string, ledger Ledger) (next damper, due time.Time) {
	next = damper{}
	for _, entry := range ledger.Entries {
		m := d[entry.Key()].follow(now, entry.taint(driver))
		if m.set.Effect != "" || m.lifts > 0 {
			next[entry.Key()] = m
		}
		if at := m.eased.Add(calm); !body.SameTaint(m.set, m.wanted) && (due.IsZero() || at.Before(due)) {
			due = at
		}
	}
	return next, due
}

func (m mark) follow(now time.Time, wanted resourceapi.DeviceTaint) mark {
	if now.Sub(m.eased) >= calm {
		m.lifts = 0
	}
	if weight(wanted) < weight(m.wanted) {
		m.lifts, m.eased = m.lifts+1, now
	}
	m.wanted = wanted
	lingers := m.lifts > freeLifts && weight(wanted) < weight(m.set)
	// One that has stayed keeps its time, which spares the write.
	if !lingers && !body.SameTaint(m.set, wanted) {
		m.set = wanted
	}
	return m
}

func weight(taint resourceapi.DeviceTaint) int {
	return slices.Index([]resourceapi.DeviceTaintEffect{
		"", resourceapi.DeviceTaintEffectNone, resourceapi.DeviceTaintEffectNoSchedule, resourceapi.DeviceTaintEffectNoExecute,
	}, taint.Effect)
}

// taints returns the marks' taints by pool, in the order of the ledger.
func (d damper) taints(ledger Ledger) map[string]filtering.Health {
	pools := map[string]filtering.Health{}
	for _, entry := range ledger.Entries {
		taint := d[entry.Key()].set
		if taint.Effect == "" {
			continue
		}
		pool, found := pools[entry.Pool]
		if !found {
			pool.Devices, pool.CounterSets = map[string][]resourceapi.DeviceTaint{}, map[string][]resourceapi.DeviceTaint{}
			pool.Sources = map[string]string{}
			pools[entry.Pool] = pool
		}
		pool.Sources[taint.Key] = entry.Source
		if entry.Device != "" {
			pool.Devices[entry.Device] = append(pool.Devices[entry.Device], taint)
		} else {
			pool.CounterSets[entry.CounterSet] = append(pool.CounterSets[entry.CounterSet], taint)
		}
	}
	return pools
}
