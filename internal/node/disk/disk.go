// Package disk is the folder in which a node's plugin pods keep their state.
package disk

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"go.etcd.io/etcd/client/pkg/v3/fileutil"
)

// MaxSize is the limit of a file, in bytes.
const MaxSize = 64 << 20

// ErrUnusable is in the error for a file that no retry will make readable.
var ErrUnusable = errors.New("the file cannot be used")

// Dir is a folder that overlapping processes share. Any call may hang.
type Dir interface {
	// Path is for messages.
	Path(name string) string
	Read(name string) ([]byte, error)
	// Replace leaves the old content or the new, whenever the power fails.
	Replace(name string, content []byte) error
	Rename(from, to string) error
	Remove(name string) error
	// TryLock locks a file, which it creates if needed. It returns nil if
	// someone else holds the lock. A lock ends with its process at the latest.
	TryLock(name string) (Lock, error)
}

// Lock is a lock on a file.
type Lock interface {
	// Intact reports whether the file is still there. A deleted one excludes nobody.
	Intact() bool
	Release()
}

// Folder is a [Dir] at a path. It is made with the first lock.
type Folder string

// Path implements [Dir].
func (f Folder) Path(name string) string { return filepath.Join(string(f), name) }

// Read implements [Dir].
func (f Folder) Read(name string) ([]byte, error) {
	file, err := os.Open(f.Path(name))
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	info, err := file.Stat()
	switch {
	case err != nil:
		return nil, err
	case info.IsDir():
		return nil, fmt.Errorf("%w: it is a directory", ErrUnusable)
	case info.Size() > MaxSize:
		return nil, fmt.Errorf("%w: it has %d bytes, and the limit is %d", ErrUnusable, info.Size(), MaxSize)
	}
	return io.ReadAll(file)
}

// Replace implements [Dir].
func (f Folder) Replace(name string, content []byte) error {
	if len(content) > MaxSize {
		return fmt.Errorf("the state has grown beyond the limit of %d bytes", MaxSize)
	}
	file, err := os.OpenFile(f.Path(name+".new"), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	if err := f.Rename(name+".new", name); err != nil {
		return err
	}
	dir, err := os.Open(string(f))
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// Rename implements [Dir].
func (f Folder) Rename(from, to string) error { return os.Rename(f.Path(from), f.Path(to)) }

// Remove implements [Dir].
func (f Folder) Remove(name string) error { return os.Remove(f.Path(name)) }

// TryLock implements [Dir].
func (f Folder) TryLock(name string) (Lock, error) {
	// Only the last directory is ours. A missing parent is a missing mount.
	if err := os.Mkdir(string(f), 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, err
	}
	file, err := fileutil.TryLockFile(f.Path(name), os.O_WRONLY|os.O_CREATE, 0o600)
	switch {
	case errors.Is(err, fileutil.ErrLocked):
		return nil, nil
	case err != nil:
		return nil, err
	}
	return lockedFile{file, f.Path(name)}, nil
}

type lockedFile struct {
	file *fileutil.LockedFile
	path string
}

func (l lockedFile) Intact() bool {
	mine, _ := l.file.Stat()
	current, err := os.Stat(l.path)
	return err == nil && os.SameFile(mine, current)
}

func (l lockedFile) Release() {
	_ = l.file.Close() // Nothing was written.
}
