package health

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/validation/field"
	healthapi "k8s.io/kubelet/pkg/apis/dra-health/v1alpha1"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/slicekeeper/slicekeeper/internal/controller/filtering"
	"github.com/slicekeeper/slicekeeper/internal/node/statefile"
)

// savePatience is how long a caller waits to hear whether its report is saved.
// Its next report may be bad news.
const savePatience = 100 * time.Millisecond

// Config is what a tracker works with.
type Config struct {
	Driver  string
	Sources Sources
	// BootID is empty if it is not known.
	BootID string
	// Known returns the devices to tell the kubelet about.
	Known func() Known
	// Taint gets the taints of all pools whenever they may have changed. Calls do not overlap.
	Taint func(map[string]filtering.Health)
	// Report gets problems with the file, and must not block.
	Report func(error)
}

// BootID returns what tells this boot from others, or nothing if that is unknown.
func BootID() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return strings.TrimSpace(string(id))
}

// Tracker keeps the reports, and tells the controller and the kubelet about them.
type Tracker struct {
	config Config
	// File has the entries that outlast the process, and has to be run.
	File *statefile.File[Ledger]

	mu sync.Mutex
	// unsaved has the entries that end with the process, and inForce all that count.
	unsaved, inForce Ledger
	// pod is this one. NewerPods are those that run, whose release may have other sources.
	pod       string
	newerPods []string
	// spoke is when each declared source last reported.
	spoke map[string]time.Time
	marks damper
	// lift is for the next taint that is due to be lifted.
	lift *time.Timer
	// changed is closed and replaced when the streams have news.
	changed chan struct{}
}

// NewTracker returns a tracker that takes over the reports which were made during
// this boot. A reboot resets the hardware, and a monitor that speaks only of faults
// would never take one back.
func NewTracker(config Config) *Tracker {
	t := &Tracker{config: config, spoke: map[string]time.Time{}, changed: make(chan struct{})}
	for _, source := range config.Sources {
		t.spoke[source.Name] = time.Now()
	}
	t.File = statefile.New[Ledger](statefile.Options{Name: "health.json", Report: config.Report, Loaded: t.refresh, Deleted: t.startOver})
	t.File.Apply(t.ofThisBoot)
	return t
}

func (t *Tracker) ofThisBoot(l Ledger) (Ledger, bool) { return l.OfBoot(t.config.BootID) }

func (t *Tracker) refresh() { t.update(func() {}) }

// startOver follows an operator who has deleted the file.
func (t *Tracker) startOver() {
	t.update(func() {
		t.unsaved = Ledger{}
		t.File.Apply(t.ofThisBoot)
		t.declareLocked()
	})
}

// Declare tells older pods which sources this one has.
func (t *Tracker) Declare(pod string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.pod = pod
	t.declareLocked()
}

func (t *Tracker) declareLocked() {
	pod := t.pod
	t.File.Apply(func(l Ledger) (Ledger, bool) { return l.withDeclared(pod, t.config.Sources) })
}

// SetNewerPods names the newer pods that run. The reports of their own sources count
// while they do, since this pod may have to write them.
func (t *Tracker) SetNewerPods(running ...string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !slices.Equal(running, t.newerPods) {
		t.newerPods = running
		t.spreadLocked()
	}
}

// isOfNewerPod is not true of what a pod has left that has since been rolled back.
func (t *Tracker) isOfNewerPod(l Ledger, e Entry) bool {
	if pod, declared := l.Declared[e.Source]; declared {
		return slices.Contains(t.newerPods, pod)
	}
	return len(t.newerPods) > 0
}

// DropStrays deletes the saved reports of sources that this release does not have,
// since nothing would take them back. No other pod may have a use for them.
func (t *Tracker) DropStrays() {
	// By name, since the change may be applied again after another pod has come.
	strays := sets.New[Key]()
	for _, entry := range t.File.Get().Entries {
		if t.isStray(entry) {
			strays.Insert(entry.Key())
		}
	}
	if len(strays) > 0 {
		t.File.Apply(without(strays))
	}
}

func without(keys sets.Set[Key]) statefile.Change[Ledger] {
	return func(l Ledger) (Ledger, bool) { return l.Without(func(e Entry) bool { return keys.Has(e.Key()) }) }
}

func (t *Tracker) isStray(e Entry) bool { return !t.config.Sources.saves(e.Source) }

// Report takes in a report. It is in force, as far as it is valid, even if it
// cannot be saved.
func (t *Tracker) Report(report Report) error {
	entries, errs := report.Entries(time.Now())
	source, declared := t.config.Sources.find(report.Source)
	if !declared && len(t.config.Sources) > 0 {
		errs = append(errs, field.Invalid(field.NewPath("Source"), shorten(report.Source), "is not in Config.HealthSources, so the report ends with the process"))
	}
	var invalid error
	if len(errs) > 0 {
		invalid = fmt.Errorf("invalid health report: %w", errs.ToAggregate())
	}
	for i := range entries {
		entries[i].TaintKey = source.TaintKey
	}

	save, err := t.take(report.Source, entries)
	if save {
		err = t.File.Sync(savePatience)
	}
	return errors.Join(invalid, err)
}

// take puts entries in force, and reports whether there is something to save.
func (t *Tracker) take(source string, entries []Entry) (save bool, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	next, changed := t.inForce.With(entries)
	if len(next.Entries) > max(MaxEntries, len(t.inForce.Entries)) {
		return false, fmt.Errorf("the health report is refused: it would make %d entries, and the limit is %d", len(next.Entries), MaxEntries)
	}
	if _, declared := t.spoke[source]; declared {
		changed = changed || slices.Contains(t.silentLocked(time.Now()), source)
		t.spoke[source] = time.Now()
	}
	if t.config.Sources.saves(source) {
		save = t.File.Apply(func(l Ledger) (Ledger, bool) { return l.With(entries) })
	} else {
		t.unsaved, _ = t.unsaved.With(entries)
	}
	if changed {
		t.spreadLocked()
	}
	return save, nil
}

// Entries returns those in force. The caller must not change them.
func (t *Tracker) Entries() []Entry {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.inForce.Entries
}

// Clear forgets some entries, and lifts their taints at once.
func (t *Tracker) Clear(keys sets.Set[Key]) error {
	t.update(func() {
		t.unsaved, _ = without(keys)(t.unsaved)
		t.File.Apply(without(keys))
	})
	return t.File.Sync(savePatience)
}

func (t *Tracker) update(change func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	change()
	t.spreadLocked()
}

func (t *Tracker) spreadLocked() {
	saved := t.File.Get()
	saved, _ = saved.Without(func(e Entry) bool { return t.isStray(e) && !t.isOfNewerPod(saved, e) })
	t.inForce, _ = t.config.Sources.rekeyed(saved).With(t.unsaved.Entries)

	var due time.Time
	t.marks, due = t.marks.follow(time.Now(), t.config.Driver, t.inForce)
	t.config.Taint(t.marks.taints(t.inForce))
	if t.lift != nil {
		t.lift.Stop()
	}
	if !due.IsZero() {
		t.lift = time.AfterFunc(time.Until(due), t.refresh)
	}
	t.wakeLocked()
}

// silentLocked returns the sources that have not reported within their timeouts.
func (t *Tracker) silentLocked(now time.Time) (names []string) {
	for _, source := range t.config.Sources {
		if source.Timeout > 0 && now.Sub(t.spoke[source.Name]) >= source.Timeout {
			names = append(names, source.Name)
		}
	}
	return names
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

// ForKubelet returns the health of all devices, and a channel that is closed when that changes.
func (t *Tracker) ForKubelet(now time.Time) ([]*healthapi.DeviceHealth, <-chan struct{}) {
	t.mu.Lock()
	ledger, silent, changed := t.inForce, t.silentLocked(now), t.changed
	t.mu.Unlock()
	return ledger.forKubelet(t.config.Known(), silent, now), changed
}
