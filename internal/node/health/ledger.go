// Package health turns reports about devices into taints and into the kubelet's
// health stream.
package health

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// MaxEntries is also the number of devices whose health a kubelet keeps for a driver.
const MaxEntries = 16384

// State is how well a device is.
type State string

// These are in order of severity.
const (
	Healthy   State = "Healthy"
	Unknown   State = "Unknown"
	Unhealthy State = "Unhealthy"
	Fatal     State = "Fatal"
)

var states = []State{Healthy, Unknown, Unhealthy, Fatal}

func (s State) severity() int { return slices.Index(states, s) }

var effects = map[State]resourceapi.DeviceTaintEffect{
	Unhealthy: resourceapi.DeviceTaintEffectNoSchedule,
	Fatal:     resourceapi.DeviceTaintEffectNoExecute,
}

// Subject is one device, or all that consume from one counter set.
type Subject struct {
	Pool       string `json:"pool"`
	Device     string `json:"device,omitempty"`
	CounterSet string `json:"counterSet,omitempty"`
}

func (s Subject) compare(other Subject) int {
	return cmp.Or(cmp.Compare(s.Pool, other.Pool), cmp.Compare(s.Device, other.Device), cmp.Compare(s.CounterSet, other.CounterSet))
}

// Entry is the last word of one source about one subject.
type Entry struct {
	Subject
	Source  string `json:"source"`
	State   State  `json:"state"`
	Message string `json:"message,omitempty"`
	// Since is when the state began, in Unix seconds.
	Since int64 `json:"since"`
}

func compareEntries(a, b Entry) int {
	return cmp.Or(a.compare(b.Subject), cmp.Compare(a.Source, b.Source))
}

// Ledger is what has been reported since the node booted. It is immutable.
type Ledger struct {
	BootID string `json:"bootID"`
	// Entries is sorted by subject and source.
	Entries []Entry `json:"entries"`
}

// Validate implements statefile.State.
func (l Ledger) Validate() error {
	for i, entry := range l.Entries {
		if entry.State.severity() < 0 || !isSource(entry.Source) {
			return fmt.Errorf("entry %d has the state %q from the source %q", i, entry.State, entry.Source)
		}
	}
	if !slices.IsSortedFunc(l.Entries, compareEntries) {
		return errors.New("the entries are out of order")
	}
	return nil
}

func isSource(name string) bool { return name != "" && len(content.IsLabelValue(name)) == 0 }

// OfBoot forgets the reports of another boot. Without an ID, it forgets nothing.
func (l Ledger) OfBoot(id string) (Ledger, bool) {
	switch {
	case id == "" || id == l.BootID:
		return l, false
	case l.BootID == "":
		return Ledger{BootID: id, Entries: l.Entries}, true
	}
	return Ledger{BootID: id}, true
}

// With replaces what the entries' sources have said about their subjects. It may
// exceed MaxEntries only if dropping plain good news does not make room.
func (l Ledger) With(entries []Entry) (Ledger, bool) {
	var news []Entry
	for _, entry := range entries {
		if i, found := slices.BinarySearchFunc(l.Entries, entry, compareEntries); found && l.Entries[i].State == entry.State {
			if entry.Since = l.Entries[i].Since; entry == l.Entries[i] {
				continue
			}
		}
		news = append(news, entry)
	}
	if len(news) == 0 {
		return l, false
	}
	l.Entries = slices.Concat(news, l.Entries)
	slices.SortStableFunc(l.Entries, compareEntries)
	l.Entries = slices.CompactFunc(l.Entries, func(a, b Entry) bool { return compareEntries(a, b) == 0 })
	if len(l.Entries) > MaxEntries {
		l.Entries = slices.DeleteFunc(l.Entries, func(e Entry) bool { return e.State == Healthy && e.Message == "" })
	}
	return l, true
}

// Blocking returns the part of the ledger that decides about taints.
func (l Ledger) Blocking() Ledger {
	var blocking Ledger
	for _, entry := range l.Entries {
		if _, blocks := effects[entry.State]; blocks {
			entry.Message = ""
			blocking.Entries = append(blocking.Entries, entry)
		}
	}
	return blocking
}

// about returns the entries that concern a device: the worst first, and among
// equals the oldest.
func (l Ledger) about(pool string, device *resourceapi.Device) []Entry {
	subjects := []Subject{{Pool: pool, Device: device.Name}}
	for _, consumption := range device.ConsumesCounters {
		subjects = append(subjects, Subject{Pool: pool, CounterSet: consumption.CounterSet})
	}
	var entries []Entry
	for _, subject := range subjects {
		i, _ := slices.BinarySearchFunc(l.Entries, Entry{Subject: subject}, compareEntries)
		for ; i < len(l.Entries) && l.Entries[i].Subject == subject; i++ {
			entries = append(entries, l.Entries[i])
		}
	}
	slices.SortStableFunc(entries, func(a, b Entry) int {
		return cmp.Or(cmp.Compare(b.State.severity(), a.State.severity()), cmp.Compare(a.Since, b.Since))
	})
	return entries
}

// Taints returns one taint for each source that finds fault with a device, so
// that tolerating one source tolerates no other. Each has the time of its report,
// or a wipe would restart the pods' tolerations.
func (l Ledger) Taints(driver, pool string, device *resourceapi.Device) []resourceapi.DeviceTaint {
	var taints []resourceapi.DeviceTaint
	for _, entry := range l.about(pool, device) {
		key := "health." + strings.ToLower(driver) + "/" + entry.Source
		effect, blocks := effects[entry.State]
		if blocks && !slices.ContainsFunc(taints, func(t resourceapi.DeviceTaint) bool { return t.Key == key }) {
			taints = append(taints, resourceapi.DeviceTaint{Key: key, Effect: effect, TimeAdded: &metav1.Time{Time: time.Unix(entry.Since, 0)}})
		}
	}
	return taints
}

// Taint gives a device its [Ledger.Taints], in place of any with the same keys.
func (l Ledger) Taint(driver, pool string, device *resourceapi.Device) {
	for _, taint := range l.Taints(driver, pool, device) {
		device.Taints = append(slices.DeleteFunc(device.Taints, func(t resourceapi.DeviceTaint) bool { return t.Key == taint.Key }), taint)
	}
}
