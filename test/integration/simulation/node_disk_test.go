package simulation

import (
	"errors"
	"io/fs"
	"maps"
	"sync"
	"syscall"
	"time"

	"github.com/slicekeeper/slicekeeper/internal/node/disk"
)

type diskState string

const (
	diskFine diskState = "fine"
	diskSlow diskState = "slow"
	diskHung diskState = "hung"
	diskFull diskState = "full"
)

// A slow disk takes up to slowCall for each call. One that is fine again has
// caught up after diskRecovery.
const slowCall, diskRecovery = 1500 * time.Millisecond, 3 * time.Second

var errEnded = errors.New("the process has ended")

// memDisk is a node's disk. It outlasts processes and reboots.
type memDisk struct {
	chance chance

	mu    sync.Mutex
	files map[string][]byte
	locks map[string]*mount
	state diskState
	// readsFrom and writesFrom are when the last trouble with each was over.
	readsFrom, writesFrom time.Time
}

func newMemDisk(c chance) *memDisk {
	return &memDisk{chance: c, files: map[string][]byte{}, locks: map[string]*mount{}, state: diskFine}
}

func (d *memDisk) set(state diskState) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.state != diskFine {
		d.writesFrom = time.Now().Add(diskRecovery)
	}
	if d.state == diskSlow || d.state == diskHung {
		d.readsFrom = d.writesFrom
	}
	d.state = state
}

// works reports what a process can count on.
func (d *memDisk) works() (reads, writes bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return (d.state == diskFine || d.state == diskFull) && !time.Now().Before(d.readsFrom), d.state == diskFine && !time.Now().Before(d.writesFrom)
}

// cached reads a file without delay, as the page cache would.
func (d *memDisk) cached(name string) (content []byte, found bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	content, found = d.files[name]
	return content, found
}

// mount is the disk as one process sees it. It implements disk.Dir.
type mount struct {
	*memDisk
	process string
	ended   bool
}

// end releases the locks of a process, and fails its further calls.
func (m *mount) end() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.ended = true
	maps.DeleteFunc(m.locks, func(_ string, holder *mount) bool { return holder == m })
}

func (m *mount) currentState() diskState {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.ended {
		return diskFine
	}
	return m.state
}

// call lets a call take its time, and then makes it.
func (m *mount) call(verb, name string, do func() error) error {
	dice := m.chance.of(m.process + verb + name)
	for m.currentState() == diskHung {
		time.Sleep(delay(dice, time.Second))
	}
	limit := 200 * time.Microsecond
	if m.currentState() == diskSlow {
		limit = slowCall
	}
	time.Sleep(delay(dice, limit))

	m.mu.Lock()
	defer m.mu.Unlock()
	if m.ended {
		return errEnded
	}
	return do()
}

func (*mount) Path(name string) string { return name }

func (m *mount) Read(name string) (content []byte, err error) {
	err = m.call("read", name, func() error {
		if content = m.files[name]; content == nil {
			return fs.ErrNotExist
		}
		return nil
	})
	return content, err
}

func (m *mount) Replace(name string, content []byte) error {
	return m.call("replace", name, func() error {
		if m.state == diskFull {
			return syscall.ENOSPC
		}
		m.files[name] = content
		return nil
	})
}

func (*mount) Rename(string, string) error { return errors.New("no story corrupts a file") }

func (m *mount) Remove(name string) error {
	return m.call("remove", name, func() error {
		delete(m.files, name)
		return nil
	})
}

// TryLock works on a full disk too, since an empty file needs no block.
func (m *mount) TryLock(name string) (lock disk.Lock, err error) {
	err = m.call("lock", name, func() error {
		if m.locks[name] == nil {
			m.locks[name], lock = m, memLock{m, name}
		}
		return nil
	})
	return lock, err
}

type memLock struct {
	*mount
	name string
}

func (memLock) Intact() bool { return true }

func (l memLock) Release() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.locks[l.name] == l.mount {
		delete(l.locks, l.name)
	}
}
