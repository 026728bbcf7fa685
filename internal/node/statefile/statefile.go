// Package statefile keeps a value in a file that overlapping processes share.
//
// Memory comes first: a change takes effect at once, and is saved when the disk
// allows. A file that makes no sense is kept aside, and never stops its reader.
package statefile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"sync"
	"time"
)

const (
	version = 1
	// maxPending bounds the memory that a disk which keeps failing can cost.
	maxPending = 1024
)

// State is an immutable value that can be stored as JSON.
type State interface {
	// Validate says why a value that was read cannot be used.
	Validate() error
}

// Change returns a changed copy of the state, or the state and false. It is
// applied again if another process has changed the file in the meantime.
type Change[T State] func(T) (T, bool)

// File is a state and its file. Its methods are safe for concurrent use.
type File[T State] struct {
	path   string
	report func(error)

	mu       sync.Mutex
	state    T
	revision uint64
	// content is what the file was last seen to hold, or nil for no file.
	content []byte
	// pending has the changes since then, and dirty says if any had an effect.
	pending []Change[T]
	dirty   bool
	lastErr string
}

type envelope[T State] struct {
	Version int `json:"version"`
	State   *T  `json:"state"`
}

// Open reads the file, if there is one. Its directory is made when needed. Each
// new problem goes to report, which must not block.
func Open[T State](path string, report func(error)) *File[T] {
	f := &File[T]{path: path, report: report}
	_ = f.Sync() // It has been reported.
	return f
}

// Get returns the state, and a number that changes whenever that does.
func (f *File[T]) Get() (state T, revision uint64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.state, f.revision
}

// Apply changes the state in memory. [File.Sync] saves it.
func (f *File[T]) Apply(change Change[T]) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.applyLocked(change)
	if f.pending = append(f.pending, change); len(f.pending) > maxPending {
		state := f.state
		f.pending = []Change[T]{func(T) (T, bool) { return state, true }}
	}
}

func (f *File[T]) applyLocked(change Change[T]) {
	if state, changed := change(f.state); changed {
		f.state, f.dirty = state, true
		f.revision++
	}
}

// Sync takes in what other processes have saved, and saves the changes of this one.
func (f *File[T]) Sync() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if err := f.syncLocked(); err != nil {
		err = fmt.Errorf("keep state in %s: %w", f.path, err)
		if err.Error() != f.lastErr {
			f.lastErr = err.Error()
			f.report(err)
		}
		return err
	}
	f.pending, f.dirty, f.lastErr = nil, false, ""
	return nil
}

func (f *File[T]) syncLocked() error {
	// Files are replaced whole, so reading needs no lock.
	if err := f.loadLocked(); err != nil && !errors.Is(err, errUnusable) || err == nil && !f.dirty {
		return err
	}
	unlock, err := lock(f.path)
	if err != nil {
		return err
	}
	defer unlock()

	if err := f.loadLocked(); errors.Is(err, errUnusable) {
		aside := f.path + ".corrupt-" + time.Now().UTC().Format("20060102T150405.000000000")
		if renameErr := os.Rename(f.path, aside); renameErr != nil {
			return errors.Join(err, renameErr)
		}
		f.report(fmt.Errorf("%s has been kept aside as %s: %w", f.path, aside, err))
		f.loseLocked()
	} else if err != nil {
		return err
	}
	if !f.dirty {
		return nil
	}
	content, err := json.Marshal(envelope[T]{Version: version, State: &f.state})
	if err == nil {
		err = replace(f.path, content)
	}
	if err == nil {
		f.content = content
	}
	return err
}

// loadLocked bases the state on the file, if that has changed.
func (f *File[T]) loadLocked() error {
	content, err := read(f.path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		f.loseLocked()
		return nil
	case err != nil || f.content != nil && bytes.Equal(content, f.content):
		return err
	}
	state, err := decode[T](content)
	if err != nil {
		return fmt.Errorf("%w: %w", errUnusable, err)
	}
	f.state, f.content, f.dirty = state, content, false
	f.revision++
	for _, change := range f.pending {
		f.applyLocked(change)
	}
	return nil
}

// loseLocked notes that there is no file. What it held is restored from memory.
func (f *File[T]) loseLocked() {
	f.content, f.dirty = nil, f.dirty || f.content != nil
}

func decode[T State](content []byte) (state T, err error) {
	var file envelope[T]
	// Another version's state may not fit, and its number is the better reason.
	switch err := json.Unmarshal(content, &file); {
	case err != nil && (file.Version == 0 || file.Version == version):
		return state, err
	case file.Version != version:
		return state, fmt.Errorf("it has version %d, and this release reads only %d", file.Version, version)
	case file.State == nil:
		return state, errors.New("it has no state")
	}
	return *file.State, (*file.State).Validate()
}
