package statefile

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"go.etcd.io/etcd/client/pkg/v3/fileutil"
	"k8s.io/apimachinery/pkg/util/wait"
)

const (
	maxSize = 64 << 20
	// lockTimeout keeps a frozen process from freezing the one that it overlaps with.
	lockTimeout = time.Second
)

var errUnusable = errors.New("the file cannot be used")

func read(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	switch info, err := file.Stat(); {
	case err != nil:
		return nil, err
	case info.IsDir():
		return nil, fmt.Errorf("%w: it is a directory", errUnusable)
	case info.Size() > maxSize:
		return nil, fmt.Errorf("%w: it has %d bytes, and the limit is %d", errUnusable, info.Size(), maxSize)
	}
	return io.ReadAll(file)
}

// replace leaves the old content or the new, whenever the power fails.
func replace(path string, content []byte) error {
	if len(content) > maxSize {
		return fmt.Errorf("the state has grown beyond the limit of %d bytes", maxSize)
	}
	file, err := os.OpenFile(path+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	if err := os.Rename(file.Name(), path); err != nil {
		return err
	}
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

func lock(path string) (unlock func(), err error) {
	var file *fileutil.LockedFile
	err = wait.PollUntilContextTimeout(context.Background(), 2*time.Millisecond, lockTimeout, true, func(context.Context) (done bool, err error) {
		file, err = TryLock(path + ".lock")
		return file != nil, err
	})
	if wait.Interrupted(err) {
		return nil, errors.New("another process holds its lock")
	}
	return func() { _ = file.Close() }, err
}

// TryLock locks a file, which it creates if needed. It returns nil if someone
// else holds the lock. Closing the file or ending the process releases it.
func TryLock(path string) (*fileutil.LockedFile, error) {
	// Only the last directory is ours. A missing parent is a missing mount.
	if err := os.Mkdir(filepath.Dir(path), 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, err
	}
	file, err := fileutil.TryLockFile(path, os.O_WRONLY|os.O_CREATE, 0o600)
	if errors.Is(err, fileutil.ErrLocked) {
		return nil, nil
	}
	return file, err
}
