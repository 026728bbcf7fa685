package simulation

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"github.com/go-logr/logr/funcr"
	resourceapi "k8s.io/api/resource/v1"

	"github.com/slicekeeper/slicekeeper/internal/testcluster/memserver"
)

// trace is the record of one story. It ends with the first violation.
type trace struct {
	started time.Time

	mu        sync.Mutex
	lines     []string
	violation string
}

func newTrace() *trace { return &trace{started: time.Now()} }

func (t *trace) logf(format string, args ...any) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.add(fmt.Sprintf(format, args...))
}

func (t *trace) failf(format string, args ...any) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.violation == "" {
		violation := fmt.Sprintf(format, args...)
		t.add("VIOLATION: " + violation)
		t.violation = violation
	}
}

func (t *trace) add(line string) {
	if t.violation == "" {
		t.lines = append(t.lines, fmt.Sprintf("%13.6fs %s", time.Since(t.started).Seconds(), line))
	}
}

func (t *trace) failed() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.violation != ""
}

// logger puts a publisher's own log into the trace, if that was asked for.
func (t *trace) logger() logr.Logger {
	if *verbosity < 0 {
		return logr.Discard()
	}
	return funcr.New(func(_, args string) { t.logf("  log: %s", args) }, funcr.Options{Verbosity: *verbosity})
}

// String returns the first line, which describes the cluster, and the last ones.
func (t *trace) String() string {
	return strings.Join(slices.Concat(t.lines[:1], t.lines[max(1, len(t.lines)-*traceLines):]), "\n")
}

// shortName turns the name of one of the library's slices into its pool and index.
func shortName(slice string) string {
	parts := strings.Split(slice, "-")
	if len(parts) < 4 {
		return slice
	}
	return parts[len(parts)-2] + "#" + parts[0][3:]
}

func describe(r memserver.Request) string {
	if r.DryRun {
		return "a dry run"
	}
	return fmt.Sprintf("the %s of %s", r.Verb, shortName(r.Name))
}

// summary marks a device with "!" for each taint, and with "*" if it consumes counters.
func summary(slice *resourceapi.ResourceSlice) string {
	text := fmt.Sprintf("%s generation %d of %d slices:", shortName(slice.Name), slice.Spec.Pool.Generation, slice.Spec.Pool.ResourceSliceCount)
	if slice.Annotations["slicekeeper/counters-lost"] != "" {
		text += " (lost " + slice.Annotations["slicekeeper/counters-lost"] + ")"
	}
	for _, set := range slice.Spec.SharedCounters {
		text += " [" + set.Name + "]"
	}
	for _, device := range slice.Spec.Devices {
		text += " " + device.Name + strings.Repeat("*", min(1, len(device.ConsumesCounters))) + strings.Repeat("!", len(device.Taints))
	}
	return text
}
