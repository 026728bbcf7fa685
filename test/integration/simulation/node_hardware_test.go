package simulation

import (
	"maps"
	"slices"
	"time"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/slicekeeper/slicekeeper/internal/testcluster/fixture"
)

const nodeName, gpuPool, nicPool = "n", "gpus", "nics"

// part is a device of the node. A partition takes some halves of a GPU.
type part struct {
	pool, name string
	gpu        string
	halves     int64
}

var (
	parts = []part{
		{gpuPool, "gpu-0-whole", "gpu-0", 2}, {gpuPool, "gpu-0-left", "gpu-0", 1}, {gpuPool, "gpu-0-right", "gpu-0", 1},
		{gpuPool, "gpu-1-whole", "gpu-1", 2}, {gpuPool, "gpu-1-left", "gpu-1", 1}, {gpuPool, "gpu-1-right", "gpu-1", 1},
		{pool: nicPool, name: "nic-0"}, {pool: nicPool, name: "nic-1"},
	}
)

func (p part) String() string { return p.name }

func (p part) linkedTo(other part) bool { return p.gpu != "" && p.gpu == other.gpu }

// overlaps reports whether two pods cannot have one of the parts each.
func (p part) overlaps(other part) bool {
	return p == other || p.linkedTo(other) && p.halves+other.halves > 2
}

func (p part) device() resourceapi.Device {
	device := resourceapi.Device{Name: p.name}
	if p.gpu != "" {
		device.ConsumesCounters = fixture.Partition(p.name, p.gpu, 1, p.halves).ConsumesCounters
	}
	return device
}

// The sources of health reports.
const (
	// eventSource speaks only when something changes, so its reports have to be saved.
	eventSource = "xid"
	// polledSource can be asked at any time.
	polledSource = "link"
	// betaSource is a check of a bad release, which finds fault with healthy hardware.
	betaSource = "beta"
)

// checkup is what one source watches: a part, or a whole GPU.
type checkup struct {
	source string
	part   part
	whole  bool
}

var (
	checkups = []checkup{
		{eventSource, parts[0], true}, {eventSource, parts[1], false}, {eventSource, parts[4], false}, {eventSource, parts[6], false},
		{polledSource, parts[3], true}, {polledSource, parts[6], false}, {polledSource, parts[7], false},
	}
	betaCheckups = []checkup{{betaSource, parts[3], true}, {betaSource, parts[7], false}}
)

func (c checkup) String() string {
	if c.whole {
		return c.source + " of " + c.part.gpu
	}
	return c.source + " of " + c.part.name
}

func (c checkup) concerns(p part) bool { return c.part == p || c.whole && c.part.linkedTo(p) }

// finding is the last result of a checkup.
type finding struct {
	sick bool
	// news is nil for the polled source, which every process asks for itself.
	news *news
	// recoveries counts those in a row, each within flapTime of the one before. The last was at recovered.
	recoveries int
	recovered  time.Time
}

const flapTime = 30 * time.Second

func (f finding) flaps() bool { return f.recoveries >= 3 && time.Since(f.recovered) < flapTime }

// news is something that a process knows only if it was there, or from the disk.
type news struct {
	knownTo sets.Set[*process]
	saved   bool
	at      time.Time
}

// rig is the node's hardware.
type rig struct {
	// A scan misses the parts that have fallen off the bus, and those that have moved into a pod.
	fallen, moved sets.Set[part]
	findings      map[checkup]finding
}

func newRig() rig {
	return rig{fallen: sets.New[part](), moved: sets.New[part](), findings: map[checkup]finding{}}
}

func (r rig) missing(p part) bool { return r.fallen.Has(p) || r.moved.Has(p) }

func (r rig) scan() []part { return slices.DeleteFunc(slices.Clone(parts), r.missing) }

// finds reports whether a finding about a part meets a condition.
func (r rig) finds(p part, condition func(finding) bool) bool {
	return slices.ContainsFunc(checkups, func(c checkup) bool { return c.concerns(p) && condition(r.findings[c]) })
}

func (r rig) sick(p part) bool { return r.finds(p, func(f finding) bool { return f.sick }) }

func (r rig) find(c checkup, sick bool, n *news) {
	f := r.findings[c]
	if f.sick && !sick {
		if time.Since(f.recovered) >= flapTime {
			f.recoveries = 0
		}
		f.recoveries, f.recovered = f.recoveries+1, time.Now()
	}
	f.sick, f.news = sick, n
	r.findings[c] = f
}

// reset is what a reboot does. It does not mend a link.
func (r rig) reset() {
	clear(r.moved)
	maps.DeleteFunc(r.findings, func(c checkup, _ finding) bool { return c.source == eventSource })
}
