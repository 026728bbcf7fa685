package slicetest

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	resourceapi "k8s.io/api/resource/v1"

	"github.com/slicekeeper/slicekeeper/internal/pool/feature"
	"github.com/slicekeeper/slicekeeper/internal/testcluster/admission"
)

// journalLength bounds the message of a failure.
const journalLength = 10

// journal holds the server's latest objections, to explain a failure. They are
// no failures themselves: a publisher may probe, or mend what was refused.
type journal struct {
	mu      sync.Mutex
	entries []string
}

func (j *journal) add(entries ...string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, entry := range entries {
		j.entries = append(slices.DeleteFunc(j.entries, func(e string) bool { return e == entry }), entry)
	}
	j.entries = j.entries[max(0, len(j.entries)-journalLength):]
}

func (j *journal) read() []string {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Clone(j.entries)
}

// journaled is the rules of a release, which note what they refuse or drop.
type journaled struct {
	admission.Rules
	cluster *Cluster
}

func (j journaled) Admit(slice, old *resourceapi.ResourceSlice) error {
	// A field that means the same as its absence does not count as used.
	used := feature.OfSlice(&slice.Spec)
	objections, err := j.Rules.Admit(slice, old)
	if err != nil {
		objections = []string{err.Error()}
	}
	j.cluster.journal.add(objections...)

	// This library probes the server and adapts to it, so its status tells what was lost in the end.
	lost := err != nil || feature.OfSlice(&slice.Spec) != used
	if lost && !j.cluster.publishers.runs(slice.Spec.Driver) {
		j.cluster.losses.add(objections...)
	}
	return err
}

// AssertNothingRefusedOrDropped marks the test as failed if the server has refused a
// slice, or dropped a field that meant more than its absence, since the cluster began.
//
// Where this library publishes, it waits for the latest submissions and goes by
// their status instead. That includes the library's own checks, and leaves out its
// probes. With another publisher, call it after [Node.WaitForOffer].
//
// It needs a simulated cluster: a real server tells only the publisher.
func (c *Cluster) AssertNothingRefusedOrDropped() {
	c.t.Helper()
	c.needsSimulation("AssertNothingRefusedOrDropped", "check the error of the publisher's Wait")
	if c.poll(c.publishers.settled) != nil {
		c.must(fmt.Errorf("the publisher does not finish%s", c.objections()))
	}
	if lost := append(c.publishers.refusals(), c.losses.read()...); len(lost) > 0 {
		c.t.Errorf("slicetest: not all is stored as it was submitted%s", indented(lost))
	}
}

// objections lists what this library's controllers and the server have against the slices.
func (c *Cluster) objections() string {
	return indented(c.publishers.refusals()) + indented(c.publishers.hindrances()) + indented(c.journal.read())
}

// indented puts each entry on a line of its own.
func indented(entries []string) string {
	var text strings.Builder
	for i, entry := range entries {
		if i == journalLength {
			fmt.Fprintf(&text, "\n  and %d more", len(entries)-i)
			break
		}
		text.WriteString("\n  " + strings.ReplaceAll(entry, "\n", "\n    "))
	}
	return text.String()
}
