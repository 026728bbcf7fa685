package health

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/slicekeeper/slicekeeper/internal/pool/check"
)

// maxMessage is the limit of a pod's status, in bytes.
const maxMessage = 1024

// Warning is a state that only a report has. Its entries are healthy.
const Warning State = "Warning"

// Report is a driver's input, not yet checked.
type Report struct {
	Pool       string
	Devices    []string
	CounterSet string
	Source     string
	State      State
	Message    string
	TaintValue string
}

// Entries checks the report. Bad news must not be lost over a flaw, so it
// returns all that can be understood together with the errors.
func (r Report) Entries(now time.Time) ([]Entry, field.ErrorList) {
	var errs field.ErrorList
	if len(check.PoolName(r.Pool, nil)) > 0 {
		errs = append(errs, field.Invalid(field.NewPath("Pool"), r.Pool, "must be the name of a pool"))
	}
	if r.State.severity() < 0 && r.State != Warning {
		errs = append(errs, field.NotSupported(field.NewPath("State"), r.State, append(slices.Clone(states), Warning)))
	}
	if len(r.Devices) == 0 && r.CounterSet == "" {
		errs = append(errs, field.Required(field.NewPath("Devices"), "the report must name devices or a counter set"))
	}
	if len(r.Devices) > MaxEntries {
		errs = append(errs, field.TooMany(field.NewPath("Devices"), len(r.Devices), MaxEntries))
	}
	if len(errs) > 0 {
		return nil, errs
	}

	source := r.Source
	if !isSource(source) {
		source = fmt.Sprintf("source-%.4x", sha256.Sum256([]byte(source)))
		errs = append(errs, field.Invalid(field.NewPath("Source"), r.Source, sourceSyntax+"; it counts as "+source))
	}
	common := Entry{Source: source, State: r.State, Message: shorten(r.Message), Since: now.Unix(), TaintValue: r.TaintValue}
	if r.State == Warning {
		common.State, common.Warning = Healthy, true
	}
	if problems := content.IsLabelValue(r.TaintValue); len(problems) > 0 {
		common.TaintValue = ""
		errs = append(errs, field.Invalid(field.NewPath("TaintValue"), shorten(r.TaintValue), problems[0]+"; the taint has no value"))
	}

	var entries []Entry
	add := func(subject Subject, name string, path *field.Path) {
		if problems := content.IsDNS1123Label(name); len(problems) > 0 {
			errs = append(errs, field.Invalid(path, name, problems[0]))
			return
		}
		common.Subject = subject
		entries = append(entries, common)
	}
	for i, device := range r.Devices {
		add(Subject{Pool: r.Pool, Device: device}, device, field.NewPath("Devices").Index(i))
	}
	if r.CounterSet != "" {
		add(Subject{Pool: r.Pool, CounterSet: r.CounterSet}, r.CounterSet, field.NewPath("CounterSet"))
	}
	return entries, errs
}

// Report returns a report that would make the entry.
func (e Entry) Report() Report {
	r := Report{Pool: e.Pool, CounterSet: e.CounterSet, Source: e.Source, State: e.State, Message: e.Message, TaintValue: e.TaintValue}
	if e.Device != "" {
		r.Devices = []string{e.Device}
	}
	if e.Warning {
		r.State = Warning
	}
	return r
}

// shorten also mends the encoding: gRPC refuses a whole message over one bad byte.
func shorten(message string) string {
	const ellipsis = "..."
	message = strings.ToValidUTF8(message, "\uFFFD")
	if len(message) <= maxMessage {
		return message
	}
	return strings.ToValidUTF8(message[:maxMessage-len(ellipsis)], "") + ellipsis
}
