package health

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/slicekeeper/slicekeeper/internal/node/statefile"
)

// Tracker keeps the ledger, and tells the controller and the kubelet about it.
type Tracker struct {
	known Devices
	taint func(Ledger)

	// mu orders the calls of taint.
	mu       sync.Mutex
	file     *statefile.File[Ledger]
	revision uint64
	blocking Ledger
	// changed is closed and replaced when the streams have news.
	changed chan struct{}
}

// NewTracker returns a tracker, which has to be opened. It calls taint whenever
// the taints change.
func NewTracker(known Devices, taint func(Ledger)) *Tracker {
	return &Tracker{known: known, taint: taint, changed: make(chan struct{})}
}

// BootID returns what tells this boot from others, or nothing if that is unknown.
func BootID() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return strings.TrimSpace(string(id))
}

// Open takes over the reports that were made during this boot. A reboot resets
// the hardware, and a monitor that speaks only of faults would never take one back.
func (t *Tracker) Open(dir, bootID string, report func(error)) {
	t.file = statefile.Open[Ledger](filepath.Join(dir, "health.json"), report)
	t.file.Apply(func(l Ledger) (Ledger, bool) { return l.OfBoot(bootID) })
	t.Sync()
}

// Report takes in a report. It is in force, as far as it is valid, even if it
// cannot be saved.
func (t *Tracker) Report(report Report) error {
	entries, errs := report.Entries(time.Now())
	var invalid error
	if len(errs) > 0 {
		invalid = fmt.Errorf("invalid health report: %w", errs.ToAggregate())
	}
	ledger, _ := t.file.Get()
	if next, _ := ledger.With(entries); len(next.Entries) > max(MaxEntries, len(ledger.Entries)) {
		return errors.Join(invalid, fmt.Errorf("the health report is refused: it would make %d entries, and the limit is %d", len(next.Entries), MaxEntries))
	}
	t.file.Apply(func(l Ledger) (Ledger, bool) { return l.With(entries) })
	t.spread() // The taint does not wait for the disk.
	err := t.file.Sync()
	t.spread()
	return errors.Join(invalid, err)
}

// Sync takes in the reports of an overlapping pod, and retries saving.
func (t *Tracker) Sync() {
	_ = t.file.Sync() // It has been reported.
	t.spread()
}

func (t *Tracker) spread() {
	t.mu.Lock()
	defer t.mu.Unlock()
	ledger, revision := t.file.Get()
	if revision == t.revision {
		return
	}
	t.revision = revision
	if blocking := ledger.Blocking(); !slices.Equal(blocking.Entries, t.blocking.Entries) {
		t.blocking = blocking
		t.taint(blocking)
	}
	t.wakeLocked()
}

// DevicesChanged makes the streams send the known devices now.
func (t *Tracker) DevicesChanged() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.wakeLocked()
}

func (t *Tracker) wakeLocked() {
	close(t.changed)
	t.changed = make(chan struct{})
}

func (t *Tracker) watch() (Ledger, <-chan struct{}) {
	t.mu.Lock()
	defer t.mu.Unlock()
	ledger, _ := t.file.Get()
	return ledger, t.changed
}
