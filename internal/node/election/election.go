// Package election decides which of a node's overlapping plugin pods writes.
//
// The pods share a directory. Each one that is able to publish holds a lock of
// its own there, and the newest of those also holds the writer's lock. The kernel
// releases locks however a process ends.
package election

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/slicekeeper/slicekeeper/internal/node/disk"
	"github.com/slicekeeper/slicekeeper/internal/node/statefile"
)

const (
	maxPods = 16
	// Patience is how long a predecessor, which may be frozen, gets to step back.
	Patience = 5 * time.Second
)

// Role is what a pod does about the slices.
type Role int

const (
	// Writer writes.
	Writer Role = iota
	// Superseded leaves it to a newer pod.
	Superseded
	// Unable leaves it to an older pod, for now.
	Unable
	// Next writes as soon as another pod has stepped back.
	Next
)

// roster has the pods in the order in which they first started. It is kept,
// because a pod whose container restarts does not become newer.
type roster []string

func (r roster) Validate() error {
	if slices.ContainsFunc(r, func(pod string) bool { return pod != filepath.Base(pod) }) {
		return errors.New("it lists a pod whose name is a path")
	}
	return nil
}

func (r roster) with(pod string) (roster, bool) {
	if slices.Contains(r, pod) {
		return r, false
	}
	return slices.Concat(r[max(0, len(r)-maxPods+1):], roster{pod}), true
}

// Member is one pod. Only its Roster is safe for concurrent use.
type Member struct {
	// Roster has to be run.
	Roster *statefile.File[roster]

	dir          disk.Dir
	pod          string
	able, writer lock
	// seen is the roster as of the last check.
	seen roster
	// nextSince is when the pod began to wait for the writer's lock.
	nextSince time.Time
}

// Join returns a pod that its first check enters as the newest, unless it has been
// here before. Its name must suit a file. Problems with the list of pods go to report.
func Join(dir disk.Dir, pod string, report func(error)) *Member {
	return &Member{
		Roster: statefile.New[roster](statefile.Options{Name: "pods.json", Report: report}),
		dir:    dir, pod: pod, able: lock{dir: dir, name: ableLock(pod)}, writer: lock{dir: dir, name: "writer.lock"},
	}
}

func ableLock(pod string) string { return pod + ".lock" }

// Newer returns the pods that have come after this one, as of the last check. They need not run.
func (m *Member) Newer() []string { return m.seen[slices.Index(m.seen, m.pod)+1:] }

// lookAround reads the roster, and removes the locks of pods that have dropped out of it.
func (m *Member) lookAround() {
	_ = m.Roster.Sync(time.Second) // It has been reported.
	before := m.Roster.Get()
	if m.Roster.Apply(func(r roster) (roster, bool) { return r.with(m.pod) }) {
		_ = m.Roster.Sync(time.Second) // The others have to see the pod before it can take over.
	}
	m.seen, _ = m.Roster.Get().with(m.pod)
	for _, pod := range before {
		if !slices.Contains(m.seen, pod) {
			_ = m.dir.Remove(ableLock(pod)) // At worst an empty file stays.
		}
	}
}

// Check decides the pod's role and passes it to assume, which must have stopped
// the writing by the time it returns from any role but Writer. If the locks do
// not work, the pod writes: two writers are better than none.
func (m *Member) Check(now time.Time, able bool, assume func(Role)) error {
	role, err := m.decide(now, able)
	if err != nil {
		role, err = Writer, fmt.Errorf("find out which pod writes: %w", err)
	}
	assume(role)
	if role != Writer || !able {
		m.writer.release()
	}
	return err
}

func (m *Member) decide(now time.Time, able bool) (Role, error) {
	nextSince := m.nextSince
	m.nextSince = time.Time{}
	if !able {
		m.able.release()
	} else if _, err := m.able.try(); err != nil {
		return Writer, err
	}

	m.lookAround()
	if found, err := m.anyAble(m.Newer()); found || err != nil {
		return Superseded, err
	}
	if !able {
		if found, err := m.anyAble(m.seen[:slices.Index(m.seen, m.pod)]); found || err != nil {
			return Unable, err
		}
		return Writer, nil
	}

	if held, err := m.writer.try(); held || err != nil {
		return Writer, err
	}
	m.nextSince = cmp.Or(nextSince, now)
	if now.Sub(m.nextSince) < Patience {
		return Next, nil
	}
	return Writer, nil
}

func (m *Member) anyAble(pods roster) (bool, error) {
	for _, pod := range pods {
		probe := lock{dir: m.dir, name: ableLock(pod)}
		free, err := probe.try()
		probe.release()
		if !free {
			return err == nil, err
		}
	}
	return false, nil
}

// Leave lets the other pods take over.
func (m *Member) Leave() {
	m.able.release()
	m.writer.release()
}

type lock struct {
	dir  disk.Dir
	name string
	held disk.Lock
}

func (l *lock) try() (held bool, err error) {
	if l.held != nil && l.held.Intact() {
		return true, nil
	}
	l.release()
	l.held, err = l.dir.TryLock(l.name)
	return l.held != nil, err
}

func (l *lock) release() {
	if l.held != nil {
		l.held.Release()
		l.held = nil
	}
}
