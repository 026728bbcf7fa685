// Package statefile keeps a value in a file that overlapping processes share.
//
// Memory comes first: a change takes effect at once, and is saved when the disk
// allows. Nobody has to wait for the disk, and no file stops its reader.
package statefile

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/slicekeeper/slicekeeper/internal/async/chore"
	"github.com/slicekeeper/slicekeeper/internal/node/disk"
)

// maxUnsaved bounds the memory that a disk which keeps failing can cost.
const maxUnsaved = 1024

// State is an immutable value that can be stored as JSON.
type State interface {
	// Validate says why a value that was read cannot be used.
	Validate() error
}

// Change returns a changed copy of the state, or the state and false. It is
// applied again if another process has changed the file in the meantime.
type Change[T State] func(T) (T, bool)

// Options describes a file. The functions are called without a lock.
type Options struct {
	Name string
	// Report gets each new problem, and must not block.
	Report func(error)
	// Loaded, if set, follows each change that comes from the disk.
	Loaded func()
	// Deleted, if set, makes deleting the file clear the state, and follows that.
	// Otherwise the file is restored from memory.
	Deleted func()
}

// File is a state and its file. Its methods are safe for concurrent use.
type File[T State] struct {
	options Options
	chore   *chore.Chore
	// content is what the file was last seen to hold, or nil for no file. Only Run uses it.
	content []byte

	// mu is never held while the disk is used.
	mu    sync.Mutex
	state T
	// saving has the changes that a round has begun to save, and pending the later ones.
	saving, pending []Change[T]
	// dirty is set if the file lacks some of the state.
	dirty bool
	err   error
}

// New returns an empty state, which has no file until [File.Run] is called.
func New[T State](options Options) *File[T] { return &File[T]{options: options, chore: chore.New()} }

// Run saves changes and takes in those of other processes. When ctx ends, it saves once more.
func (f *File[T]) Run(ctx context.Context, dir disk.Dir) {
	round := func() { f.noteResult(dir, f.sync(dir)) }
	f.chore.Run(ctx, round)
	round()
}

// Get returns the state.
func (f *File[T]) Get() T {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.state
}

// Apply changes the state, and reports whether that had an effect.
func (f *File[T]) Apply(change Change[T]) (changed bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	changed = f.applyLocked(change)
	// One without an effect may yet have one on what another process has saved, but is not worth a collapse.
	if changed || len(f.saving)+len(f.pending) < maxUnsaved/2 {
		f.pending = append(f.pending, change)
	}
	if len(f.saving)+len(f.pending) > maxUnsaved {
		state := f.state
		f.saving, f.pending = nil, []Change[T]{func(T) (T, bool) { return state, true }}
	}
	if changed {
		f.chore.Soon()
	}
	return changed
}

func (f *File[T]) applyLocked(change Change[T]) bool {
	state, changed := change(f.state)
	if changed {
		f.state, f.dirty = state, true
	}
	return changed
}

// Sync waits until the file has been read and saved, but not for a disk that
// takes longer than patience. It returns why the last attempt failed, if it did.
func (f *File[T]) Sync(patience time.Duration) error {
	f.chore.Await(patience)
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.err
}

func (f *File[T]) noteResult(dir disk.Dir, err error) {
	if err != nil {
		err = fmt.Errorf("keep state in %s: %w", dir.Path(f.options.Name), err)
	}
	f.mu.Lock()
	known := fmt.Sprint(err) == fmt.Sprint(f.err)
	f.err = err
	if err == nil {
		f.saving = nil
	}
	f.mu.Unlock()
	if err != nil && !known {
		f.options.Report(err)
	}
}

// beginRound takes on the changes so far.
func (f *File[T]) beginRound() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.saving, f.pending = append(f.saving, f.pending...), nil
}

// rebase puts the unsaved changes on top of another state.
func (f *File[T]) rebase(state T) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.state, f.dirty = state, false
	for _, change := range slices.Concat(f.saving, f.pending) {
		f.applyLocked(change)
	}
}

// setDirty returns the state, and whether it was dirty before.
func (f *File[T]) setDirty(dirty bool) (state T, wasDirty bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	wasDirty, f.dirty = f.dirty, dirty
	return f.state, wasDirty
}

func (f *File[T]) isDirty() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.dirty
}
