package slicetest

import (
	"slices"
	"sync"

	resourceapi "k8s.io/api/resource/v1"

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
	journal *journal
}

func (j journaled) Admit(slice, old *resourceapi.ResourceSlice) error {
	losses, err := j.Rules.Admit(slice, old)
	if err != nil {
		j.journal.add(err.Error())
	} else {
		j.journal.add(losses...)
	}
	return err
}
