// Package health turns reports about devices into taints and into the kubelet's
// health stream.
package health

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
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
	// Warning gives a healthy device a taint without an effect. It is no state of
	// its own, since an earlier release would refuse the file.
	Warning bool `json:"warning,omitempty"`
	// TaintKey is empty for the default.
	TaintKey   string `json:"taintKey,omitempty"`
	TaintValue string `json:"taintValue,omitempty"`
}

// Key is what a later entry replaces an earlier one by.
type Key struct {
	Subject
	Source string
}

// Key returns the entry's.
func (e Entry) Key() Key { return Key{e.Subject, e.Source} }

// taint returns the entry's, or the zero value. Each source has its own key, so that
// tolerating one tolerates no other. It has the time of the report, or a wipe
// would restart the pods' tolerations.
func (e Entry) taint(driver string) resourceapi.DeviceTaint {
	taint := resourceapi.DeviceTaint{
		Key:   cmp.Or(e.TaintKey, "health."+strings.ToLower(driver)+"/"+e.Source),
		Value: e.TaintValue, TimeAdded: &metav1.Time{Time: time.Unix(e.Since, 0)},
	}
	switch {
	case e.State == Fatal:
		taint.Effect = resourceapi.DeviceTaintEffectNoExecute
	case e.State == Unhealthy:
		taint.Effect = resourceapi.DeviceTaintEffectNoSchedule
	case e.Warning:
		taint.Effect = resourceapi.DeviceTaintEffectNone
	default:
		return resourceapi.DeviceTaint{}
	}
	return taint
}

func compareEntries(a, b Entry) int {
	return cmp.Or(a.compare(b.Subject), cmp.Compare(a.Source, b.Source))
}

// Ledger is what has been reported since the node booted. It is immutable.
type Ledger struct {
	BootID string `json:"bootID"`
	// Entries is sorted by subject and source.
	Entries []Entry `json:"entries"`
	// Declared has, for each source, the pod that has last started with it.
	Declared map[string]string `json:"declared,omitempty"`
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

func (l Ledger) withDeclared(pod string, sources Sources) (Ledger, bool) {
	declared := map[string]string{}
	maps.Copy(declared, l.Declared)
	for _, source := range sources {
		declared[source.Name] = pod
	}
	if pod == "" || maps.Equal(declared, l.Declared) {
		return l, false
	}
	l.Declared = declared
	return l, true
}

// With replaces what the entries' sources have said about their subjects. It may
// exceed MaxEntries only if dropping plain good news does not make room.
func (l Ledger) With(entries []Entry) (Ledger, bool) {
	var news []Entry
	for _, entry := range entries {
		i, found := slices.BinarySearchFunc(l.Entries, entry, compareEntries)
		if found && l.Entries[i].State == entry.State && l.Entries[i].Warning == entry.Warning {
			entry.Since = l.Entries[i].Since
			if entry == l.Entries[i] {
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
		l.Entries = slices.DeleteFunc(l.Entries, func(e Entry) bool { return e.State == Healthy && e.Message == "" && !e.Warning })
	}
	return l, true
}

// Without forgets some entries.
func (l Ledger) Without(forget func(Entry) bool) (Ledger, bool) {
	if !slices.ContainsFunc(l.Entries, forget) {
		return l, false
	}
	l.Entries = slices.DeleteFunc(slices.Clone(l.Entries), forget)
	return l, true
}

// about returns the entries that concern a device: the worst first, and among
// equals the oldest.
func (l Ledger) about(pool, device string, counterSets []string) []Entry {
	subjects := []Subject{{Pool: pool, Device: device}}
	for _, set := range counterSets {
		subjects = append(subjects, Subject{Pool: pool, CounterSet: set})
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
