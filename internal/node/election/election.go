// Package election decides which of a node's overlapping plugin pods writes.
//
// The pods share a directory. Each one that is able to publish holds a lock of
// its own there, and the newest of those also holds the writer's lock. If none is,
// the same goes for those that can publish some of their pools. The kernel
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

// Ability is how many of its pools a pod can publish.
type Ability int

// These are in order.
const (
	None Ability = iota
	Some
	All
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

	dir disk.Dir
	pod string
	// able is held by a pod that can publish all, and partly by one that can publish anything.
	able, partly, writer lock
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
		dir:    dir, pod: pod,
		able: lock{dir: dir, name: lockName(pod, All)}, partly: lock{dir: dir, name: lockName(pod, Some)},
		writer: lock{dir: dir, name: "writer.lock"},
	}
}

func lockName(pod string, level Ability) string {
	if level == Some {
		return pod + ".partly"
	}
	return pod + ".lock"
}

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
			// At worst an empty file stays.
			_, _ = m.dir.Remove(lockName(pod, All)), m.dir.Remove(lockName(pod, Some))
		}
	}
}

// Check decides the pod's role and passes it to assume, which must have stopped
// the writing by the time it returns from any role but Writer. If the locks do
// not work, the pod writes: two writers are better than none.
func (m *Member) Check(now time.Time, ability Ability, assume func(Role)) error {
	role, err := m.decide(now, ability)
	if err != nil {
		role, err = Writer, fmt.Errorf("find out which pod writes: %w", err)
	}
	assume(role)
	if role != Writer || ability == None {
		m.writer.release()
	}
	return err
}

func (m *Member) decide(now time.Time, ability Ability) (Role, error) {
	nextSince := m.nextSince
	m.nextSince = time.Time{}
	if err := errors.Join(m.able.set(ability == All), m.partly.set(ability >= Some)); err != nil {
		return Writer, err
	}

	m.lookAround()
	older := m.seen[:slices.Index(m.seen, m.pod)]
	for level := All; level >= max(ability, Some); level-- {
		if found, err := m.anyAble(m.Newer(), level); found || err != nil {
			return Superseded, err
		}
		if level == ability {
			break
		}
		if found, err := m.anyAble(older, level); found || err != nil {
			return Unable, err
		}
	}
	if ability == None {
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

func (m *Member) anyAble(pods roster, level Ability) (bool, error) {
	for _, pod := range pods {
		probe := lock{dir: m.dir, name: lockName(pod, level)}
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
	m.partly.release()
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

func (l *lock) set(wanted bool) error {
	if !wanted {
		l.release()
		return nil
	}
	_, err := l.try()
	return err
}

func (l *lock) release() {
	if l.held != nil {
		l.held.Release()
		l.held = nil
	}
}
