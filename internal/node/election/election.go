// Package election decides which of a node's overlapping plugin pods writes.
//
// The pods share a directory. Each one that is able to publish holds a lock of
// its own there, and the newest of those also holds the writer's lock. The kernel
// releases locks however a process ends.
package election

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"go.etcd.io/etcd/client/pkg/v3/fileutil"

	"github.com/slicekeeper/slicekeeper/internal/node/statefile"
)

const (
	maxPods = 16
	// patience is how long a predecessor, which may be frozen, gets to step back.
	patience = 5 * time.Second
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

// Member is one pod. It is not safe for concurrent use.
type Member struct {
	dir, pod     string
	roster       *statefile.File[roster]
	able, writer lock
	// nextSince is when the pod began to wait for the writer's lock.
	nextSince time.Time
}

// Join enters a pod as the newest, unless it has been here before. Its name
// must suit a file. Problems with the list of pods go to report.
func Join(dir, pod string, report func(error)) *Member {
	m := &Member{
		dir: dir, pod: pod, roster: statefile.Open[roster](filepath.Join(dir, "pods.json"), report),
		writer: lock{path: filepath.Join(dir, "writer.lock")},
	}
	m.able.path = m.ablePath(pod)
	before, _ := m.roster.Get()
	after := m.pods()
	for _, pod := range before {
		if !slices.Contains(after, pod) {
			_ = os.Remove(m.ablePath(pod)) // At worst an empty file stays.
		}
	}
	return m
}

func (m *Member) ablePath(pod string) string { return filepath.Join(m.dir, pod+".lock") }

func (m *Member) pods() roster {
	m.roster.Apply(func(r roster) (roster, bool) { return r.with(m.pod) })
	_ = m.roster.Sync() // It has been reported, and memory has the pod.
	pods, _ := m.roster.Get()
	return pods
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

	pods := m.pods()
	position := slices.Index(pods, m.pod)
	if found, err := m.anyAble(pods[position+1:]); found || err != nil {
		return Superseded, err
	}
	if !able {
		if found, err := m.anyAble(pods[:position]); found || err != nil {
			return Unable, err
		}
		return Writer, nil
	}

	if held, err := m.writer.try(); held || err != nil {
		return Writer, err
	}
	if m.nextSince = nextSince; nextSince.IsZero() {
		m.nextSince = now
	}
	if now.Sub(m.nextSince) < patience {
		return Next, nil
	}
	return Writer, nil
}

func (m *Member) anyAble(pods roster) (bool, error) {
	for _, pod := range pods {
		probe := lock{path: m.ablePath(pod)}
		free, err := probe.try()
		if probe.release(); !free {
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
	path string
	file *fileutil.LockedFile
}

func (l *lock) try() (held bool, err error) {
	if l.file != nil {
		// A lock on a file that has been deleted excludes nobody.
		mine, _ := l.file.Stat()
		if current, err := os.Stat(l.path); err == nil && os.SameFile(mine, current) {
			return true, nil
		}
		l.release()
	}
	l.file, err = statefile.TryLock(l.path)
	return l.file != nil, err
}

func (l *lock) release() {
	if l.file != nil {
		_ = l.file.Close() // Nothing was written.
		l.file = nil
	}
}
