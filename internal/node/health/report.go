package health

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"time"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// maxMessage is the limit of a pod's status, in bytes.
const maxMessage = 1024

// Report is a driver's input, not yet checked.
type Report struct {
	Pool       string
	Devices    []string
	CounterSet string
	Source     string
	State      State
	Message    string
}

// Entries checks the report. Bad news must not be lost over a flaw, so it
// returns all that can be understood together with the errors.
func (r Report) Entries(now time.Time) ([]Entry, field.ErrorList) {
	var errs field.ErrorList
	if !isPoolName(r.Pool) {
		errs = append(errs, field.Invalid(field.NewPath("Pool"), r.Pool, "must be the name of a pool"))
	}
	if r.State.severity() < 0 {
		errs = append(errs, field.NotSupported(field.NewPath("State"), r.State, states))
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
		errs = append(errs, field.Invalid(field.NewPath("Source"), r.Source,
			"must be 1 to 63 letters, digits, '-', '_' or '.', with a letter or digit at each end; it counts as "+source))
	}
	var entries []Entry
	add := func(subject Subject, name string, path *field.Path) {
		if problems := content.IsDNS1123Label(name); len(problems) > 0 {
			errs = append(errs, field.Invalid(path, name, problems[0]))
			return
		}
		entries = append(entries, Entry{Subject: subject, Source: source, State: r.State, Message: shorten(r.Message), Since: now.Unix()})
	}
	for i, device := range r.Devices {
		add(Subject{Pool: r.Pool, Device: device}, device, field.NewPath("Devices").Index(i))
	}
	if r.CounterSet != "" {
		add(Subject{Pool: r.Pool, CounterSet: r.CounterSet}, r.CounterSet, field.NewPath("CounterSet"))
	}
	return entries, errs
}

func isPoolName(name string) bool {
	for part := range strings.SplitSeq(name, "/") {
		if len(content.IsDNS1123Subdomain(part)) > 0 {
			return false
		}
	}
	return len(name) <= resourceapi.PoolNameMaxLength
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
